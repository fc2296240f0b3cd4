"""The one address of each host that RPC, NFS and the firewall all use."""

import contextlib
import ipaddress
from collections.abc import Mapping

from llamaherd.node.probe.facts import Interface

PREFERENCE = {"wired": 2, "wireless": 1, "virtual": 0}


def best_interface(host: str, interfaces: Mapping[str, list[Interface]], ssh_address: str) -> Interface | None:
    """The one on a subnet with the most other hosts, by wire if possible; failing that, the one SSH came in on."""

    def merit(own: Interface) -> tuple[int, ...]:
        subnet = ipaddress.ip_network(f"{own['address']}/{own['prefix']}", strict=False)
        # Docker's bridge or a VM's NAT has the same address on every host, and leads to none of them.
        neighbours = sum(
            any(
                other["address"] != own["address"] and ipaddress.ip_address(other["address"]) in subnet
                for other in theirs
            )
            for name, theirs in interfaces.items()
            if name != host
        )
        quality = (PREFERENCE[own["kind"]], own["link_mbit"] or 0)
        proven = (own["address"] == ssh_address, own["default_route"])
        return (neighbours, *quality, *proven) if neighbours else (0, *proven, *quality)

    return max(interfaces[host], key=merit, default=None)


def ipv4(text: str) -> ipaddress.IPv4Address | None:
    with contextlib.suppress(ValueError):
        return ipaddress.IPv4Address(text)
    return None


def any_public(texts: list[str]) -> bool:
    return any(address.is_global for address in map(ipv4, texts) if address)
