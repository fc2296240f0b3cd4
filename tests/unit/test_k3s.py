"""Who runs k3s and how it is configured, on described machines; and fetching a release from a mirror on loopback."""

import base64
import hashlib
import itertools
import json
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest
from support.k3s_keys import unknown_keys
from support.machines import MACHINES, PC, PI_4, Parts, system
from support.model_server import ModelServer
from support.templates import fence, render

from llamaherd.cluster.preflight.findings import Findings
from llamaherd.cluster.preflight.inventory import check_value
from llamaherd.errors import HerdError, Refusal
from llamaherd.kubernetes import config, installation, membership
from llamaherd.kubernetes.installation import failure_text
from llamaherd.kubernetes.kubectl import Kubectl
from llamaherd.kubernetes.release import Release, architecture
from llamaherd.node.probe.k3s import MARK, POLICY_MODULE, REQUIRED_MODULES
from llamaherd.remote.host import Remote
from llamaherd.remote.store import Store
from llamaherd.settings import defaults

MIB = 2**20
VERSION = "v1.35.7+k3s1"
TOKENS = config.Tokens("K10abc::server:one", "K10abc::node:two")


def kernel(without=(), controllers="cpu memory pids", release="6.1.0-37-amd64"):
    """Without controllers, it has cgroup v1."""
    modules = "".join(f"kernel/{it}.ko\n" for it in (*REQUIRED_MODULES, POLICY_MODULE) if it not in without)
    v1 = {"/proc/cgroups": "#subsys_name\thierarchy\tnum_cgroups\tenabled\nmemory\t4\t90\t1\n"}
    cgroups = {"/sys/fs/cgroup/cgroup.controllers": controllers} if controllers else v1
    return Parts({"/proc/sys/kernel/osrelease": release, f"/lib/modules/{release}/modules.builtin": modules, **cgroups})


def installed(version=VERSION, unit="k3s", text=MARK):
    banner = f"k3s version {version} (1234abcd)\ngo version go1.25.1"
    return Parts({f"/etc/systemd/system/{unit}.service": text}, {"/usr/local/bin/k3s --version": banner})


FIT = PC + kernel()
CONTAINER = FIT + Parts({"/run/systemd/container": "podman"})
PI = PI_4 + kernel(controllers="cpu pids") + Parts({"/boot/cmdline.txt": "moved", "/boot/firmware/cmdline.txt": "ro"})


@pytest.fixture
def facts(tmp_path):
    numbers = itertools.count(1)

    def describe(machine):
        number = next(numbers)
        network = {"address": f"10.0.0.{number}", "interface": "eth0", "public": False}
        return {**machine.probe(tmp_path / str(number)), **network}

    return describe


@pytest.fixture
def decide(facts):
    def run(machines, servers=(), changes=(), **settings):
        hosts, problems, notices = {name: facts(it) for name, it in machines.items()}, Findings(), Findings()
        for name in changes:
            hosts[name] |= changes[name]
        decided = membership.decide(hosts, dict.fromkeys(hosts, defaults() | settings), servers, problems, notices)
        return decided, "\n".join(problems.lines()), "\n".join(notices.lines())

    return run


@pytest.fixture
def layout(facts):
    def make(machines, servers=("boss",), version=VERSION):
        hosts = {name: facts(machine) for name, machine in machines.items()}
        return config.Layout(hosts, {it: it for it in hosts}, servers, version, {})

    return make


def await_nodes(layout, nodes):
    """On hosts whose k3s runs, and whose API knows `nodes`."""
    listing = json.dumps({"items": nodes}).encode()
    hosts = [SimpleNamespace(name=name, shell=lambda *__: "", run=lambda *__: listing) for name in layout.hosts]
    installation.await_nodes(layout, hosts, Kubectl(hosts[0], 0))


