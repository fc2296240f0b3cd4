"""What llama.cpp keeps per layer between tokens: an f16 KV cache, an f32 recurrent state, or both.

The rules follow the pinned llama.cpp. Where an architecture's rule is unknown, a layer counts as full attention.
"""

from dataclasses import dataclass
from typing import NamedTuple

from llamaherd.models.model import Model

_F16, _F32 = 2, 4
_CELL_PADDING = 256


class _Windows(NamedTuple):
    """A sliding-window pattern that llama.cpp has in its code, and not in the header."""

    period: int  # one layer in this many attends to the whole context
    full_first: bool = False
    size: int = 0  # overrides the header's


_WINDOWS = {
    "afmoe": _Windows(4),
    "cohere2": _Windows(4),
    "cohere2moe": _Windows(4, full_first=True),
    "exaone-moe": _Windows(4),
    "gemma2": _Windows(2),
    "gemma3": _Windows(6),
    "gemma3n": _Windows(5),
    "gpt-oss": _Windows(2),
    "laguna": _Windows(4, full_first=True),
    "llama4": _Windows(4, size=8192),
    "mellum": _Windows(4),
    "olmo2": _Windows(4),
    "plamo3": _Windows(8),
    "smallthinker": _Windows(4, full_first=True, size=4096),
}
_ATTENTION_BESIDE_STATE = ("falcon-h1", "inkling2", "inkling2_loop", "zaya1")
_GEMMA3N_LAYERS_WITH_CACHE = 20


@dataclass(frozen=True)
class LayerCache:
    """Bytes for one slot."""

    full: int = 0
    windowed: int = 0
    state: int = 0

    @property
    def total(self) -> int:
        return self.full + self.windowed + self.state


def layer_caches(model: Model, context: int, ubatch: int) -> list[LayerCache]:
    return [_layer_cache(model, layer, context, ubatch) for layer in range(model.layers)]


def cells(tokens: int) -> int:
    return tokens + -tokens % _CELL_PADDING


def head_sizes(model: Model, suffix: str = "") -> tuple[int, int]:
    """The lengths of one head's key and value."""
    usual = model.embedding_length // max(model.heads, 1)
    key, value = (model.number(f"attention.{part}_length", usual) for part in ("key", "value"))
    return model.number(f"attention.key_length{suffix}", key), model.number(f"attention.value_length{suffix}", value)


def _layer_cache(model: Model, layer: int, context: int, ubatch: int) -> LayerCache:
    is_recurrent = layer in model.recurrent_layers
    state = _F32 * _state_values(model) if is_recurrent else 0
    if (is_recurrent and model.architecture not in _ATTENTION_BESIDE_STATE) or layer >= _layers_with_cache(model):
        return LayerCache(state=state)
    window = _window(model, layer)
    key, value = head_sizes(model, "_swa" if window else "")
    if model.number("attention.key_length_mla"):
        value = 0  # latent attention finds the value inside the key
    heads = model.number("attention.head_count_kv", model.number("attention.head_count", layer=layer), layer)
    cell = _F16 * (heads * (key + value) + model.number("attention.indexer.key_length"))
    cell *= max(model.number("num_loops"), model.number("loop.count"), 1)
    if window:
        return LayerCache(windowed=cell * cells(min(context, window + ubatch)), state=state)
    return LayerCache(full=cell * cells(context), state=state)


def _layers_with_cache(model: Model) -> int:
    if model.is_encoder:
        return 0
    if model.architecture == "gemma3n":
        return _GEMMA3N_LAYERS_WITH_CACHE
    return model.layers - model.number("attention.shared_kv_layers") - model.number("nextn_predict_layers")


def _window(model: Model, layer: int) -> int:
    """How many tokens back `layer` looks, or 0 for all."""
    rule = _WINDOWS.get(model.architecture)
    size = model.number("attention.sliding_window", rule.size if model.architecture == "llama4" and rule else 0)
    if size and rule and rule.size:
        size = rule.size
    pattern = model.hyperparameters.get("attention.sliding_window_pattern")
    if isinstance(pattern, list):
        return size if layer < len(pattern) and pattern[layer] else 0
    if not rule:
        return 0
    period = pattern or rule.period
    return 0 if layer % period == (0 if rule.full_first else period - 1) else size


def _state_values(model: Model) -> int:
    width, history = model.embedding_length, max(model.number("ssm.conv_kernel", 4) - 1, 0)
    if head := model.number("wkv.head_size"):  # RWKV
        return width * (head + model.number("token_shift_count", 2))
    if length := model.number("shortconv.l_cache"):  # LFM2
        return width * (length - 1)
    if head := model.number("kda.head_dim"):  # Kimi Linear
        return model.heads * head * (3 * history + head)
    inner, size = model.number("ssm.inner_size"), model.number("ssm.state_size")  # Mamba, and Qwen's delta net
    return history * (inner + 2 * model.number("ssm.group_count") * size) + size * inner
