"""The bytes and seconds that one model costs at a given number of slots. The output counts as one more layer."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from operator import add

from llamaherd.units import MIB

from .hardware import Link, Node, Speed
from .memory import Footprint, projector_bytes
from .plan import Request

LONGEST_GUESS = 7  # tokens that speculation checks at once
_FLOAT_BYTES = 4


@dataclass(frozen=True)
class Seconds:
    lone: float = 0  # one token of one request
    busy: float = 0  # one token of every slot
    prefill: float = 0  # one token of a prompt

    def __add__(self, other: "Seconds") -> "Seconds":
        return Seconds(self.lone + other.lone, self.busy + other.busy, self.prefill + other.prefill)


class Workload:
    def __init__(self, request: Request, slots: int, ubatch: int) -> None:
        model = request.model
        self.request, self.slots, self.ubatch = request, slots, ubatch
        self.footprint = footprint = Footprint.of(model, request.context, slots, ubatch, LONGEST_GUESS * (slots == 1))
        self.layers = model.layers + 1
        self.projector = projector_bytes(model)
        self.head_bytes = footprint.input + footprint.head_overhead + request.options.prompt_cache_mib * MIB
        self.head_bytes += self.projector
        # Running totals: the figure for the layers from `start` up to `stop` is total[stop] - total[start].
        self.weights = [0, *accumulate((*footprint.weights, footprint.output))]
        self.experts = [0, *accumulate((*footprint.experts, 0))]
        self.held = list(map(add, self.weights, [0, *accumulate((*footprint.cache, 0))]))
        self.graphs = [0, *accumulate((*footprint.graphs, 0))]  # what a worker grows by, in its node's memory
        self.held_with_graphs = list(map(add, self.held, self.graphs))
        self._routed = model.experts_used / model.experts if model.experts else 1
        # Requests in one step pick their experts apart, so a step reads more of them than a lone token does.
        self._routed_when_busy = 1 - (1 - self._routed) ** slots
        self._parameters_per_byte = model.parameters / (
            self.weights[-2] + footprint.input + footprint.output * (not model.tied)
        )
        self.overhead = lru_cache(None)(footprint.overhead)
        self.busy_totals = lru_cache(None)(self._busy_totals)

    def own_overhead(self, head: Node, has_output: bool) -> int:
        """For layers on the head's CPU. There, tied embeddings may serve as the output weights without a copy."""
        return self.overhead("cpu", has_output, True) - has_output * self.footprint.shared_on_head(head.arch)

    def compute(self, speed: Speed, layers: float, dense: float, experts: float) -> Seconds:
        """The time that a device takes over these bytes of weights."""
        active = dense + experts * self._routed
        parameters, fixed = active * self._parameters_per_byte, layers * speed.layer_s
        read_when_busy = (dense + experts * self._routed_when_busy) / speed.bytes_per_s
        return Seconds(
            lone=fixed + active / speed.bytes_per_s,
            busy=fixed + read_when_busy + (self.slots - 1) * parameters / speed.batch_per_s,
            prefill=parameters / speed.prefill_per_s,
        )

    def span(self, speed: Speed, start: int, stop: int, fraction: float = 1) -> Seconds:
        experts = self.experts[stop] - self.experts[start]
        dense = self.weights[stop] - self.weights[start] - experts
        return self.compute(speed, stop - start, dense * fraction, experts * fraction)

    def _busy_totals(self, speed: Speed) -> list[float]:
        per_dense, per_expert = self.compute(speed, 0, 1, 0).busy, self.compute(speed, 0, 0, 1).busy
        return [
            index * speed.layer_s + (weights - experts) * per_dense + experts * per_expert
            for index, (weights, experts) in enumerate(zip(self.weights, self.experts, strict=True))
        ]

    def exchange(self, fixed_s: float, bytes_per_s: float, vectors: float) -> Seconds:
        """Passing `vectors` hidden states for each token."""
        sending = vectors * _FLOAT_BYTES * self.request.model.embedding_length / bytes_per_s
        return Seconds(fixed_s + sending, fixed_s + sending * self.slots, sending + fixed_s / self.ubatch)

    def visit(self, head: Link, worker: Link, has_output: bool) -> Seconds:
        """Sending a token to a worker and fetching the result, which after the output layer is the logits."""
        bytes_per_s = min(head.bytes_per_s, worker.bytes_per_s)
        logits = has_output * _FLOAT_BYTES * self.request.model.vocabulary / bytes_per_s
        trip = self.exchange(max(head.hop_s, worker.hop_s), bytes_per_s, 2)
        return trip + Seconds(logits, logits * self.slots)
