"""Plan for throughput: a copy of the model wherever one adds to it, each with as many slots as pay off."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from llamaherd.errors import Refusal
from llamaherd.planning.hardware import Node, without_devices
from llamaherd.planning.plan import Group, Layout, Request, left_by
from llamaherd.planning.planner import candidates
from llamaherd.scheduler.tune import untried_choice

_MOST_SLOTS = 64
# Twice the slots take twice the cache, and lengthen the job's last stretch.
_WORTH_DOUBLING = 1.15
_WORTH_A_PLACE = 0.15


def throughput(groups: Iterable[Group]) -> float:
    """Unlike a service's replicas, each copy works at its own pace."""
    return sum(group.slots * group.busy_tps for group in groups)


def job_layout(request: Request, nodes: Sequence[Node], prompts: int) -> Layout:
    """Copies within one node come first, since a split over the network only pools memory."""
    request, nodes = _without_absent(request, nodes)
    options, most_slots = request.options, min(prompts, _MOST_SLOTS)
    whole = replace(request, options=replace(options, split="none"))
    groups: list[Group] = []
    for node in nodes if options.split in (None, "none") and not (options.head or options.devices) else ():
        groups += max((_copies(it, [node], most_slots) for it in (whole, request)), key=throughput)
    busy, spills = {group.head for group in groups}, any(group.split != "none" for group in groups)
    groups += _copies(request, [node for node in nodes if node.name not in busy], most_slots)
    if spills:  # the cards of several nodes together may beat each card with its own CPU
        groups = max(groups, _copies(request, nodes, most_slots), key=throughput)
    if not groups:
        groups += untried_choice(candidates(request, nodes))  # which says why nothing fits
    useful = [group for group in groups if _is_worth_its_place(group, groups)]
    return tuple(sorted(useful, key=lambda group: -throughput([group]))[:prompts])


def _is_worth_its_place(group: Group, groups: Sequence[Group]) -> bool:
    """A slow copy on a CPU would take more from a fast one in the same node than it adds."""
    fastest = max(throughput([other]) for other in groups if group.head in other.nodes)
    return throughput([group]) >= _WORTH_A_PLACE * fastest


def _without_absent(request: Request, nodes: Sequence[Node]) -> tuple[Request, list[Node]]:
    """Apply `exclude`, and forget pins that name a node which is not there, so that a job can go on without it."""
    options, present = request.options, {node.name for node in nodes}
    if any(name.partition("/")[0] not in present for name in (*options.devices, *filter(None, [options.head]))):
        options = replace(options, head=None, devices=())
    allowed = without_devices([node for node in nodes if node.name not in options.exclude], set(options.exclude))
    return replace(request, options=replace(options, exclude=(), forbid=(*options.forbid, "replicas"))), allowed


def _copies(request: Request, nodes: Sequence[Node], most_slots: int) -> list[Group]:
    """The best copy, then the best on the devices that it leaves, and so on."""
    groups = []
    while group := _best_copy(request, nodes, most_slots):
        groups.append(group)
        nodes = left_by(group, nodes)
    return groups


def _best_copy(request: Request, nodes: Sequence[Node], most_slots: int) -> Group | None:
    best, slots = None, 1
    while slots <= most_slots and any(node.devices for node in nodes):
        try:
            (group,) = untried_choice(candidates(replace(request, users=slots), nodes))
        except Refusal:
            break
        if best and throughput([group]) < _WORTH_DOUBLING * throughput([best]):
            break
        best, slots = group, 2 * slots
    return best