@pytest.mark.parametrize(
    ("machines", "settings", "members"),
    [
        ({"boss": FIT, "a": FIT}, {}, ["boss", "a"]),
        ({"boss": FIT, "a": FIT}, {"k3s_enabled": False}, []),
        ({"boss": FIT}, {}, []),
        ({"boss": FIT}, {"k3s_enabled": True}, ["boss"]),
        ({"boss": FIT}, {"inference_runtime": "kubernetes"}, ["boss"]),
        ({"boss": FIT}, {"inference_runtime": "process", "k3s_enabled": True}, []),
        ({"boss": CONTAINER, "a": CONTAINER}, {}, []),
        ({"boss": CONTAINER, "a": CONTAINER}, {"k3s_enabled": True}, ["boss", "a"]),
    ],
)
def test_where_k3s_is_on(machines, settings, members, decide):
    decided, problems, notices = decide(machines, **settings)
    assert (list(decided["names"]), decided["servers"], problems, notices) == (members, members[:1], "", "")


@pytest.mark.parametrize(
    ("machine", "changes", "reason"),
    [
        (PC + kernel(without=["vxlan", "xt_multiport"]), {}, "lacks the modules vxlan, xt_multiport"),
        (PI_4 + system("ubuntu", "22.04") + kernel(without=["vxlan"]), {}, "Install linux-modules-extra-raspi"),
        (MACHINES["nano"] + kernel(release="4.9.337-tegra"), {}, "too old for containers on cgroup v2"),
        (PC + kernel(controllers="cpu pids"), {}, "memory cgroup is off"),
        (PI + Parts({"/proc/cmdline": "ro cgroup_enable=memory"}), {}, "memory cgroup is off"),
        (FIT + installed(unit="k3s-agent", text="[Unit]"), {}, "llamaherd did not install"),
        (FIT, {"ports": [10250]}, "llamaherd did not install"),
        (FIT, {"public": True}, "faces the internet"),
    ],
)
def test_a_host_that_cannot_run_k3s_is_left_out_with_the_reason(machine, changes, reason, decide):
    decided, problems, notices = decide({"boss": FIT, "odd": machine}, changes={"odd": changes})
    assert (list(decided["names"]), problems) == (["boss"], "")
    assert notices.startswith("odd: it stays out of k3s")
    assert reason in notices


@pytest.mark.parametrize(
    ("machines", "servers", "settings", "problem"),
    [
        ({"boss": FIT, "a": FIT}, ["boss", "a"], {}, "List one or three"),
        ({"boss": FIT, "a": FIT}, ["ghost"], {}, "ghost is in the group k3s_servers, but in neither"),
        ({"boss": FIT + installed(), "a": FIT}, ["a"], {}, "boss is a k3s server and holds"),
        ({"boss": FIT, "Pi_1": FIT, "pi.1": FIT}, [], {}, "Pi_1, pi.1: in Kubernetes they would share the name pi-1"),
        ({"boss": FIT}, [], {"inference_runtime": "kubernetes", "k3s_enabled": False}, "Set k3s_enabled to true"),
        ({"boss": PC + kernel(["veth"])}, [], {"inference_runtime": "kubernetes"}, "cannot be the k3s server"),
    ],
)
def test_what_is_refused(machines, servers, settings, problem, decide):
    assert problem in decide(machines, servers, **settings)[1]


@pytest.mark.parametrize(
    ("running", "problem"),
    [
        ("v1.33.2+k3s1", "skip a minor version. Upgrade to a 1.34 first"),
        ("v1.34.10+k3s1", "^$"),
        ("v1.36.0+k3s1", "cannot go back"),
    ],
)
def test_k3s_goes_up_one_minor_version_at_most(running, problem):
    assert re.search(problem, "".join(membership.version_problems(running, VERSION)))


def test_an_existing_server_stays(decide):
    decided, problems, __ = decide({"boss": FIT, "a": FIT + installed("v1.34.10+k3s1")})
    assert (decided["servers"], problems) == (["a"], "")


