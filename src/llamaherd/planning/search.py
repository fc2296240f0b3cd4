"""The fastest single copy of a model in each family of arrangements."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from .hardware import CPU, Device, Node, free_memory
from .layers import MAX_OFFLOAD_DEVICES, LayerSearch, spread
from .placement import Placement, build
from .plan import Group, fit_in
from .workload import Workload

# llama.cpp refuses a tensor split of many architectures; these are common ones that it accepts.
TENSOR_ARCHITECTURES = frozenset(
    {"llama", "qwen2", "qwen3", "qwen3moe", "gemma2", "gemma3", "phi3", "mistral3", "granite", "gpt-oss"}
)
_TENSOR_PROPORTIONS = ((1, 1), (5, 3), (3, 1), (1,) * 3, (1,) * 4, (1,) * 8)


class Search:
    def __init__(self, load: Workload, nodes: Sequence[Node]) -> None:
        self.load, self.options = load, load.request.options
        self.nodes = {node.name: node for node in nodes}
        self.free = free_memory(nodes)
        self.devices = [device for node in nodes for device in node.devices]
        self.heads = [
            node
            for node in nodes
            if node.can_head and node.memory >= load.head_bytes and self.options.head in (None, node.name)
        ]

    def group(self, placement: Placement) -> Group:
        return build(placement, self.load, self.nodes)

    def best(self, placements: Iterable[Placement | None]) -> Placement | None:
        """The fastest that fits. Between equals, the first wins."""
        groups = [(placement, self.group(placement)) for placement in placements if placement]
        allowed = [
            (it, group) for it, group in groups if fit_in([group], self.free) and self.options.allows(group.split)
        ]
        return max(allowed, key=lambda pair: round(pair[1].busy_tps, 9))[0] if allowed else None

    def families(self) -> list[Placement]:
        """The best of each family that fits at all, fastest first."""
        if self.options.devices:
            families = [self._pinned("layer"), self._pinned("tensor")]
        else:
            families = [
                self.whole(),
                self._experts(),
                self._layers(),
                self._pairs(),
                self._tensor(),
                self._tensor(True),
            ]
        found = dict.fromkeys(placement for family in families if (placement := self.best(family)))
        return sorted(found, key=lambda placement: -round(self.group(placement).busy_tps, 9))

    def within_one_node(self) -> Placement | None:
        layers = LayerSearch(self.load, self.nodes, self.free).fastest(self.heads, within_host=True)
        return self.best([*self.whole(), *self._experts(), layers])

    def whole(self) -> Iterator[Placement]:
        for head in self.heads:
            for device in head.devices:
                yield Placement(head.name, "layer", ((device, self.load.layers),))

    def _distinct_heads(self) -> list[Node]:
        """One of each kind, since like nodes make like heads."""
        kinds: dict[object, Node] = {}
        for head in self.heads:
            kinds.setdefault(replace(head, name="", devices=tuple(replace(it, node="") for it in head.devices)), head)
        return list(kinds.values())

    def _layers(self) -> Iterator[Placement | None]:
        # Starting with the fastest heads finds a good bound early, which cuts the other searches short.
        heads = sorted(self._distinct_heads(), key=lambda head: min(map(self._seconds, head.devices), default=1e9))
        yield LayerSearch(self.load, self.nodes, self.free).fastest(heads)

    def _seconds(self, device: Device) -> float:
        return self.load.busy_totals(device.worker_speed)[-1]

    def _pairs(self) -> Iterator[Placement | None]:
        """A split that is not needed only ever loses, so it is offered when the user pins one."""
        if self.options.split == "layer":
            for head in self._distinct_heads():
                for pair in ((own, other) for own in head.devices for other in self.devices if own.pool != other.pool):
                    yield spread(self.load, head, pair, self.free)

    def _experts(self) -> Iterator[Placement]:
        """All layers on a host's own cards, with as few layers' experts as possible moved to its memory."""
        if not self.load.experts[-1] or "experts" in self.options.forbid:
            return
        for head in self._distinct_heads():
            cards = sorted((it for it in head.devices if it.memory is not None), key=self._seconds)
            if head.cpu and cards:
                moves = range(1, self.load.layers)
                index = bisect_left(moves, True, key=lambda moved: bool(self._on_cards(cards, moved)))
                if index < len(moves):
                    yield Placement(head.name, "layer", self._on_cards(cards, moves[index]), moves[index])

    def _on_cards(self, cards: Sequence[Device], moved: int) -> tuple[tuple[Device, int], ...]:
        load, left = self.load, self.load.layers
        held = [total - load.experts[min(index, moved)] for index, total in enumerate(load.held)]
        parts: list[tuple[Device, int]] = []
        for card in cards[:MAX_OFFLOAD_DEVICES]:
            capacity = self.free[card.pool] - load.overhead(card.backend, left == load.layers)
            if (rest := bisect_left(held, held[left] - capacity)) < left:
                parts.insert(0, (card, left - rest))
                left = rest
        return () if left else tuple(parts)

    @property
    def _may_split_tensors(self) -> bool:
        """An embedding model is not tuned, so nothing would check what such a split makes of it."""
        model = self.load.request.model
        return self.options.split == "tensor" or (
            model.architecture in TENSOR_ARCHITECTURES and model.kind != "embedding"
        )

    def _tensor(self, within_host: bool = False) -> Iterator[Placement]:
        if not self._may_split_tensors:
            return
        by_speed = sorted(self.devices, key=self._seconds)
        for head in self._distinct_heads():
            devices = [it for it in by_speed if it.node == head.name and it.name != CPU] if within_host else by_speed
            for proportions in _TENSOR_PROPORTIONS:
                if parts := self._ranks(head, devices, proportions, within_host):
                    yield Placement(head.name, "tensor", parts)

    def _ranks(
        self, head: Node, devices: Sequence[Device], proportions: Sequence[int], within_host: bool
    ) -> tuple[tuple[Device, int], ...]:
        """The largest part goes to the fastest device that holds it. Over RPC, a node has one part at most."""
        parts: dict[object, tuple[Device, int]] = {}
        footprint = self.load.footprint
        if len(proportions) > self.load.request.model.kv_heads:
            return ()
        for proportion in proportions:
            share, ranks = proportion / sum(proportions), len(proportions)
            needs = {it: footprint.tensor_rank(share, it, ranks) for it in {device.backend for device in devices}}
            for device in devices:
                key, needed = device.pool if within_host else device.node, needs[device.backend]
                if key in parts or needed > self.free[device.pool]:
                    continue
                in_host = needed * (device.memory is None) + footprint.tensor_graphs * (not within_host)
                in_host += (self.load.head_bytes + footprint.tensor_head) * (device.node == head.name)
                if in_host <= self.free[device.node, CPU]:
                    parts[key] = (device, proportion)
                    break
            else:
                return ()
        return tuple(parts.values())

    def _pinned(self, split: str) -> Iterator[Placement | None]:
        matches = [[it for it in self.devices if name in (it.id, it.node)] for name in self.options.devices]
        if not all(matches):
            return
        devices = list(dict.fromkeys(min(match, key=self._seconds) for match in matches))
        for head in self.heads if len(devices) <= MAX_OFFLOAD_DEVICES else []:
            if split == "layer":
                yield spread(self.load, head, devices, self.free)
            elif len(devices) > 1 and self._may_split_tensors:
                yield Placement(head.name, split, tuple((device, 1) for device in devices))
