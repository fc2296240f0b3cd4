"""EC2's NVIDIA instance types, and the smallest of them that holds a model."""

from dataclasses import dataclass, replace

from llamaherd.errors import Refusal
from llamaherd.planning import estimates
from llamaherd.planning.hardware import Node
from llamaherd.planning.plan import Group, Request
from llamaherd.planning.planner import candidates
from llamaherd.units import GIB, MIB

_DRIVER_BYTES = 512 * MIB
_ALLOCATABLE = 0.8  # of an instance's memory, after the hypervisor, the kubelet and DaemonSets


@dataclass(frozen=True)
class Instance:
    name: str
    cards: int
    card_mib: int
    memory_gib: int
    vcpus: int

    def covers(self, other: "Instance") -> bool:
        return self.cards == other.cards and self.card_mib >= other.card_mib and self.memory_gib >= other.memory_gib

    def node(self) -> Node:
        """Only its cards may hold layers. Speeds play no part in what fits."""
        memory = self.card_mib * MIB - _DRIVER_BYTES
        gpus = tuple(estimates.gpu_device(self.name, f"CUDA{it}", "cuda", 300, memory) for it in range(self.cards))
        cores = self.vcpus // 2
        return Node(self.name, int(self.memory_gib * GIB * _ALLOCATABLE), cores, cores, gpus, estimates.link())


# Roughly by price.
INSTANCES = (
    Instance("g4dn.xlarge", 1, 15360, 16, 4),
    Instance("g6.xlarge", 1, 22888, 16, 4),
    Instance("g5.xlarge", 1, 22888, 16, 4),
    Instance("g6e.xlarge", 1, 45776, 32, 4),
    Instance("g4dn.12xlarge", 4, 15360, 192, 48),
    Instance("g6.12xlarge", 4, 22888, 192, 48),
    Instance("g5.12xlarge", 4, 22888, 192, 48),
    Instance("g6e.12xlarge", 4, 45776, 384, 48),
    Instance("p4d.24xlarge", 8, 40960, 1152, 96),
    Instance("g6e.48xlarge", 8, 45776, 1536, 192),
    Instance("p5.48xlarge", 8, 81559, 2048, 192),
)


def smallest_fit(request: Request) -> tuple[Instance, Group]:
    for instance in INSTANCES:
        node = instance.node()
        pinned = {"devices": tuple(device.id for device in node.devices), "forbid": ("tensor", "experts", "replicas")}
        try:
            return instance, candidates(replace(request, options=replace(request.options, **pinned)), [node])[0][0]  # type: ignore[arg-type]
        except Refusal:
            continue
    raise Refusal(
        f"{request.name!r} does not fit the GPUs of any one instance, up to {INSTANCES[-1].name}. "
        "Lower --context or --users, or choose a smaller quantization."
    )
