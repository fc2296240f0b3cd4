"""The layouts that could serve a request, fastest first, or the reason why none can."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from llamaherd.choices import check_choice
from llamaherd.errors import Refusal
from llamaherd.units import size_text

from .hardware import CPU, Node, after_holding, free_memory, without_devices
from .layers import MAX_OFFLOAD_DEVICES
from .memory import Footprint
from .options import Options
from .placement import Placement, build
from .plan import Group, Layout, Request, fit_in, held_by, total_tps
from .replicas import MAX_SLOTS_PER_GROUP, replicated
from .search import Search
from .workload import Workload

# A CPU gains nothing from the larger batch, and a GPU takes it only where memory is to spare.
_UBATCH, _GPU_UBATCH = 256, 512
_CONTEXT_STEP = 256


def candidates(request: Request, nodes: Sequence[Node], others: Sequence[Request] = ()) -> list[Layout]:
    """Never empty. Each layout leaves memory for `others`, the models that are still to be placed."""
    layouts = list(_leaving_memory(request, nodes, others))
    if not layouts:
        raise Refusal(_why_not(request, nodes, others))
    return layouts


def fastest(request: Request, nodes: Sequence[Node]) -> Layout | None:
    return next(iter(_layouts(request, nodes)), None)


def best_single(request: Request, nodes: Sequence[Node]) -> Layout | None:
    """The best that one machine can do, whatever the user has pinned."""
    plain = replace(request, options=Options(slots=request.options.slots, exclude=request.options.exclude))
    if plain.slots > MAX_SLOTS_PER_GROUP:
        return None
    nodes = _permitted(plain, nodes)
    placement = Search(Workload(plain, plain.slots, _UBATCH), nodes).within_one_node()
    return _with_best_ubatch(plain, nodes, [placement], [plain.slots]) if placement else None


def _leaving_memory(request: Request, nodes: Sequence[Node], others: Sequence[Request]) -> Iterator[Layout]:
    for layout in _layouts(request, nodes):
        rest = after_holding(nodes, held_by(layout))
        if not others or next(_leaving_memory(others[0], rest, others[1:]), None):
            yield layout


def _layouts(request: Request, all_nodes: Sequence[Node]) -> list[Layout]:
    nodes, options = _permitted(request, all_nodes), request.options
    if options.speculation == "draft":
        # Which node will be the head is still open, so each sets the draft's memory aside.
        nodes = after_holding(nodes, {(node.name, CPU): draft_bytes(request, request.slots) for node in nodes})
    loads = cache(lambda slots: Workload(request, slots, request.ubatch or _UBATCH))
    slots = max(request.slots, options.replicas or 1)
    found: list[tuple[list[Placement], list[int]]] = []
    if slots <= MAX_SLOTS_PER_GROUP:
        found += [([placement], [slots]) for placement in Search(loads(slots), nodes).families()]
    if slots > 1 and "replicas" not in options.forbid:
        found += [(places, [it.slots for it in layout]) for layout, places in replicated(loads, nodes, slots)]
    layouts = dict.fromkeys(
        _with_best_ubatch(request, nodes, placements, counts)
        for placements, counts in found
        if options.replicas in (None, len(placements))
    )
    ranked = sorted(layouts, key=lambda layout: -round(total_tps(layout), 6))
    return [speculating(request, layout, options.speculation or "none") for layout in ranked]


def _permitted(request: Request, nodes: Sequence[Node]) -> list[Node]:
    options, ids = request.options, [device.id for node in nodes for device in node.devices]
    names = [node.name for node in nodes]
    for name in (*options.devices, *options.exclude):
        check_choice(name, names + ids, f"The plan for {request.name!r} names the unknown node or device")
    if options.head:
        check_choice(options.head, names, f"The plan for {request.name!r} names the unknown head")
    return without_devices([node for node in nodes if node.name not in options.exclude], set(options.exclude))


def _with_best_ubatch(request: Request, nodes: Sequence[Node], places: list[Placement], slots: list[int]) -> Layout:
    by_name, free = {node.name: node for node in nodes}, free_memory(nodes)

    def layout(gpu_ubatch: int, offload_projector: bool) -> Layout:
        sizes = [gpu_ubatch if any(it.name != CPU for it in place.devices) else _UBATCH for place in places]
        loads = cache(lambda count, size: Workload(request, count, request.ubatch or size))
        return tuple(
            build(it, loads(count, size), by_name, offload_projector)
            for it, count, size in zip(places, slots, sizes, strict=True)
        )

    spacious = (layout(size, offload_projector=True) for size in (_GPU_UBATCH, _UBATCH))
    return next((it for it in spacious if fit_in(it, free)), None) or layout(_UBATCH, offload_projector=False)


def draft_bytes(request: Request, slots: int) -> int:
    if not request.draft:
        raise Refusal(f"The plan for {request.name!r} pins draft speculation. Name the draft model under `draft`.")
    footprint = Footprint.of(request.draft, request.context, slots, _GPU_UBATCH)
    return footprint.tensor_rank(1, "cpu") + footprint.input + footprint.head_overhead


def speculating(request: Request, layout: Layout, kind: str) -> Layout:
    """A draft model runs on the head's CPU."""

    def change(group: Group) -> Group:
        extra = draft_bytes(request, group.slots) if kind == "draft" else 0
        return replace(group, speculation=kind, head_bytes=group.head_bytes + extra)

    return tuple(map(change, layout))


