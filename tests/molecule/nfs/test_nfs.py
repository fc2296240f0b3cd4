"""The store over the kernel's NFS, between two virtual machines."""

import hashlib
import json
import shlex

import pytest

from llamaherd.models import catalog
from llamaherd.remote.store import Store

STORE = "/srv/the store"
MOUNT = "/mnt/herd-store mount"
READ_NOTE = f"cat '{MOUNT}/note'"
NFS_ROLES = "--tags=nfs_server,nfs_client"
testinfra_hosts = ["ansible://node1"]


@pytest.fixture(scope="module", autouse=True)
def note(lab):
    lab.remote("controller").shell('echo hello > "$1/note"', STORE)


def bytes_served(lab):
    """The kernel server's own count."""
    return int(lab.remote("controller").shell("awk '$1 == \"io\" {print $2}' /proc/net/rpc/nfsd"))


def exported_to(lab):
    table = lab.remote("controller").shell("cat /var/lib/nfs/etab")
    return [line.split()[1].partition("(")[0] for line in table.splitlines()]


def test_an_ordinary_user_reads_the_store(host):
    assert host.check_output(READ_NOTE) == "hello"
    assert "nfs4" in host.check_output("findmnt --noheadings --output FSTYPE %s", MOUNT).split()


def test_the_server_refuses_writes_from_a_node_that_mounts_it_writable(lab):
    lab.remote("controller").shell('mkdir -p -m 777 "$1/open"', STORE)
    lab.remote("node1").shell('mount -t nfs -o rw,nosharecache "controller:$1" /media', STORE)
    write = lab.exec("node1", "touch /media/open/file; umount /media")
    assert "Read-only file system" in write.stderr


def test_a_model_reaches_a_node_through_the_mount(lab, site, small_model):
    site("--tags=model", "-e", json.dumps({"llamaherd_models": [{"name": "small", "source": str(small_model)}]}))
    store, node = Store(lab.remote("controller"), STORE), lab.remote("node1")
    (file,) = catalog.lookup(store, str(small_model)).files
    node.run(["rm", "-f", "/var/tmp/model.gguf"])
    node.shell("echo 1 > /proc/sys/vm/drop_caches")
    before = bytes_served(lab)

    store.deliver(file.name, file.size, file.sha256, node, "/var/tmp/model.gguf", MOUNT)

    assert bytes_served(lab) - before >= small_model.stat().st_size
    assert (
        node.shell("sha256sum /var/tmp/model.gguf").split()[0] == hashlib.sha256(small_model.read_bytes()).hexdigest()
    )


def test_a_host_outside_the_inventory_is_refused(lab, site):
    read = shlex.join(["nfs-cat", f"nfs://controller{STORE}/note?version=4"])
    # First admit it by hand, to show that the export alone stands in its way.
    lab.remote("controller").run(
        ["exportfs", "-i", "-o", "ro,no_subtree_check", f"{lab.addresses['outsider']}:{STORE}"]
    )
    assert lab.exec("outsider", read).stdout == "hello\n"

    site(NFS_ROLES)

    refused = lab.exec("outsider", read)
    assert refused.stdout == ""
    assert "Failed to mount" in refused.stderr
    assert lab.exec("node1", READ_NOTE).stdout == "hello\n"


@pytest.mark.parametrize("limit", ["controller", "node1"])
def test_the_export_covers_the_inventory_under_a_limit(lab, site, limit):
    lab.remote("controller").shell("rm /etc/exports.d/llamaherd.exports; exportfs -ra")
    assert exported_to(lab) == []
    site(NFS_ROLES, "--limit", limit)
    assert exported_to(lab) == [lab.addresses["node1"]]


def test_a_node_boots_without_the_server_and_reads_once_it_is_back(lab):
    lab.remote("controller").run(["sync"])
    lab.stop("controller")
    try:
        lab.reboot("node1")
        assert lab.exec("node1", "systemctl is-system-running --wait", timeout=300).stdout == "running\n"
        assert lab.exec("node1", "df", timeout=120).returncode == 0
        assert lab.exec("node1", READ_NOTE, timeout=120).returncode != 0
    finally:
        lab.start("controller")
    lab.exec("controller", "systemctl is-system-running --wait", timeout=300)
    assert lab.exec("node1", READ_NOTE, timeout=300).stdout == "hello\n"


def test_reset_removes_the_export_and_the_mount_and_keeps_the_store(lab, site, llamaherd):
    traces = "grep llamaherd /etc/fstab; findmnt -rn | grep herd-store; find /etc -path '/etc/exports.d/*'"
    for limit in (("--limit", "node1"), ()):
        site(NFS_ROLES)
        assert lab.exec("node1", READ_NOTE).stdout == "hello\n"
        result = llamaherd("reset", "--yes", *limit)
        assert result.returncode == 0, result.stderr
        assert exported_to(lab) == []
        assert [lab.output(host, traces) for host in ("controller", "node1")] == ["", ""]
    assert lab.exec("controller", "systemctl is-active nfs-server").stdout == "inactive\n"
    assert lab.exec("controller", f"cat '{STORE}/note'").stdout == "hello\n"
