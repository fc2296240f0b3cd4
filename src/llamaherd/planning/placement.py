"""A way to put one copy of a model on devices, and the group, with its bytes and speeds, that results."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from .hardware import CPU, Device, Node, Speed
from .plan import Group, Share
from .workload import Seconds, Workload

# Between GPUs of one host. Calibration does not cover these, so tuning has the last word.
_PCIE_EXCHANGE_S = 30e-6
_PCIE_BYTES_PER_S = 8e9


@dataclass(frozen=True)
class Placement:
    head: str
    split: str  # layer or tensor; one device alone is a layer split of one part
    parts: tuple[tuple[Device, int], ...]  # each device's layers in their order, or its proportion of every layer
    host_expert_layers: int = 0

    @property
    def devices(self) -> list[Device]:
        return [device for device, __ in self.parts]


def speed_under(head: str, device: Device) -> Speed:
    return device.speed if device.node == head else device.worker_speed


def _slowest_fraction(load: Workload, proportion: float) -> float:
    """llama.cpp assigns whole attention heads, so in some layers a device gets more than its proportion."""
    heads = max(load.request.model.kv_heads, 1)
    return math.ceil(proportion * heads - 1e-9) / heads


def build(placement: Placement, load: Workload, nodes: Mapping[str, Node], offload_projector: bool = False) -> Group:
    pieces = list((_tensor_pieces if placement.split == "tensor" else _layer_pieces)(placement, load, nodes))
    if placement.split == "tensor":
        seconds = max((time for __, time in pieces), key=lambda time: time.busy) + _reductions(placement, load, nodes)
    else:
        seconds = sum((time for __, time in pieces), Seconds())
    head, shares, head_bytes = nodes[placement.head], [share for share, __ in pieces], load.head_bytes
    head_bytes += load.footprint.tensor_head * (placement.split == "tensor")
    gpu = _projector_on_gpu(placement) if offload_projector and load.projector else None
    if gpu:
        shares = [replace(it, bytes=it.bytes + load.projector * (it.id == gpu.id)) for it in shares]
        head_bytes -= load.projector
    for index, share in enumerate(shares):
        if (share.node, share.pool) == (head.name, CPU):
            shares[index], head_bytes = replace(share, bytes=share.bytes + head_bytes), 0
    is_whole = len(placement.parts) == 1 and shares[0].node == head.name
    return Group(
        head=head.name,
        split="none" if is_whole else placement.split,
        shares=tuple(shares),
        head_bytes=head_bytes,
        slots=load.slots,
        ubatch=load.ubatch,
        threads=load.request.options.threads or head.threads,
        prefill_threads=load.request.options.threads or head.cores,
        decode_tps=1 / seconds.lone,
        busy_tps=1 / seconds.busy,
        prefill_tps=1 / seconds.prefill,
        host_expert_layers=placement.host_expert_layers,
        projector_device=gpu.name if gpu else CPU,
    )


def _projector_on_gpu(placement: Placement) -> Device | None:
    """The head's own GPU, unless that is behind a worker."""
    if placement.split == "tensor" and not _is_within_host(placement):
        return None
    return next((it for it in placement.devices if it.node == placement.head and it.name != CPU), None)


def _share(
    device: Device, load: Workload, node: Node, layers: int, weights: float, held: int, graphs: int = 0
) -> Share:
    in_host, threads = device.memory is None, load.request.options.threads or node.threads
    return Share(
        node=device.node,
        device=device.name,
        backend=device.backend,
        pool=device.pool[1],
        layers=layers,
        weights=int(weights),
        bytes=held + graphs * in_host,
        threads=threads,
        host_bytes=graphs * (not in_host),
    )


def _layer_pieces(placement: Placement, load: Workload, nodes: Mapping[str, Node]) -> Iterator[tuple[Share, Seconds]]:
    head, moved_layers, start = nodes[placement.head], placement.host_expert_layers, 0
    if moved_layers:
        assert head.cpu
        moved = load.experts[moved_layers]
        time = load.compute(head.cpu.speed, moved_layers, 0, moved)
        time += load.exchange(2 * moved_layers * _PCIE_EXCHANGE_S, _PCIE_BYTES_PER_S, 2 * moved_layers)
        yield _share(head.cpu, load, head, 0, moved, moved + load.own_overhead(head, False)), time
    for device, count in placement.parts:
        stop, node = start + count, nodes[device.node]
        moved = load.experts[min(stop, moved_layers)] - load.experts[min(start, moved_layers)]
        weights = load.weights[stop] - load.weights[start] - moved
        experts = load.experts[stop] - load.experts[start] - moved
        time = load.compute(speed_under(head.name, device), count, weights - experts, experts)
        has_output, graphs = stop == load.layers, 0
        if node is not head:
            time += load.visit(head.link, node.link, has_output)
            graphs = load.graphs[stop] - load.graphs[start]
        overhead = (
            load.own_overhead(head, has_output) if device == head.cpu else load.overhead(device.backend, has_output)
        )
        held = load.held[stop] - load.held[start] - moved + overhead
        yield _share(device, load, node, count, weights, held, graphs), time
        start = stop


def _is_within_host(placement: Placement) -> bool:
    return all(device.node == placement.head and device.name != CPU for device in placement.devices)


def _tensor_pieces(placement: Placement, load: Workload, nodes: Mapping[str, Node]) -> Iterator[tuple[Share, Seconds]]:
    whole = sum(proportion for __, proportion in placement.parts)
    for device, proportion in placement.parts:
        fraction = _slowest_fraction(load, proportion / whole)
        held = load.footprint.tensor_rank(proportion / whole, device.backend, len(placement.parts))
        graphs = 0 if _is_within_host(placement) else load.footprint.tensor_graphs
        weights = load.weights[-1] * proportion / whole
        share = _share(device, load, nodes[device.node], load.layers, weights, held, graphs)
        speed = device.speed if _is_within_host(placement) else device.worker_speed
        yield replace(share, fraction=proportion / whole), load.span(speed, 0, load.layers, fraction)


def _reductions(placement: Placement, load: Workload, nodes: Mapping[str, Node]) -> Seconds:
    """The devices of a tensor split add up their results twice in every layer."""
    count, ranks = 2 * (load.layers - 1), len(placement.parts)
    if _is_within_host(placement):
        return load.exchange(count * _PCIE_EXCHANGE_S * math.log2(ranks), _PCIE_BYTES_PER_S, count * math.log2(ranks))
    links = [nodes[device.node].link for device in placement.devices]
    slowest = max(links, key=lambda link: link.reduce_s)
    # Only two workers exchange results directly; with more, every result travels to the head and back.
    trips = count if ranks == 2 else count * 2 * ranks
    exchanges = load.exchange(trips * slowest.reduce_s, min(link.bytes_per_s for link in links), trips)
    return exchanges + load.visit(nodes[placement.head].link, slowest, has_output=True)