def test_a_pi_joins_only_once_its_memory_cgroup_is_on(decide):
    waiting = {"pi": "/boot/firmware/cmdline.txt"}
    assert decide({"boss": FIT, "pi": PI})[0] == {"servers": ["boss"], "names": {"boss": "boss"}, "boot_files": waiting}
    assert decide({"pi": PI, "a": FIT})[0] == {"servers": [], "names": {}, "boot_files": waiting}
    assert decide({"pi": PI + kernel(), "a": FIT})[0]["servers"] == ["pi"]


@pytest.mark.parametrize("text", ["root=/dev/x ro", "root=/dev/x ro\r\n", "root=/dev/x ro\ncgroup_enable=memory\n"])
def test_boot_flags_appear_once_on_the_only_line(text):
    wanted = "root=/dev/x ro cgroup_memory=1 cgroup_enable=memory cgroup_enable=cpuset\n"
    for before in (text, wanted):
        assert (
            render("k3s", "cmdline.txt.j2", __k3s_command_line={"content": base64.b64encode(before.encode())}) == wanted
        )


def test_plans_leave_room_for_what_k3s_does_not_hold_yet(facts):
    def process(number, cgroup, mib):
        return Parts({f"/proc/{number}/cgroup": f"0::{cgroup}", f"/proc/{number}/status": f"RssAnon: {mib * 1024} kB"})

    running = FIT + installed() + process(1, "/system.slice/k3s.service", 500) + process(2, "/kubepods.slice/x", 100)
    members = {"servers": ["boss"]}
    assert [
        membership.memory_to_come(members, name, facts(machine), defaults()) // MIB
        for name, machine in [
            ("boss", FIT),
            ("boss", running + process(3, "/user.slice", 70)),
            ("a", FIT),
            ("a", running),
        ]
    ] == [1408, 808, 256, 0]


def test_three_servers_and_an_agent(layout):
    machines = {"boss": FIT, "b": FIT, "c": FIT, "old": MACHINES["xavier-nx"] + kernel([POLICY_MODULE], "")}
    cluster = layout(machines, ("boss", "b", "c"))
    configs = {name: cluster.config(name, TOKENS, {}) for name in machines}
    assert [unknown_keys(configs[name], cluster.role(name)) for name in machines] == [[]] * 4
    assert [it.get("cluster-init") for it in configs.values()] == [True, None, None, None]
    assert [it.get("server") for it in configs.values()] == [None, *["https://10.0.0.1:6443"] * 3]
    assert [it.get("agent-token") for it in configs.values()] == ["two", "two", "two", None]
    assert [it.get("disable-network-policy") for it in configs.values()] == [True, True, True, None]
    assert (configs["old"]["token"], configs["old"]["prefer-bundled-bin"]) == (TOKENS.agent, True)
    assert "one" not in cluster.text("old", TOKENS, {})


@pytest.mark.parametrize(
    ("controllers", "version", "added"),
    [("", VERSION, ["fail-cgroupv1=false"]), ("", "v1.34.10+k3s1", []), ("memory", VERSION, [])],
)
def test_the_cgroup_v1_opt_out_comes_with_a_warning(controllers, version, added, layout):
    cluster = layout({"boss": PC + kernel(controllers=controllers)}, version=version)
    assert cluster.config("boss", TOKENS, {"kubelet-arg": ["v=2"]})["kubelet-arg"] == ["v=2", *added]
    notices = installation.advice(cluster, "boss", installation.Installed("", "", False, [], []))
    assert ["cgroup v1" in notice for notice in notices] == [True] * len(added)


def test_identical_boards_get_names_of_their_own_and_each_must_be_ready(layout):
    cluster = layout({"boss": FIT, "a": FIT, "b": FIT})
    assert [cluster.config(name, TOKENS, {})["node-name"] for name in cluster.hosts] == ["boss", "a", "b"]
    ready = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
    with pytest.raises(HerdError, match=r"^b: .* its node is not Ready"):
        await_nodes(cluster, [{**ready, "metadata": {"name": name}} for name in ("boss", "a")])


