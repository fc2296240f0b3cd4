"""Find the fastest way to assign whole layers to devices.

llama.cpp runs the first layers on the head's CPU and the rest on its other devices. We fill those from the output
backwards, each to its capacity or not at all, in an order that does not depend on which other devices exist. The
search is exact over these choices, which is why adding a node can never make its result slower.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from operator import sub

from .hardware import CPU, Device, Node, Pool
from .placement import Placement, speed_under
from .workload import Workload

# llama.cpp schedules over 16 back ends, and the head's CPU is always one of them.
MAX_OFFLOAD_DEVICES = 15

Parts = tuple[tuple[Device, int], ...]


@dataclass(frozen=True)
class _Candidate:
    device: Device
    capacity: int
    held: list[int]
    totals: list[float]
    visit_s: float
    visit_with_output_s: float


class LayerSearch:
    def __init__(self, load: Workload, nodes: Mapping[str, Node], free: Mapping[Pool, int]) -> None:
        self.load, self.nodes, self.free = load, nodes, free
        footprint = load.footprint
        layers = zip(footprint.graphs, footprint.weights, footprint.cache, strict=True)
        self._graphs_per_byte = max(graph / max(weights + cache, 1) for graph, weights, cache in layers)
        self._best_s = math.inf
        self._best: Placement | None = None

    def fastest(self, heads: Iterable[Node], within_host: bool = False) -> Placement | None:
        for head in heads:
            others = [head] if within_host else self.nodes.values()
            candidates = [self._candidate(head, device) for node in others for device in self._offloadable(head, node)]
            candidates.sort(
                key=lambda candidate: (candidate.device.node != head.name, candidate.totals[-1], -candidate.capacity)
            )
            own = self._own_layers(head)
            own_totals = self.load.busy_totals(head.cpu.speed) if head.cpu else [0.0]
            if own:
                faster = [it for it in candidates if it.device.node == head.name or it.totals[-1] < own_totals[-1]]
                self._fill(head, faster, own_totals, floor=0, own=own)
            if own < self.load.layers:
                self._fill(head, candidates, own_totals, floor=own, own=own)
        return self._best

    def _offloadable(self, head: Node, node: Node) -> list[Device]:
        devices = [*self._fastest_in_host_memory(head, node), *(it for it in node.devices if it.memory is not None)]
        return [device for device in devices if node is not head or device.name != CPU]

    def _fastest_in_host_memory(self, head: Node, node: Node) -> list[Device]:
        """Of the devices that share a node's memory, only one is worth filling."""
        sharing = [device for device in node.devices if device.memory is None]
        return sorted(sharing, key=lambda device: self.load.busy_totals(speed_under(head.name, device))[-1])[:1]

    def _candidate(self, head: Node, device: Device) -> _Candidate:
        link, is_remote = self.nodes[device.node].link, device.node != head.name
        capacity = (
            self._worker_capacity(device)
            if is_remote
            else self.free[device.pool] - self.load.head_bytes * (device.memory is None)
        )
        held = self.load.held_with_graphs if is_remote and device.memory is None else self.load.held
        visits = [is_remote * self.load.visit(head.link, link, output).busy for output in (False, True)]
        return _Candidate(device, capacity, held, self.load.busy_totals(speed_under(head.name, device)), *visits)

    def _worker_capacity(self, device: Device) -> int:
        """A worker keeps its graphs in the node's memory, also those of its cards, which come first."""
        node = self.nodes[device.node]
        on_cards = sum(max(card.memory or 0, 0) for card in node.devices)
        graphs = min(math.ceil(on_cards * self._graphs_per_byte), self.load.graphs[-1])
        if device.memory is None:
            return node.memory - graphs
        if graphs <= node.memory or not on_cards:
            return device.memory
        return int(device.memory * node.memory / (on_cards * self._graphs_per_byte))

    def _own_layers(self, head: Node) -> int:
        """How many layers, from the first on, the head's CPU can hold."""
        if head.cpu not in self._fastest_in_host_memory(head, head):
            return 0
        capacity = self.free[head.name, CPU] - self.load.head_bytes
        if self.load.held[-1] + self.load.own_overhead(head, True) <= capacity:
            return self.load.layers
        return max(
            min(bisect_right(self.load.held, capacity - self.load.own_overhead(head, False)), self.load.layers) - 1, 0
        )

    def _fill(
        self, head: Node, candidates: Sequence[_Candidate], own_totals: list[float], floor: int, own: int
    ) -> None:
        """Devices take the layers above `floor`; the head's CPU takes what they leave, at most `own` layers."""
        load = self.load
        bounds = _lower_bounds(candidates, own_totals if own > floor else None)
        largest = [*accumulate((candidate.capacity for candidate in reversed(candidates)), max)][::-1]
        # For each number of layers left, the ways to get there that no other beats on both time and devices.
        ways: dict[int, list[tuple[float, Parts]]] = {load.layers: [(0.0, ())]}
        self._offer(head, load.layers, 0.0, (), own_totals, own)
        for candidate, bound, capacity in zip(candidates, bounds, largest, strict=True):
            for left, known in sorted(ways.items()):
                least_s = bound[left] - bound[floor] + own_totals[floor]
                devices_needed = (load.held[left] - load.held[own]) / max(capacity, 1)
                known[:] = [
                    (seconds, parts)
                    for seconds, parts in known
                    if seconds + least_s < self._best_s and max(devices_needed, 1) + len(parts) <= MAX_OFFLOAD_DEVICES
                ]
                if not known:
                    del ways[left]
                    continue
                has_output = left == load.layers
                usable = candidate.capacity - load.overhead(candidate.device.backend, has_output)
                rest = max(bisect_left(candidate.held, candidate.held[left] - usable), floor)
                if rest >= left:
                    continue
                cost = (
                    candidate.totals[left]
                    - candidate.totals[rest]
                    + (candidate.visit_with_output_s if has_output else candidate.visit_s)
                )
                for seconds, parts in known:
                    way = (seconds + cost, ((candidate.device, left - rest), *parts))
                    if _add_unbeaten(ways.setdefault(rest, []), way):
                        self._offer(head, rest, *way, own_totals, own)

    def _offer(self, head: Node, left: int, seconds: float, parts: Parts, own_totals: list[float], own: int) -> None:
        if left <= own and seconds + own_totals[left] < self._best_s * (1 - 1e-9):
            self._best_s = seconds + own_totals[left]
            self._best = Placement(head.name, "layer", ((head.cpu, left), *parts) if left and head.cpu else parts)


