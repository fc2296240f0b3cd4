"""The bytes that llama.cpp needs for a model, in pieces that a planner can assign to devices.

They hold for `llama serve` with flash attention, an f16 cache per slot, and no memory mapping.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from llamaherd.models.model import Model
from llamaherd.units import MIB

from .layer_cache import cells, head_sizes, layer_caches

CHECKPOINTS = 2  # the value of --ctx-checkpoints

# Measured by benchmarks/memory.py.
_WORKER_PROCESS = 24 * MIB
_HEAD_PROCESS = 36 * MIB
_HEAD_BYTES_PER_WORD = 300  # the tokenizer's tables
_HEAD_BYTES_PER_CELL = 64
_ENCODER_MASK_BYTES = 6  # for each pair of tokens
_IMAGES = 128 * MIB  # one request's images, decoded and scaled
_TENSOR_HEAD = 28 * MIB
_TENSOR_HEAD_PER_LAYER = MIB // 2
# An RPC worker keeps the graph of every batch shape that it is sent, and drops them all when it has this many.
_KEPT_GRAPHS = 1024
# A tensor split sends many small graphs instead, each with all the tensors before it.
_TENSOR_GRAPH_FRACTION = 0.22
# Allowances for a driver's context, kernels and scratch pools. On an H200, CUDA took 600 MiB and Vulkan 110.
_DRIVERS = {"cuda": 700 * MIB}
_OTHER_DRIVER = 300 * MIB
_NOT_REPACKED_ON_X86 = ("Q5_K", "Q6_K", "Q8_0", "F16", "BF16", "F32")


class _Axis(NamedTuple):
    """A dimension that a tensor split cuts, at multiples of `step` only."""

    length: int
    step: int

    def fraction(self, share: float, ranks: int) -> float:
        """The most that a rank gets on average. The ranks take turns at being first and last, layer by layer."""
        steps = self.length / self.step
        first, middle = math.floor(share * steps) / steps, math.ceil(share * steps) / steps
        last = 1 - math.floor((1 - share) * steps) / steps
        return min((first + middle * max(ranks - 2, 0) + last) / max(ranks, 2), 1)


@dataclass(frozen=True)
class Footprint:
    weights: tuple[int, ...]  # per layer
    experts: tuple[int, ...]  # per layer; part of `weights`
    cache: tuple[int, ...]  # per layer: KV cache or recurrent state, for all slots
    graphs: tuple[int, ...]  # per layer: what an RPC worker of a layer split grows by, in host memory
    input: int  # always in the head's host memory
    output: int  # on the device of the output layer
    head_overhead: int  # the head's host memory beside `input`, whatever it runs itself
    compute: int  # the buffer for one batch's intermediate results, on each device that runs layers
    logits: int  # what the output layer adds to that
    model: Model

    @classmethod
    def of(
        cls, model: Model, context_per_request: int, slots: int = 1, ubatch: int = 512, draft_tokens: int = 0
    ) -> "Footprint":
        """`draft_tokens` is the longest guess that speculation may check at once."""
        caches = layer_caches(model, context_per_request, ubatch)
        # Attention masks: one f16 row of the cache's length per token, and another for a sliding window.
        masks = 2 * ubatch * cells(context_per_request) * any(cache.full for cache in caches)
        window = cells(min(context_per_request, (model.number("attention.sliding_window") or 8192) + ubatch))
        masks += 2 * ubatch * window * any(cache.windowed for cache in caches)
        masks += _ENCODER_MASK_BYTES * ubatch * ubatch * model.is_encoder
        states = 2 * slots * max(cache.state for cache in caches)
        # A decoder that serves embeddings works out logits for every token, and an encoder for none.
        outputs = ubatch * (not model.is_encoder) if model.kind == "embedding" else slots * (1 + draft_tokens)
        logits = 4 * model.vocabulary * outputs
        # Windows and states cannot be rolled back, so the server keeps copies of them.
        copies = CHECKPOINTS + bool(draft_tokens)
        checkpoints = copies * slots * sum(cache.windowed + cache.state for cache in caches)
        tables = _HEAD_BYTES_PER_WORD * model.vocabulary + _HEAD_BYTES_PER_CELL * slots * cells(context_per_request)
        samplers = 16 * slots * model.vocabulary
        images = _IMAGES * slots * (model.kind == "vision")
        return cls(
            weights=model.layer_bytes,
            experts=model.expert_bytes,
            cache=tuple(slots * cache.total for cache in caches),
            graphs=tuple(_KEPT_GRAPHS * _graph_bytes(model, layer) for layer in range(model.layers)),
            input=model.input_bytes,
            output=model.output_bytes,
            head_overhead=_HEAD_PROCESS + tables + samplers + logits + masks + checkpoints + images,
            compute=4 * ubatch * _values_per_token(model) + masks + states,
            logits=logits,
            model=model,
        )

    def overhead(self, backend: str, has_output: bool, on_head: bool = False) -> int:
        """Compute buffers and the process or driver of one device that runs layers."""
        buffers = self.compute + self.logits * has_output
        if backend != "cpu":
            return buffers + _DRIVERS.get(backend, _OTHER_DRIVER)
        # A CPU also keeps a narrower copy of what it is multiplying.
        return buffers + self.compute // 8 + (0 if on_head else _WORKER_PROCESS)

    def shared_on_head(self, arch: str) -> int:
        """The part of `output` that is `input` itself when the head's CPU runs it, unless that CPU repacks it."""
        as_stored = arch == "x86_64" and self.model.embedding_type in _NOT_REPACKED_ON_X86
        return min(self.input, self.output) if self.model.tied and as_stored else 0

    @property
    def tensor_graphs(self) -> int:
        """What each RPC worker of a tensor split grows by, in host memory."""
        return int(_TENSOR_GRAPH_FRACTION * sum(self.graphs))

    @property
    def tensor_head(self) -> int:
        """What a tensor split adds to `head_overhead`."""
        return _TENSOR_HEAD + _TENSOR_HEAD_PER_LAYER * self.model.layers

    def tensor_rank(self, share: float, backend: str, ranks: int = 2) -> int:
        """All that one of the `ranks` devices of a tensor split holds, given its fraction of the whole."""
        model, (key, __) = self.model, head_sizes(self.model)
        block = 256 if "_K" in model.quantization or "IQ" in model.quantization else 128
        group = key * max(model.heads // max(model.kv_heads, 1), 1)
        attention = _Axis(max(model.heads * key, 1), math.lcm(group, block) or 1).fraction(share, ranks)
        inner = model.number("expert_feed_forward_length", model.number("feed_forward_length"))
        feed_forward = _Axis(max(inner, 1), block).fraction(share, ranks)
        split = max(attention, feed_forward) * sum(self.weights) + attention * sum(self.cache)
        # Every rank holds tied embeddings whole.
        return math.ceil(split + self.output * (1 if model.tied else share)) + self.overhead(backend, True)


def projector_bytes(model: Model) -> int:
    """A vision model's projector with its compute buffer, on whichever of the head's devices runs it."""
    if model.kind != "vision":
        return 0
    per_patch = 2 * model.number("projector.feed_forward_length") + 5 * model.number("projector.embedding_length")
    return model.number("projector.weight_bytes") + 4 * model.number("projector.patches") * per_patch


def _graph_bytes(model: Model, layer: int) -> int:
    """One layer's share of a stored graph, fitted to a model of each family."""
    kib = 13.5 + 2 * model.tensors_per_layer + 18 * (layer in model.recurrent_layers)
    if model.expert_bytes[layer]:
        kib += 7 + 1.6 * model.experts_used
    return int(1024 * kib)


def _values_per_token(model: Model) -> int:
    """The intermediate values alive at once in a layer's widest step, beside five copies of the token's vector."""
    width, (key, value) = model.embedding_length, head_sizes(model)
    expert = model.number("expert_feed_forward_length", model.number("feed_forward_length"))
    widest = max(
        3 * model.number("feed_forward_length"),
        model.experts_used * max(3 * expert, 2 * width),
        model.heads * (key + value + model.number("attention.key_length_mla", key)) + model.kv_heads * (key + value),
        6 * model.number("ssm.inner_size") + 2 * model.number("ssm.group_count") * model.number("ssm.state_size"),
    )
    return 5 * width + widest
