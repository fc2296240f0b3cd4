"""What else a hub repository offers, and which of it would fit. Nothing is downloaded."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

from llamaherd.errors import Refusal
from llamaherd.models.estimate import estimates
from llamaherd.models.model import Model
from llamaherd.models.origin import parts_of
from llamaherd.models.source import repository_of
from llamaherd.planning.hardware import Node
from llamaherd.planning.plan import Request, describe
from llamaherd.planning.planner import fastest
from llamaherd.planning.records import Offer, Preview, Report
from llamaherd.planning.report import predict

_USUAL = ("Q2_K", "Q3_K_M", "Q4_0", "Q4_K_M", "Q5_K_M", "Q6_K", "Q8_0", "F16")  # of those that conversion can make


def preview(request: Request, nodes: Sequence[Node], source: str | None = None, tuned: Report | None = None) -> Preview:
    """What `plan --json` prints. With a `source` on the hub, that includes its repository's quantizations."""
    try:
        plan = {"fits": True, "kind": request.model.kind, **(tuned or predict(request, nodes))}
    except Refusal as refusal:
        plan = {"fits": False, "reason": str(refusal)}
    repository = source and repository_of(source)
    offered = sorted(_offered(repository, request.model), key=lambda it: it[1].size) if repository else []
    quantizations = [_verdict(*it, request, nodes) for it in offered]
    return cast(Preview, {**plan, "model": request.name, "quantizations": quantizations})


def _offered(repository: str, model: Model) -> Iterator[tuple[str, Model]]:
    from llamaherd.models import hub  # slow to import

    listing = hub.Listing(repository)
    if model.estimated:
        converted = estimates(listing.to_convert(model.quantization), repository, _USUAL)
        for name, other in zip(_USUAL, converted, strict=True):
            if not hub.matching(listing.models, name):
                yield f"{repository}:{name}", replace(other, hyperparameters=model.hyperparameters)
    for path in listing.models:
        if listing.files.keys() >= set(parts_of(path)):
            size = sum(file.size for file in listing.parts(path))
            yield f"{repository}:{hub.suffix_for(path, listing.models)}", _scaled(model, size / model.size)


def _scaled(model: Model, factor: float) -> Model:
    """Each header is megabytes long, so one stands for all, scaled by the files' sizes."""
    return replace(
        model,
        layer_bytes=tuple(round(size * factor) for size in model.layer_bytes),
        expert_bytes=tuple(round(size * factor) for size in model.expert_bytes),
        input_bytes=round(model.input_bytes * factor),
        output_bytes=round(model.output_bytes * factor),
    )


def _verdict(source: str, model: Model, request: Request, nodes: Sequence[Node]) -> Offer:
    layout = fastest(replace(request, model=model), nodes)
    return {
        "source": source,
        "bytes": model.size,
        "fits": bool(layout),
        "layout": describe(layout) if layout else None,
        "tokens_per_s": (layout[0].prefill_tps if model.kind == "embedding" else layout[0].decode_tps)
        if layout
        else None,
    }
