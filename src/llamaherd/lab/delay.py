"""A longer round trip between a lab's containers: by netem, or by delay_line.py where the kernel lacks it."""

import subprocess
import sys
from pathlib import Path

from llamaherd.errors import HerdError

from .machine import podman, run
from .network import Network, devices

_TAP = "wait"
_NEVER = 2**31 - 1


def add(container: str, network: Network, rtt_ms: float) -> None:
    """Hold back what a running container sends, for half of the round trip."""
    one_way_us = round(rtt_ms * 500)
    netem = f"tc qdisc add dev eth0 parent 1:1 netem delay {one_way_us}us limit 100000"
    try:
        podman("exec", container, *netem.split())
    except HerdError:
        _divert(container, network, one_way_us)


def _divert(container: str, network: Network, one_way_us: int) -> None:
    names = {device["ifindex"]: device["ifname"] for device in devices()}
    if network.tap(_TAP) not in names.values():
        _start_line(network, one_way_us)
    cable = names[int(podman("exec", container, "cat", "/sys/class/net/eth0/iflink"))]
    run("tc", "qdisc", "add", "dev", cable, "ingress")
    run(
        *(
            "tc",
            "filter",
            "add",
            "dev",
            cable,
            "ingress",
            "protocol",
            "ip",
            "u32",
            "match",
            "ip",
            "dst",
            network.subnet,
        ),
        *("action", "mirred", "egress", "redirect", "dev", network.tap(_TAP)),
    )


def _start_line(network: Network, one_way_us: int) -> None:
    tap = network.add_tap(_TAP)
    # Every host's packets return through the tap, so the bridge must learn where hosts are from their ARP alone.
    run("ip", "link", "set", tap, "type", "bridge_slave", "learning", "off", "flood", "off", "mcast_flood", "off")
    run("ip", "link", "set", network.bridge, "type", "bridge", "ageing_time", _NEVER)
    subprocess.Popen(
        [sys.executable, "-I", Path(__file__).with_name("delay_line.py"), tap, str(one_way_us)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
