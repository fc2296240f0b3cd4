"""Several copies of a model on devices of their own, and how many of the users each one serves."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import combinations

from .hardware import Node, free_memory
from .placement import Placement, build
from .plan import Group, Layout, fit_in, held_by, left_by
from .search import Search
from .workload import Workload

MAX_SLOTS_PER_GROUP = 256  # llama.cpp's limit
# Greedy packing can do worse with one more node. Up to this many nodes, every subset is packed, which rules that out.
_EXHAUSTIVE_NODES = 5
_MOST_SPLIT_REPLICAS = 8

Loads = Callable[[int], Workload]


def replicated(loads: Loads, nodes: Sequence[Node], slots: int) -> Iterator[tuple[Layout, list[Placement]]]:
    @cache
    def fastest(remaining: tuple[Node, ...], slots_each: int) -> Placement | None:
        return next(iter(Search(loads(slots_each), remaining).families()), None)

    sizes = range(2, len(nodes)) if len(nodes) <= _EXHAUSTIVE_NODES else ()
    for subset in (nodes, *(subset for size in sizes for subset in combinations(nodes, size))):
        packings = [_whole_copies(loads(1), subset)]
        for count in (2, 4, _MOST_SPLIT_REPLICAS):
            if count < 2 * slots and count < 2 * sum(len(node.devices) for node in subset):
                packings.append(_split_copies(loads(-(-slots // count)), subset, count, fastest))
        for placements in packings:
            if assigned := _assign_slots(loads, subset, placements, slots):
                yield assigned


def _whole_copies(load: Workload, nodes: Sequence[Node]) -> list[Placement]:
    """One copy on every device that holds one."""
    search = Search(load, nodes)
    if not load.request.options.allows("none") or load.request.options.devices:
        return []
    placements, pools = [], set()
    for placement in sorted(search.whole(), key=lambda placement: -search.group(placement).busy_tps):
        pool = placement.devices[0].pool
        if pool not in pools and fit_in([search.group(placement)], search.free):
            placements.append(placement)
            pools.add(pool)
    return placements


def _split_copies(
    load: Workload, nodes: Sequence[Node], count: int, fastest: Callable[[tuple[Node, ...], int], Placement | None]
) -> list[Placement]:
    """The fastest copy, then the fastest on what that leaves, and so on."""
    placements: list[Placement] = []
    while len(placements) < count and (placement := fastest(tuple(nodes), load.slots)):
        placements.append(placement)
        nodes = left_by(build(placement, load, {node.name: node for node in nodes}), nodes)
    return placements


def _assign_slots(
    loads: Loads, nodes: Sequence[Node], placements: list[Placement], slots: int
) -> tuple[Layout, list[Placement]] | None:
    """Each user in turn goes to the copy that would answer them fastest. A copy that gets none is dropped."""
    by_name, free = {node.name: node for node in nodes}, free_memory(nodes)
    pinned = loads(1).request.options.replicas
    placements = placements[:pinned]
    groups: dict[int, Group] = {}
    offers: list[tuple[bool, float, int, Group]] = []

    def offer(index: int, count: int) -> None:
        if count <= MAX_SLOTS_PER_GROUP:
            group = build(placements[index], loads(count), by_name)
            heapq.heappush(offers, (not (pinned and count == 1), -round(group.busy_tps, 9), index, group))

    for index in range(len(placements)):
        offer(index, 1)
    while slots and offers:
        *__, index, group = heapq.heappop(offers)
        growth = held_by([group]) - held_by([groups[index]] if index in groups else [])
        if all(count <= free[pool] for pool, count in growth.items()):
            free.update({pool: free[pool] - count for pool, count in growth.items()})
            groups[index], slots = group, slots - 1
            offer(index, group.slots + 1)
    if slots or len(groups) < 2:
        return None
    order = sorted(groups, key=lambda index: -groups[index].decode_tps)
    return tuple(groups[index] for index in order), [placements[index] for index in order]
