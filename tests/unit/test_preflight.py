"""Preflight's decisions, on described machines."""

import itertools

import pytest
from support.machines import MACHINES, PC, PI_4, Parts, network, system

from llamaherd.cli.host_report import host_lines
from llamaherd.cluster.preflight.findings import Findings
from llamaherd.cluster.preflight.review import Member, Review
from llamaherd.settings import defaults

CONTAINER = Parts({"/run/systemd/container": "podman"})


def wired(address):
    return network(("eth0", f"{address}/24", "wired", 1000))


@pytest.fixture
def member(tmp_path):
    numbers = itertools.count(1)

    def make(name, machine=PC, is_node=None, ssh_host="", ssh_address="", **settings):
        number = next(numbers)
        machine = machine if "ip " in machine.commands else machine + wired(f"10.0.0.{number}")
        probe = machine.probe(tmp_path / str(number))
        first_look = {"os": probe["os"], "python": "python3", "login": {}, "ssh_client": "", "ssh_address": ssh_address}
        is_node = name != "boss" if is_node is None else is_node
        return Member(name, name == "boss", is_node, defaults() | settings, ssh_host, True, first_look, probe)

    return make


def review(*members):
    return Review(list(members), Findings(), Findings())


@pytest.mark.parametrize(
    ("interfaces", "ssh_address", "chosen"),
    [
        ([("wlan0", "10.0.0.7/24", "wireless", -1), ("eth0", "10.0.0.8/24", "wired", 100)], "10.0.0.7", "10.0.0.8"),
        ([("eth0", "10.0.0.7/24", "wired", 1000), ("eth1", "10.0.0.8/24", "wired", 10000)], "10.0.0.7", "10.0.0.8"),
        ([("eth0", "10.5.0.7/24", "wired", 1000), ("wlan0", "10.0.0.8/24", "wireless", -1)], "10.5.0.7", "10.0.0.8"),
        # A VM: SSH arrives by a forwarded port, on the same NAT address as every other VM's.
        ([("nat", "10.0.2.15/24", "wired", 10000), ("eth1", "10.0.0.8/24", "wired", -1)], "10.0.2.15", "10.0.0.8"),
        # No subnet in common, so the way that SSH came is the only one known to work.
        ([("eth0", "10.5.0.7/24", "wired", 1000), ("vpn", "100.64.0.8/32", "virtual", -1)], "100.64.0.8", "100.64.0.8"),
    ],
)
def test_the_address_that_the_others_reach(interfaces, ssh_address, chosen, member):
    boss = member("boss", PC + network(("nat", "10.0.2.15/24", "wired", -1), ("eth0", "10.0.0.1/24", "wired", 1000)))
    result = review(boss, member("a", PC + network(*interfaces), ssh_address=ssh_address))
    assert result.hosts["a"]["address"] == chosen


def test_a_named_address_wins(member):
    two = PC + network(("eth0", "10.0.0.8/24", "wired", 1000), ("ib0", "10.7.0.8/24", "wired", 40000))
    host = review(member("boss"), member("a", two, llamaherd_address="10.7.0.8")).hosts["a"]
    assert (host["address"], host["link_mbit"]) == ("10.7.0.8", 40000)


@pytest.mark.parametrize(
    ("address", "ssh_host", "public"),
    [
        ("10.0.0.9", "pi.example", False),
        ("100.64.0.9", "", False),
        ("9.9.9.9", "", True),
        ("10.0.0.9", "9.9.9.9", True),
    ],
)
def test_public_hosts(address, ssh_host, public, member):
    result = review(member("boss", PC + wired(address), ssh_host=ssh_host), member("a"))
    assert (result.hosts["boss"]["public"], result.routes["a"]) == (public, "ssh" if public else "nfs")


def test_a_kernel_without_nftables_gets_iptables(member):
    old_kernel = Parts({"/lib/modules/6.1.0-37-amd64/modules.dep": "kernel/net/netfilter/x_tables.ko:"})
    packages = review(member("boss"), member("a", PC + old_kernel)).hosts["a"]["packages"]
    assert {"iptables", "nftables"} & set(packages) == {"iptables"}


