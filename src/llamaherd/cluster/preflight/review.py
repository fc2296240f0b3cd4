"""Turn what was seen of each host into the cluster's description, and into the list of what stands in the way."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

from llamaherd.errors import Refusal
from llamaherd.llama_cpp import backends_drivers
from llamaherd.llama_cpp.backends import Backends
from llamaherd.llama_cpp.backends_choice import Wishes, choose
from llamaherd.node.probe.facts import HostFacts, Interface, Probe

from . import addresses, packages, requirements
from .access import FirstLook
from .findings import Findings


@dataclass(frozen=True)
class Member:
    name: str
    is_controller: bool
    is_node: bool
    settings: Mapping[str, Any]
    ssh_host: str = ""  # ansible_host; outside --limit, the address that it resolves to
    visited: bool = True  # false outside --limit, and while it is paused or down
    first_look: FirstLook | None = None
    probe: Probe | None = None
    recorded: HostFacts | None = None  # its description from an earlier run
    is_absent: bool = False

    @property
    def managed(self) -> bool:
        return bool(self.settings["inference_runtime"] != "process")

    @property
    def known(self) -> Mapping[str, Any]:
        return (self.probe if self.visited else self.recorded) or {}

    @property
    def public(self) -> bool:
        if not (self.probe and self.first_look):
            return bool(self.known.get("public"))
        own = [interface["address"] for interface in self.probe["interfaces"]]
        # Behind a cloud's NAT, only the address that we dialled or came from shows that the host faces the internet.
        return self.managed and addresses.any_public([*own, self.ssh_host, self.first_look["ssh_client"]])


class Review:
    def __init__(self, members: list[Member], problems: Findings, notices: Findings) -> None:
        self.members = members
        self.problems = problems
        self.notices = notices
        self.controller = next((member for member in members if member.is_controller), None)
        self.interfaces = {member.name: member.known.get("interfaces", []) for member in members}
        self.routes = {member.name: self._route(member) for member in members}
        self.hosts = {member.name: cast(HostFacts, self._describe(member)) for member in members}
        self._check_addresses()

    def _route(self, member: Member) -> str:
        """How files get from the store to this host."""
        if member.is_controller:
            return "local"
        if not (member.known and self.controller and self.controller.known and member.managed):
            return "ssh"
        for end, feature in ((self.controller, "server"), (member, "client")):
            if end.public:  # NFS is not encrypted, trusts addresses, and opens rpcbind on every interface
                self.notices.add(end.name, ["it faces the internet, so files travel over SSH and not NFS."])
                return "ssh"
            if not end.known["kernel"][f"nfs_{feature}"]:
                self.notices.add(end.name, [f"its kernel offers no NFS {feature}, so files travel over SSH."])
                return "ssh"
        return "nfs"

    def _describe(self, member: Member) -> dict[str, Any]:
        route, given_address = self.routes[member.name], member.settings["llamaherd_address"]
        if member.recorded and not member.visited:
            return {**member.recorded, "address": given_address or member.recorded["address"], "route": route}
        if member.first_look:
            self.problems.add(
                member.name,
                requirements.system_problems(
                    member.first_look["os"], member.is_controller, member.is_node, member.managed
                ),
            )
        if not (member.first_look and member.probe):
            address = given_address or (member.first_look["ssh_address"] if member.first_look else member.ssh_host)
            return {"probed": False, "address": address, "route": route}
        facts = {name: value for name, value in member.probe.items() if name != "installed"}
        return {
            **facts,
            "probed": True,
            "route": route,
            "python": member.first_look["python"],
            "login": member.first_look["login"],
            **self._network(member, member.first_look),
            **self._software(member, member.probe),
        }

    def _network(self, member: Member, first_look: FirstLook) -> dict[str, Any]:
        own: list[Interface] = self.interfaces[member.name]
        address = member.settings["llamaherd_address"]
        if address:
            interface = next((each for each in own if each["address"] == address), None)
            if not interface and not address.startswith("127."):
                found = ", ".join(each["address"] for each in own) or "none"
                self.problems.add(member.name, [f"llamaherd_address is {address}. Give one of its own ({found})."])
        else:
            interface = addresses.best_interface(member.name, self.interfaces, first_look["ssh_address"])
            address = interface["address"] if interface else ""
        if member.recorded and address and address != member.recorded["address"]:
            moved = f"its address has changed from {member.recorded['address']} to {address}."
            fix = "`up` repairs the exports, the firewall and the plan. Reserve the address in your DHCP server."
            self.notices.add(member.name, [f"{moved} {fix}"])
        if interface and interface["kind"] == "wireless" and member.is_node and len(self.members) > 1:
            self.notices.add(member.name, ["it is on Wi-Fi. A model split across hosts is much faster on a cable."])
        return {
            "address": address,
            "public": member.public,
            "interface": interface and interface["name"],
            "link_mbit": interface and interface["link_mbit"],
        }

    def _software(self, member: Member, probe: Probe) -> dict[str, Any]:
        name, is_controller, is_node = member.name, member.is_controller, member.is_node
        backends = self._backends(member, probe) if is_node else Backends()
        self.problems.add(name, requirements.disk_problems(probe, member.settings, is_controller, is_node))
        missing = []
        if member.managed:
            if not probe["systemd"]:
                self.problems.add(name, ["systemd is not running, and the services need it. Boot with systemd."])
            if set(member.settings["llamaherd_data_dir"]) & set("'\"\\"):
                self.problems.add(name, ["llamaherd_data_dir has a quote or a backslash, which systemd refuses."])
            nfs = "nfs" in self.routes.values() if is_controller else self.routes[name] == "nfs"
            missing = packages.missing(probe, backends, is_controller, is_node, nfs)
        elif is_node:
            self.problems.add(name, packages.problems_without_root(probe, backends))
        installs_driver = set(backends.driver_packages) & set(missing)
        if installs_driver:
            self.notices.add(name, ["a new GPU driver works only after a reboot. Reboot it, then run up again."])
        components = backends_drivers.apt_components(probe["os"]) if installs_driver else []
        return {"backends": backends.to_dict(), "packages": missing, "apt_components": components}

    def _backends(self, member: Member, probe: Probe) -> Backends:
        try:
            return choose(probe, Wishes.from_settings(member.settings))
        except Refusal as refusal:
            self.problems.add(member.name, [str(refusal)])
            return Backends()

    def _check_addresses(self) -> None:
        present = [member for member in self.members if not member.is_absent]  # another may have its address by now
        in_use = [self.hosts[member.name]["address"] for member in present]
        for member in present:
            address = self.hosts[member.name]["address"]
            if member.visited and not member.probe and not address:
                continue  # what kept us from probing it has been reported
            if not address:
                fix = "Set llamaherd_address" + ("." if member.visited else ", or run once without --limit.")
                self.problems.add(member.name, [f"no IPv4 address of it is known. {fix}"])
            elif member.visited and not member.probe:
                continue  # only a guess, such as the near end of a forwarded port
            elif in_use.count(address) > 1:
                fix = "List each machine once, under one name, or give each its own llamaherd_address."
                self.problems.add(member.name, [f"they share the address {address}. {fix}"])
            elif address.startswith("127.") and len(self.members) > 1:
                fix = "Set llamaherd_address to its address on their network."
                self.problems.add(member.name, [f"the other hosts cannot reach it on {address}. {fix}"])
