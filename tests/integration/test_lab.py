"""The lab itself, with real containers."""

import os
import subprocess
import sys

import pytest

from llamaherd.errors import Refusal
from llamaherd.lab import Host, Lab, Link, Spec

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="the lab needs root")

SMALL = Spec(
    [
        Host("pi", ["controller"]),
        Host("board", cpus=[0], memory_mib=256, sudo_password="it's $ecret"),
        Host("outsider", groups=[]),
    ],
    Link(rtt_ms=1),
    shared_store=False,
)


def cli(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "llamaherd", "lab", *arguments], capture_output=True, text=True, check=False
    )


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("my lab"))
    lab.up(SMALL)
    yield lab
    lab.down()


def test_plain_ansible_becomes_root_on_the_inventory_with_host_keys_checked(lab):
    command = ["ansible", "all", "-i", lab.folder, "--become", "-m", "command", "-a", "whoami"]
    environment = {**os.environ, "ANSIBLE_HOST_KEY_CHECKING": "true", "ANSIBLE_NOCOLOR": "true"}
    output = subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    ).stdout
    assert sorted(line.split()[0] for line in output.splitlines() if "rc=0" in line) == ["board", "pi"]
    assert output.splitlines().count("root") == 2


def test_limits_hold(lab):
    assert lab.exec("board", "nproc").stdout == "1\n"
    assert lab.exec("board", "python3 -c 'b\"x\" * 2**26'").returncode == 0
    assert lab.exec("board", "python3 -c 'b\"x\" * 2**29'").returncode != 0


def test_a_host_keeps_its_disk_and_its_link_over_a_reboot(lab):
    lab.remote("board").shell("touch /var/kept /run/lost")
    lab.reboot("board")
    assert lab.exec("board", "ls /var/kept /run/lost").stdout == "/var/kept\n"
    assert lab.exec("board", "ping -c 1 outsider").returncode == 0


def test_a_running_lab_is_never_replaced(lab):
    lab.remote("pi").shell("touch /run/same")
    lab.up(SMALL)
    with pytest.raises(Refusal, match="lab down"):
        lab.up(SMALL.plus(Host("another")))
    assert lab.exec("pi", "test -e /run/same").returncode == 0


def test_down_removes_its_own_lab_alone(lab, tmp_path):
    other = Lab(tmp_path)
    try:
        assert cli("up", tmp_path, "--profile=twins", "--empty-store", "--rtt-ms=1").returncode == 0
        (tmp_path / "notes").write_text("mine")
    finally:
        assert cli("down", tmp_path).returncode == 0

    listings = "podman ps --all; podman network ls; ip link; ps -eww -o args"
    left = subprocess.run(listings, shell=True, capture_output=True, text=True, check=False).stdout
    assert lab.name[-8:] in left
    assert other.name[-8:] not in left
    assert (tmp_path / "notes").read_text() == "mine"
    assert lab.exec("pi", "ping -c 1 board").returncode == 0


@pytest.mark.parametrize("verb", ["up", "down"])
def test_a_folder_that_is_no_lab_is_left_alone(tmp_path, verb):
    (tmp_path / "hosts.yml").write_text("mine")
    result = cli(verb, tmp_path)
    assert (result.returncode, "not a lab's folder" in result.stderr) == (2, True)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("hosts.yml", "mine")]