def test_nfs_is_used_where_both_kernels_have_it(member):
    result = review(member("boss", PI_4), member("a"), member("b", PC + CONTAINER))
    assert result.routes == {"boss": "local", "a": "nfs", "b": "ssh"}
    assert result.notices.lines() == ["b: its kernel offers no NFS client, so files travel over SSH."]
    assert result.hosts["boss"]["packages"] == ["haproxy", "nfs-kernel-server", "nftables", "python3-venv"]
    assert {"g++", "nfs-common"} <= set(result.hosts["a"]["packages"])
    assert "nfs-common" not in result.hosts["b"]["packages"]


@pytest.mark.parametrize(
    ("machine", "settings", "problem"),
    [
        (PC + system("fedora", "41"), {}, "Fedora 41 is not supported"),
        (PC + system("debian", "10"), {}, "Debian GNU/Linux 10 is not supported"),
        (PC + system("ubuntu", "16.04"), {}, "Ubuntu 16.04 is not supported"),
        (PI_4 + system(bits=32), {}, "32-bit"),
        (Parts({k: v for k, v in PC.files.items() if "systemd" not in k}, PC.commands), {}, "systemd is not running"),
        (PC + Parts(commands={"ip ": ""}), {}, "no IPv4 address"),
        (PC, {"llamaherd_address": "10.9.9.9"}, "Give one of its own (10.0.0.2)"),
        (PC, {"llamaherd_address": "127.0.0.1"}, "cannot reach it on 127.0.0.1"),
        (PC + Parts({"/etc/fstab": "UUID=1 /var/lib/llamaherd ext4 nofail"}), {}, "nothing is mounted at"),
        (PC, {"llamaherd_data_dir": "/srv/it's"}, "has a quote or a backslash"),
        (MACHINES["nano"], {"llama_cpp_backend": "cuda"}, "CUDA 10.2 is too old"),
    ],
)
def test_a_node_is_refused(machine, settings, problem, member):
    boss, node = member("boss"), member("a", machine, **settings)
    (line,) = review(boss, node).problems.lines()
    assert line.startswith("a: ")
    assert problem in line


def test_too_little_disk(member):
    node = member("a")
    node.probe["disk"]["data_free"] = 300 * 2**20
    (line,) = review(member("boss"), node).problems.lines()
    assert line.startswith("a: /var/lib/llamaherd has 300 MiB free")


def test_a_controller_may_be_32_bit_but_not_an_old_ubuntu(member):
    assert not review(member("boss", PI_4 + system("raspbian", "11", bits=32)), member("a")).problems.lines()
    assert "HAProxy is too old" in review(member("boss", MACHINES["xavier-nx"])).problems.lines()[0]


def test_one_machine_under_two_names(member):
    twice = PC + wired("10.0.0.9")
    (line,) = review(member("boss"), member("a", twice), member("b", twice)).problems.lines()
    assert line.startswith("a, b: they share the address 10.0.0.9.")


@pytest.mark.parametrize(
    ("name", "command"),
    [("debian", "sudo apt-get install g++ ninja-build"), ("fedora", "sudo dnf install gcc-c++ ninja-build")],
)
def test_without_root_a_missing_compiler_gets_its_install_command(name, command, member):
    machine = PC + system(name) + Parts(commands={"cmake": "cmake version 3.25.1"})
    (line,) = review(member("boss", machine, is_node=True, inference_runtime="process")).problems.lines()
    assert line.endswith(command)


def test_hosts_outside_the_limit_come_from_the_record(member):
    earlier = review(member("boss"), member("a")).hosts
    boss = Member("boss", True, False, defaults(), visited=False, recorded=earlier["boss"])
    never_seen = Member("c", False, True, defaults(), "10.0.0.77", visited=False)
    result = review(boss, member("b"), never_seen)
    assert result.hosts["boss"] == earlier["boss"]
    assert result.hosts["b"]["route"] == "nfs"
    assert result.hosts["c"] == {"probed": False, "address": "10.0.0.77", "route": "ssh"}
    assert not result.problems.lines()


def test_doctor_gives_each_gpu_its_reason(member):
    hosts = review(member("boss"), member("a", MACHINES["mixed-vendors"])).hosts
    report = "\n".join(host_lines({"controller": "boss", "nodes": ["a"], "hosts": hosts}, "a"))
    assert "left out: it shares the CPU's memory" in report
    assert "CUDA, or if that fails Vulkan: a private CUDA 12.9 supports compute capability 8.6" in report
    assert "CPU (native instructions), CUDA 12.9 (architectures 86), Vulkan" in report
