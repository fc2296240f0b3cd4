"""Which hosts run k3s, in which role and under which name. Decided in preflight, before anything changes."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from llamaherd.cluster.play import Membership
from llamaherd.cluster.preflight.findings import Findings
from llamaherd.node.probe.facts import HostFacts
from llamaherd.node.probe.k3s import REQUIRED_MODULES
from llamaherd.units import MIB
from llamaherd.versions import version

Settings = Mapping[str, Any]

SERVER_BYTES, AGENT_BYTES = 1024 * MIB, 256 * MIB
ADD_ON_BYTES = {"headlamp": 128 * MIB, "kubernetes-dashboard": 512 * MIB, "none": 0, "volcano": 256 * MIB}
_KUBELET_PORT = 10250
_OLDEST_KERNEL_FOR_CGROUP_V2 = (4, 15)


def decide(
    hosts: Mapping[str, HostFacts],
    settings: Mapping[str, Settings],
    named_servers: Sequence[str],
    problems: Findings,
    notices: Findings,
) -> Membership:
    """The controller comes first in `hosts`."""
    membership = Membership(servers=[], names={}, boot_files={})
    known = {name: facts for name, facts in hosts.items() if "k3s" in facts}
    controller = next(iter(hosts), "")
    if controller not in known or settings[controller]["inference_runtime"] == "process":
        return membership
    needed = settings[controller]["inference_runtime"] == "kubernetes"
    installed = [name for name, facts in known.items() if _is_our_server(facts)]
    servers = list(named_servers or installed or [controller])
    wanted = {name: facts for name, facts in known.items() if _is_wanted(facts, settings[name], len(hosts), needed)}
    if wanted:
        problems.add("inventory", _server_problems(servers, installed, hosts))
    if not set(servers) <= set(wanted):
        if needed or (wanted and named_servers):
            absent = ", ".join(name for name in servers if name not in wanted)
            problems.add("inventory", [f"k3s is needed, but is off on its server {absent}. Set k3s_enabled to true."])
        return membership

    obstacles = {name: reason for name, facts in wanted.items() if (reason := _obstacle(facts, settings[name]))}
    waiting = {name: facts["k3s"]["boot_file"] for name, facts in wanted.items() if name not in obstacles}
    membership["boot_files"] = {
        name: file for name, file in waiting.items() if not wanted[name]["k3s"]["memory_cgroup"]
    }
    for name, reason in obstacles.items():
        if name in servers:
            fix = "Name another host in the group k3s_servers, or set k3s_enabled to false."
            (problems if needed else notices).add(name, [f"it cannot be the k3s server: {reason} {fix}"])
        else:
            notices.add(name, [f"it stays out of k3s, and still serves models under systemd: {reason}"])
    members = [name for name in waiting if name not in membership["boot_files"]]
    if set(servers) & set(obstacles):
        membership["boot_files"] = {}
    elif set(servers) <= set(members):
        membership["servers"], membership["names"] = servers, {name: node_name(name) for name in members}
        _check_names(membership["names"], problems)
    return membership


def node_name(host: str) -> str:
    """From the inventory's name, because boards flashed from one image share their hostname."""
    return "-".join(re.findall("[a-z0-9]+", host.lower()))[:63].strip("-") or "node"


def version_problems(installed: str, wanted: str) -> Iterator[str]:
    if installed:
        have, want = version(installed)[1], version(wanted)[1]
        if want < have:
            yield f"it runs k3s {installed}, and Kubernetes cannot go back to {wanted}. Set k3s_version to a 1.{have}."
        elif want > have + 1:
            yield f"it runs k3s {installed}, and {wanted} would skip a minor version. Upgrade to a 1.{have + 1} first."


def memory_to_come(membership: Membership, name: str, facts: HostFacts, settings: Settings) -> int:
    """What k3s and the add-ons may take on a member beyond what they hold now. `settings` are the controller's."""
    allowance = AGENT_BYTES
    if name in membership["servers"]:
        add_ons = ADD_ON_BYTES[settings["dashboard_kind"]] + ADD_ON_BYTES["volcano"] * settings["volcano_enabled"]
        allowance = SERVER_BYTES + add_ons
    return int(max(allowance - facts["k3s"]["memory"], 0))


def _is_our_server(facts: HostFacts) -> bool:
    return facts["k3s"]["role"] == "server" and not facts["k3s"]["foreign"]


def _is_wanted(facts: HostFacts, settings: Settings, host_count: int, needed: bool) -> bool:
    if settings["k3s_enabled"] is not None:
        return bool(settings["k3s_enabled"])
    has_ours = bool(facts["k3s"]["role"]) and not facts["k3s"]["foreign"]
    # A container can run pods only if it was made for that.
    return needed or has_ours or (host_count > 1 and not facts["kernel"]["container"])


def _server_problems(servers: Sequence[str], installed: Sequence[str], hosts: Mapping[str, HostFacts]) -> Iterator[str]:
    if len(servers) not in (1, 3):
        yield f"k3s would have {len(servers)} servers ({', '.join(servers)}). List one or three in k3s_servers."
    for name in servers:
        if name not in hosts:
            yield f"{name} is in the group k3s_servers, but in neither controller nor nodes. Add it to one of them."
    for name in installed:
        if name not in servers:
            yield f"{name} is a k3s server and holds that cluster's data. Keep it in the group k3s_servers."


def _obstacle(facts: HostFacts, settings: Settings) -> str:
    k3s, kernel = facts["k3s"], facts["kernel"]["release"]
    if k3s["foreign"] or (not k3s["role"] and _KUBELET_PORT in facts["ports"]):
        return "it runs a Kubernetes that llamaherd did not install, which is left alone."
    if facts["public"] and not settings["k3s_enabled"]:
        return "it faces the internet. Close ports 6443, 10250 and 8472/udp to others, then set k3s_enabled to true."
    if missing := [name for name in k3s["missing_modules"] if name in REQUIRED_MODULES]:
        is_ubuntu_pi = facts["os"]["id"] == "ubuntu" and "Raspberry Pi" in facts["board"]
        fix = "Install linux-modules-extra-raspi" if is_ubuntu_pi else "Boot a kernel that has them"
        return f"its kernel {kernel} lacks the modules {', '.join(missing)}. {fix}."
    if k3s["cgroup_version"] == 2 and version(kernel) < _OLDEST_KERNEL_FOR_CGROUP_V2:
        return (
            f"its kernel {kernel} is too old for containers on cgroup v2. Boot with systemd.unified_cgroup_hierarchy=0."
        )
    if not k3s["memory_cgroup"] and not k3s["boot_file"]:
        return "its memory cgroup is off. Boot with cgroup_enable=memory, on a kernel that has it."
    return ""


def _check_names(names: Mapping[str, str], problems: Findings) -> None:
    for host, name in names.items():
        if list(names.values()).count(name) > 1:
            problems.add(host, [f"in Kubernetes they would share the name {name}. Rename one in the inventory."])