def _add_unbeaten(known: list[tuple[float, Parts]], way: tuple[float, Parts]) -> bool:
    if any(seconds <= way[0] and len(parts) <= len(way[1]) for seconds, parts in known):
        return False
    known[:] = [way, *(old for old in known if old[0] < way[0] or len(old[1]) < len(way[1]))]
    return True


def _lower_bounds(candidates: Sequence[_Candidate], own_totals: list[float] | None) -> list[list[float]]:
    """For each device, running totals of the least time that it or any later one could take over each layer."""
    least = list(map(sub, own_totals[1:], own_totals)) if own_totals else None
    bounds = []
    for candidate in reversed(candidates):
        each = map(sub, candidate.totals[1:], candidate.totals)
        least = list(map(min, least, each) if least else each)
        bounds.append([0.0, *accumulate(least)])
    return bounds[::-1]


def spread(load: Workload, head: Node, devices: Sequence[Device], free: Mapping[Pool, int]) -> Placement | None:
    """Layers over all of `devices` in proportion to their memory, as llama.cpp would by itself."""
    if len(devices) > load.layers:
        return None
    ordered = sorted(devices, key=lambda device: 1 if device.node != head.name else 0 if device.name == CPU else 2)
    capacities = [max(free[it.pool] - load.head_bytes * (it.pool == (head.name, CPU)), 1) for it in ordered]
    spare = load.layers - len(ordered)
    edges = [round(spare * total / sum(capacities)) for total in (0, *accumulate(capacities))]
    counts = [1 + stop - start for start, stop in pairwise(edges)]
    return Placement(head.name, "layer", tuple(zip(ordered, counts, strict=True)))
