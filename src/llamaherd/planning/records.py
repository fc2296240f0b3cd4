"""A plan as JSON: as `plan --json` prints it and the controller keeps it."""

from typing import TypedDict


class ShareRecord(TypedDict):
    node: str
    device: str
    backend: str
    pool: str
    layers: int
    weights: int
    bytes: int
    threads: int
    host_bytes: int
    fraction: float


class GroupRecord(TypedDict):
    head: str
    split: str
    head_bytes: int
    slots: int
    ubatch: int
    threads: int
    prefill_threads: int
    host_expert_layers: int
    speculation: str
    projector_device: str
    predicted: dict[str, float]  # decode_tps, busy_tps and prefill_tps
    devices: list[ShareRecord]


class LayoutSummary(TypedDict):
    layout: str
    predicted_total_tps: float
    measured_total_tps: float | None
    rejected: str | None


class Report(LayoutSummary):
    model: str
    kind: str
    context: int
    users: int
    groups: list[GroupRecord]
    usable_bytes: dict[str, int]  # by NODE/DEVICE
    reason: str
    unused: list[dict[str, str]]  # each a node and a reason
    runners_up: list[LayoutSummary]
    notes: list[str]


class Offer(TypedDict):
    """One quantization of a repository."""

    source: str
    bytes: int
    fits: bool
    layout: str | None
    tokens_per_s: float | None


class Preview(Report):
    """If it does not fit, it has only `model` and `reason` of a report."""

    fits: bool
    quantizations: list[Offer]
