"""Machines as the planner sees them: memory that may be used, and speeds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

CPU = "CPU"
Pool = tuple[str, str]  # a node, and the device whose memory it is


@dataclass(frozen=True)
class Speed:
    layer_s: float  # the fixed cost of one layer for one token
    bytes_per_s: float  # weights read while decoding
    prefill_per_s: float  # parameters times prompt tokens
    batch_per_s: float  # parameters times each further request decoded in the same step


@dataclass(frozen=True)
class Link:
    """What it costs to use a node from another one."""

    hop_s: float  # one visit per token
    reduce_s: float  # one exchange of a two-way tensor split
    bytes_per_s: float


@dataclass(frozen=True)
class Device:
    node: str
    name: str
    backend: str
    speed: Speed
    worker_speed: Speed  # behind RPC, where a CPU cannot repack its weights
    memory: int | None = None  # None if it uses the node's memory

    @property
    def id(self) -> str:
        return f"{self.node}/{self.name}"

    @property
    def pool(self) -> Pool:
        return (self.node, CPU if self.memory is None else self.name)


@dataclass(frozen=True)
class Node:
    name: str
    memory: int
    cores: int
    threads: int  # the count that decodes fastest
    devices: tuple[Device, ...]
    link: Link
    can_head: bool = True
    arch: str = ""

    @property
    def cpu(self) -> Device | None:
        return next((device for device in self.devices if device.name == CPU), None)


def free_memory(nodes: Iterable[Node]) -> dict[Pool, int]:
    free = {}
    for node in nodes:
        free[node.name, CPU] = node.memory
        free.update({device.pool: device.memory for device in node.devices if device.memory is not None})
    return free


def after_holding(nodes: Iterable[Node], held: Mapping[Pool, int]) -> list[Node]:
    def remaining(device: Device) -> Device:
        return device if device.memory is None else replace(device, memory=device.memory - held.get(device.pool, 0))

    return [
        replace(node, memory=node.memory - held.get((node.name, CPU), 0), devices=tuple(map(remaining, node.devices)))
        for node in nodes
    ]


def without_devices(nodes: Iterable[Node], ids: set[str]) -> list[Node]:
    """Nodes stay even with no device left, since one can still be a head."""
    return [replace(node, devices=tuple(device for device in node.devices if device.id not in ids)) for node in nodes]
