"""The host's IPv4 interfaces and open ports."""

from __future__ import annotations

import re

from .facts import Interface
from .machine import Machine

LISTENING = "0A"
ADDRESS_LINE = re.compile(r"^\d+: (\S+)\s+inet ([\d.]+)(?: peer [\d.]+)?(?:/(\d+))? .*scope (?:global|site)", re.M)


def interfaces(machine: Machine) -> list[Interface]:
    routes = (line.split() for line in machine.read("/proc/net/route").splitlines())
    default = {route[0] for route in routes if route[1] == "00000000"}
    return [
        {
            "name": name,
            "address": address,
            "prefix": int(prefix or 32),
            "kind": _kind(machine, f"/sys/class/net/{name}"),
            "link_mbit": machine.number(f"/sys/class/net/{name}/speed") or None,
            "default_route": name in default,
        }
        for name, address, prefix in ADDRESS_LINE.findall(machine.run("ip", "-o", "-4", "address", "show").text)
        if machine.read(f"/sys/class/net/{name}/carrier") == "1"
    ]


def listening_ports(machine: Machine) -> list[int]:
    sockets = (line.split() for table in ("tcp", "tcp6") for line in machine.read(f"/proc/net/{table}").splitlines())
    return sorted({int(socket[1].partition(":")[2], 16) for socket in sockets if socket[3] == LISTENING})


def _kind(machine: Machine, folder: str) -> str:
    if machine.exists(f"{folder}/phy80211") or machine.exists(f"{folder}/wireless"):
        return "wireless"
    # A bridge, bond or VLAN is as good as the port beneath it.
    beneath = (_kind(machine, lower) for lower in machine.glob(folder, "lower_*"))
    return "wired" if machine.exists(f"{folder}/device") or "wired" in beneath else "virtual"