def _why_not(request: Request, nodes: Sequence[Node], others: Sequence[Request]) -> str:
    def fits(**changes: object) -> bool:
        return bool(_layouts(replace(request, **changes), nodes))  # type: ignore[arg-type]

    if others and fits():
        names = ", ".join(repr(other.name) for other in others)
        return f"{request.name!r} fits alone, but not beside {names}. Serve fewer models, or lower a context."
    if request.options != Options() and fits(options=Options()):
        return f"{request.name!r} does not fit as its `plan` entry pins it, though it does without. Loosen that entry."
    if not any(node.can_head for node in nodes):
        return "No node can be a head, since all of them are set to be workers only. Let one of them be a head."
    contexts = range(_CONTEXT_STEP, request.context, _CONTEXT_STEP)
    largest = bisect_left(contexts, True, key=lambda context: not fits(context=context))
    users = bisect_left(range(1, request.users), True, key=lambda count: not fits(users=count))
    ways_out = [f"The largest context that fits is {contexts[largest - 1]}."] if largest else ["No context would fit."]
    ways_out += [f"At this context, {users} of the {request.users} users would fit."] if users else []
    return " ".join([_shortfall(request, nodes), *ways_out, "A smaller quantization or another node would also help."])


def _shortfall(request: Request, nodes: Sequence[Node]) -> str:
    load = Workload(request, request.slots, request.ubatch or _UBATCH)
    permitted = _permitted(request, nodes)
    free = free_memory(permitted)
    backends = {device.pool: device.backend for node in permitted for device in node.devices}
    # Each device loses its buffers and, as layers cannot be cut, what is left over after its last whole one.
    layer = load.held[-2] / (load.layers - 1)
    graphs = load.graphs[-1] * max(1 - max(free.values(), default=0) / load.held[-1], 0)  # of the layers on workers
    capacities = sorted(
        (max(free[pool] - load.overhead(it, False), 0) // layer * layer for pool, it in backends.items())
    )
    usable, needed = sum(capacities[-MAX_OFFLOAD_DEVICES - 1 :]), load.held[-1] + load.head_bytes + graphs
    limit = (
        f" (llama.cpp can join {MAX_OFFLOAD_DEVICES + 1} devices)" if len(capacities) > MAX_OFFLOAD_DEVICES + 1 else ""
    )
    return (
        f"{request.name!r} does not fit: at a context of {request.context} for {request.slots} at once it needs "
        f"{size_text(needed)}, and the nodes can hold {size_text(usable)} of that{limit}, "
        f"so it is {size_text(max(needed - usable, layer))} short."
    )
