import pytest

from llamaherd.cluster.nfs import export_line, fstab_line


def test_each_client_is_named_once_and_may_only_read():
    folder, *clients = export_line("/srv/llamaherd", ["10.0.0.3", "10.0.0.2", "10.0.0.3"]).split(" ")
    assert folder == "/srv/llamaherd"
    assert [client.partition(",")[0] for client in clients] == ["10.0.0.2(ro", "10.0.0.3(ro"]


@pytest.mark.parametrize(
    ("path", "written"),
    [
        ("/media/pi/My Disk", r"/media/pi/My\040Disk"),
        ("/srv/a *(rw)", r"/srv/a\040\052\050rw\051"),
        ("/srv/#1\n", r"/srv/\0431\012"),
        ("/srv/é", r"/srv/\303\251"),
    ],
)
def test_a_path_stays_one_field(path, written):
    assert export_line(path, ["10.0.0.2"]).split()[0] == written
    assert fstab_line(f"10.0.0.1:{path}", path, ["ro", "nofail"]) == f"10.0.0.1:{written} {written} nfs ro,nofail 0 0"