def test_a_diff_of_the_configuration_hides_what_is_secret(layout):
    own = {"etcd-s3-secret-key": "hush", "datastore-endpoint": "mysql://u:hush@db", "kubelet-arg": ["v=2"]}
    shown = config.masked(layout({"boss": FIT}).text("boss", config.Tokens("hush", "hush"), own))
    assert ("hush" in shown, "v=2" in shown, "node-ip: 10.0.0.1" in shown) == (False, True, True)


@pytest.mark.parametrize("has_nftables", [True, False])
def test_the_fence_is_a_shell_script(has_nftables):
    subprocess.run(["sh", "-n"], input=fence(has_nftables), text=True, check=True)


def test_a_rejected_node_password_comes_with_its_remedy(layout):
    cluster = layout({"boss": FIT, "a": FIT})
    assert "node/a secret/a.node-password.k3s" in failure_text(cluster, "a", "late", "Node password rejected, dup")
    assert "kubectl" not in failure_text(cluster, "a", "late", "out of memory")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("k3s_version", "stable"),
        ("k3s_version", "v1.35.7"),
        ("k3s_node_config", {"token": "mine"}),
        ("k3s_node_config", {"kubelet-arg": "v=2"}),
        ("k3s_server_config", {"cluster-cidr": "10.42.0.0/16; reboot"}),
        ("nvidia_device_plugin_time_slices", 0),
    ],
)
def test_bad_settings(name, value):
    with pytest.raises(Refusal, match=name):
        check_value("boss", name, value)


def test_the_userland_decides_the_architecture(facts):
    assert [architecture("a", facts(it)) for it in (PC, PI_4, PI_4 + system(bits=32))] == ["amd64", "arm64", "arm"]


@pytest.fixture(params=["url", "folder"])
def mirror(request, tmp_path):
    """Publishes files beside a checksum list, and returns the release."""
    with ModelServer() as server:

        def publish(contents, **served_instead):
            listing = "".join(f"{hashlib.sha256(it).hexdigest()}  {name}\n" for name, it in contents.items())
            (folder := tmp_path / "mirror" / VERSION).mkdir(parents=True, exist_ok=True)
            for name, content in {**contents, **served_instead, "sha256sum-amd64.txt": listing.encode()}.items():
                server.files[f"/{VERSION}/{name}"] = content
                (folder / name).write_bytes(content)
            where = server.url if request.param == "url" else str(folder.parent)
            return Release(where, VERSION, Store(Remote("boss"), str(tmp_path / "store")), sys.executable, print)

        yield publish


def test_a_release_is_fetched_once(mirror, tmp_path):
    contents = {"k3s-airgap-images-amd64.tar": b"big", "k3s-airgap-images-amd64.tar.zst": b"small", "k3s": b"program"}
    assets = mirror(contents).fetch("amd64", with_images=True)
    assert [(tmp_path / "store" / it.name).read_bytes() for it in (assets.binary, assets.images)] == [
        b"program",
        b"small",
    ]
    assert mirror(contents, k3s=b"damaged since").fetch("amd64", with_images=True) == assets


@pytest.mark.parametrize(
    ("contents", "served_instead", "arch", "message"),
    [
        ({"k3s": b"program"}, {"k3s": b"damaged"}, "amd64", "SHA-256|wrong checksum"),
        ({"k3s-arm64": b"program"}, {}, "amd64", "no checksum for k3s\\."),
        ({"k3s": b"program"}, {}, "arm64", "sha256sum-arm64.txt.*k3s_mirror"),
    ],
)
def test_a_bad_mirror_stores_nothing(contents, served_instead, arch, message, mirror, tmp_path):
    with pytest.raises(HerdError, match=message):
        mirror(contents, **served_instead).fetch(arch, with_images=True)
    assert not list(tmp_path.glob("store/k3s/*/*"))
