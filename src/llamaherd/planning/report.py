"""A chosen layout with its reasons."""

from collections.abc import Mapping, Sequence
from typing import Any

from llamaherd.models.gguf_types import ARCHITECTURES
from llamaherd.units import size_text

from . import planner
from .hardware import Node, free_memory
from .layers import MAX_OFFLOAD_DEVICES, spread
from .memory import projector_bytes
from .placement import build
from .plan import Layout, Request, describe, total_tps
from .records import LayoutSummary, Report
from .workload import Workload

_RUNNERS_UP = 4
_SLOW_LOAD_SECONDS = 60


def report(
    request: Request,
    nodes: Sequence[Node],
    layout: Layout,
    candidates: Sequence[Layout],
    measured: Mapping[Layout, float | str] | None = None,
) -> Report:
    """`measured` has each tried layout's tokens per second, or why it was rejected."""
    measured, free = measured or {}, free_memory(nodes)
    used = {name for group in layout for name in group.nodes}
    others = [other for other in dict.fromkeys([*measured, *candidates]) if other != layout]
    return {
        "model": request.name,
        "kind": request.model.kind,
        "context": request.context,
        "users": request.users,
        "groups": [group.to_dict() for group in layout],
        "usable_bytes": {f"{node}/{device}": count for (node, device), count in free.items() if node in used},
        **_summary(layout, measured),
        "reason": _reason(request, layout, candidates, measured),
        "unused": [
            {"node": it.name, "reason": _why_unused(request, nodes, layout, it)} for it in nodes if it.name not in used
        ],
        "runners_up": [_summary(other, measured) for other in others[: max(_RUNNERS_UP, len(measured))]],
        "notes": _notes(request, nodes, layout),
    }


def predict(request: Request, nodes: Sequence[Node]) -> Report:
    options = planner.candidates(request, nodes)
    return report(request, nodes, options[0], options)


def _summary(layout: Layout, measured: Mapping[Layout, float | str]) -> LayoutSummary:
    result = measured.get(layout)
    return {
        "layout": describe(layout),
        "predicted_total_tps": total_tps(layout),
        "measured_total_tps": None if isinstance(result, str) else result,
        "rejected": result if isinstance(result, str) else None,
    }


def _reason(request: Request, layout: Layout, candidates: Sequence[Layout], measured: Mapping[Layout, Any]) -> str:
    goal = "for one request" if request.slots == 1 else f"in total for {request.slots} requests at once"
    chosen = (
        f"the fastest {goal} of {len(measured)} tried" if len(measured) > 1 else f"predicted to be the fastest {goal}"
    )
    if request.options.devices or request.options.split:
        return f"Of what the `plan` entry allows, this is {chosen}."
    if all(len(group.shares) == 1 for group in layout):
        return f"The model fits on one device. This is {chosen}."
    if alone := next((group for other in candidates for group in other if len(group.shares) == 1), None):
        return f"{alone.shares[0].id} alone would hold the model, but this is {chosen}."
    return f"No single device holds the model. This is {chosen}."


def _why_unused(request: Request, nodes: Sequence[Node], layout: Layout, node: Node) -> str:
    """What would happen if the node took its part of the layers, as in the usual recipe."""
    if node.name in request.options.exclude or request.options.devices:
        return "left out by the `plan` entry"
    group, by_name, free = layout[0], {it.name: it for it in nodes}, free_memory(nodes)
    load = Workload(request, group.slots, group.ubatch)
    layer = load.held[1]
    spacious = [it for it in node.devices if free[it.pool] - load.overhead(it.backend, False) >= layer]
    if not spacious:
        return f"it has too little free memory for one layer of {size_text(layer)}"
    taken = {share.id for share in group.shares if share.layers}
    devices = [device for it in nodes for device in it.devices if device.id in taken]
    devices.append(max(spacious, key=lambda device: device.worker_speed.bytes_per_s))
    placement = spread(load, by_name[group.head], devices, free)
    if not placement or len(devices) > MAX_OFFLOAD_DEVICES + 1:
        return "the group has as many devices as llama.cpp can join"
    slower = build(placement, load, by_name).decode_tps
    if slower >= group.decode_tps:
        return "the arrangements that use it were not faster"
    return (
        f"giving it layers would slow decoding by {1 - slower / group.decode_tps:.0%}, "
        f"from {group.decode_tps:.1f} to {slower:.1f} tokens/s"
    )


def load_seconds(nodes: Sequence[Node], layout: Layout) -> float:
    """The least time that sending the workers their weights takes."""
    links = {node.name: node.link.bytes_per_s for node in nodes}
    return max(
        sum(it.weights / min(links[it.node], links[group.head]) for it in group.shares if it.node != group.head)
        for group in layout
    )


def _notes(request: Request, nodes: Sequence[Node], layout: Layout) -> list[str]:
    model, seconds = request.model, load_seconds(nodes, layout)
    notes = []
    if seconds > _SLOW_LOAD_SECONDS:
        notes.append(
            f"The first load sends the workers their weights, which takes at least {seconds:.0f} s on this network."
        )
    if model.estimated:
        notes.append("The repository has no GGUF, so sizes are estimates of what converting it will give.")
    elif model.architecture not in ARCHITECTURES:
        notes.append(f"The pinned llama.cpp does not know the architecture {model.architecture!r}.")
    if model.kind == "embedding":
        notes.append("An embedding model writes no tokens, so its speed is the one for prompts.")
    if model.kind == "vision":
        notes.append(
            f"Images are read on {layout[0].head}/{layout[0].projector_device}, which takes "
            f"{size_text(projector_bytes(model))}. `plan: {{forbid: [vision]}}` serves text alone."
        )
    return notes
