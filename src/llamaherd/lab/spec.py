"""What a lab is made of, and the three ready-made profiles."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from llamaherd.errors import Refusal

# The 1.7B test model needs about 1830 MiB on one node (Q4_0, context 4096).
TIGHT_MEMORY_MIB = 1700


@dataclass(frozen=True)
class Image:
    """A minimal Debian with systemd, SSH and Python."""

    suite: str = "bookworm"
    packages: tuple[str, ...] = ()
    setup: str = ""  # a shell script, run inside the image as its last step


FRESH = Image()
WARM = Image(packages=("build-essential", "cmake", "ninja-build", "nftables", "haproxy", "python3-venv", "curl"))


@dataclass(frozen=True)
class Host:
    name: str
    groups: Sequence[str] = ("nodes",)  # a host without groups is on the network, but not in the inventory
    image: Image = FRESH
    cpus: Sequence[int] = ()  # positions among this machine's usable CPUs; empty for all of them
    quota: float | None = None  # in cores, 0.25 or more
    low_priority: bool = False
    memory_mib: int | None = None
    mounts: Mapping[str, str] = field(default_factory=dict)  # path on the host: path on this machine, read-only
    sudo_password: str | None = None
    variables: Mapping[str, Any] = field(default_factory=dict)  # for the inventory
    runs_pods: bool = False  # with the privileges and volumes that a kubelet needs
    virtual_machine: bool = False  # slow, but with a kernel of its own; takes no CPU limits, mounts or delay

    @property
    def cpuset(self) -> str:
        usable = sorted(os.sched_getaffinity(0))
        return ",".join(str(usable[min(position, len(usable) - 1)]) for position in self.cpus)


@dataclass(frozen=True)
class Link:
    mbit: int = 1000
    rtt_ms: float = 0  # added to the round trip between any two containers


@dataclass(frozen=True)
class Spec:
    hosts: Sequence[Host]  # at least one must be a container, which brings up the network
    link: Link = field(default_factory=Link)
    shared_store: bool = True  # the controller's store is kept in the cache, for every lab; else it starts empty
    prebuilt: bool = False  # llama.cpp is built into the shared store beforehand, on a node without limits

    def plus(self, *hosts: Host) -> "Spec":
        return replace(self, hosts=[*self.hosts, *hosts])


def profile(name: str, image: Image = FRESH) -> Spec:
    controller = Host("controller", ["controller"], image)
    twins = [Host("node1", image=image, cpus=[0]), Host("node2", image=image, cpus=[1])]
    mixed = [*twins, Host("node3", image=image, cpus=[2], quota=0.25)]
    tight = [replace(node, memory_mib=TIGHT_MEMORY_MIB) for node in mixed]
    profiles = {
        "twins": Spec([controller, *twins]),
        "mixed": Spec([controller, *mixed]),
        "tight": Spec([controller, *tight], prebuilt=True),
    }
    if name not in profiles:
        raise Refusal(f"There is no lab profile {name!r}. Choose one of: {', '.join(profiles)}.")
    return profiles[name]
