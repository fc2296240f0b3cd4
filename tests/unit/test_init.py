"""The parts of `init` that need no SSH server. The cluster scenario runs it against real ones."""

import pytest

from llamaherd.cli.first_contact import disks, new_folder
from llamaherd.cli.first_contact.destination import Destination
from llamaherd.cli.first_contact.visit import Visit
from llamaherd.errors import Refusal


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("tower", ("tower", None, None)),
        ("pi@10.0.0.2:2222", ("10.0.0.2", "pi", 2222)),
        ("me@corp.example@pi.local", ("pi.local", "me@corp.example", None)),
        ("[fd00::2]:22", ("fd00::2", None, 22)),
    ],
)
def test_destinations(text, parts):
    assert Destination.parse(text) == Destination(*parts)


@pytest.mark.parametrize("text", ["", "pi@", "a b", "a,b", "-oUser=x", "pi:0", "pi:70000", "pi:ssh", "{{pi}}", "pi\n"])
def test_what_is_no_destination(text):
    with pytest.raises(Refusal, match="is not a host"):
        Destination.parse(text)


@pytest.mark.parametrize(
    ("hostnames", "names"),
    [
        ({"tower": "debian", "10.0.0.2": "nano"}, ["tower", "nano"]),
        ({"10.0.0.2": "raspberrypi", "10.0.0.3": "raspberrypi"}, ["10.0.0.2", "10.0.0.3"]),
        ({"gate:2201": "left", "gate:2202": "../odd"}, ["left", "gate-2202"]),
        ({"10.0.0.2": "nodes"}, ["10.0.0.2"]),
    ],
)
def test_hosts_get_distinct_names(hostnames, names):
    visits = [Visit(Destination.parse(typed), {"hostname": own}) for typed, own in hostnames.items()]
    assert new_folder.host_names(visits) == names


@pytest.mark.parametrize(
    ("survey", "folder"),
    [
        ("  1000\n1000 /\n9000 /mnt/big disk\n5000 /data\n", "/mnt/big disk/llamaherd"),
        ("1000\n1000 /\n1050 /data\n9000 /home\n9000 /media/pi/stick\n", None),
        ("1000\n", None),
    ],
)
def test_the_largest_suitable_disk_is_proposed(survey, folder):
    proposal = disks.choose(survey)
    assert (proposal and proposal.folder) == folder


def test_a_folder_with_an_inventory_is_not_touched(tmp_path):
    (tmp_path / ".git").mkdir()
    new_folder.check_is_free(tmp_path)
    (tmp_path / "hosts.ini").touch()
    with pytest.raises(Refusal, match="overwrites nothing"):
        new_folder.check_is_free(tmp_path)
