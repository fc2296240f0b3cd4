"""Foresee the GGUF that converting a repository will give, from its config.json and safetensors headers."""

import json
import math
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from llamaherd.errors import Refusal

from . import projector
from .gguf import MAX_HEADER_BYTES, WORDS, Header, SkippedArray, Tensor
from .model import Model
from .origin import Origin

# What can be made without an importance matrix, and a layer's mean bits per weight in it, rounded up.
BITS_PER_WEIGHT = {
    "Q2_K": 3.1,
    "Q3_K_S": 3.5,
    "Q3_K_M": 4.0,
    "Q3_K_L": 4.4,
    "IQ4_XS": 4.4,
    "IQ4_NL": 4.6,
    "Q4_0": 4.5,
    "Q4_1": 5.0,
    "Q4_K_S": 4.6,
    "Q4_K_M": 4.9,
    "Q5_0": 5.5,
    "Q5_1": 6.0,
    "Q5_K_S": 5.5,
    "Q5_K_M": 5.7,
    "Q6_K": 6.6,
    "Q8_0": 8.5,
    "F16": 16.0,
    "BF16": 16.0,
    "F32": 32.0,
}
_CONFIG_KEYS = {
    "block_count": ("num_hidden_layers", "n_layer", "n_layers", "num_layers"),
    "context_length": ("max_position_embeddings", "n_positions"),
    "embedding_length": ("hidden_size", "n_embd", "d_model"),
    "feed_forward_length": ("intermediate_size",),
    "attention.head_count": ("num_attention_heads", "n_head"),
    "attention.head_count_kv": ("num_key_value_heads",),
    "attention.key_length": ("head_dim",),
    "attention.value_length": ("head_dim",),
    "expert_count": ("num_local_experts", "num_experts", "n_routed_experts"),
    "expert_used_count": ("num_experts_per_tok",),
    "expert_feed_forward_length": ("moe_intermediate_size",),
}
_LAYER = re.compile(r"(?:^|\.)(?:layers?|h)\.([0-9]+)\.(.+)")
_INPUT = re.compile(r"(embed_tokens|wte|word_embeddings|\.embeddings)\.weight$")
_NOT_TEXT = re.compile(r"vision|visual|audio|projector|connector")
POOLING_FILE = "1_Pooling/config.json"
_POOLING_MODES = {"mean_tokens": 1, "cls_token": 2, "lasttoken": 3, "mean": 1, "cls": 2}
_VISION_KEYS = {
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "image_size": "image_size",
    "patch_size": "patch_size",
}


def estimate(origin: Origin, source: str) -> Model:
    return estimates(origin, source, [origin.convert_to])[0]


def estimates(origin: Origin, source: str, quantizations: Iterable[str]) -> list[Model]:
    try:
        config, shapes = _read(origin)
        text = {name: shape for name, shape in shapes.items() if not _NOT_TEXT.search(name)}
        vision = {projector.FILE: _projector(config, shapes)} if config.get("vision_config") else {}
        metadata = _metadata({**config, **config.get("text_config", {})}, origin.title)
        headers = [Header(metadata, [_tensor(*it, kind) for it in text.items()]) for kind in quantizations]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise Refusal(f"{source} is no language model that can be converted ({error!r}). Find a GGUF of it.") from None
    return [replace(projector.model_of({"model": it, **vision}, source), estimated=True) for it in headers]


def _read(origin: Origin) -> tuple[dict[str, Any], dict[str, list[int]]]:
    config, tensors = {}, {}
    for file in origin.files:
        if file.name in ("config.json", POOLING_FILE):
            with file.open() as stream:
                config.update(json.loads(stream.read(MAX_HEADER_BYTES)))
        elif file.name.endswith(".safetensors"):
            with file.open() as stream:
                length = int.from_bytes(stream.read(8), "little")
                tensors.update(json.loads(stream.read(min(length, MAX_HEADER_BYTES))))
    tensors.pop("__metadata__", None)
    return config, {name: tensor["shape"] for name, tensor in tensors.items()}


def _metadata(config: dict[str, Any], title: str) -> dict[str, Any]:
    architecture = config["model_type"]
    numbers = {"context_length": 4096, "attention.causal": int("bert" not in architecture)}
    numbers |= {key: config[name] for key, names in _CONFIG_KEYS.items() for name in names if config.get(name)}
    for mode, number in _POOLING_MODES.items():
        if config.get(f"pooling_mode_{mode}") or config.get("pooling_mode") == mode:
            numbers["pooling_type"] = number
    return {
        "general.architecture": architecture,
        "general.name": title,
        WORDS: SkippedArray(int(config["vocab_size"])),
        **{f"{architecture}.{key}": value for key, value in numbers.items()},
    }


def _projector(config: dict[str, Any], shapes: dict[str, list[int]]) -> Header:
    metadata = {f"clip.vision.{key}": config["vision_config"].get(name) for key, name in _VISION_KEYS.items()}
    metadata |= {"clip.has_vision_encoder": True, "clip.projector_type": config["model_type"]}
    return Header(metadata, [_tensor(name, shape, "F16") for name, shape in shapes.items() if _NOT_TEXT.search(name)])


def _tensor(name: str, shape: list[int], quantization: str) -> Tensor:
    layer, kind = _LAYER.search(name), quantization
    fits_large_blocks = len(shape) > 1 and shape[-1] % 256 == 0
    if len(shape) < 2:
        kind = "F32"
    elif not layer:
        kind = max(quantization, "Q6_K" if fits_large_blocks else "Q8_0", key=BITS_PER_WEIGHT.__getitem__)
    bits = BITS_PER_WEIGHT[kind]
    if not fits_large_blocks and ("_K" in kind or "_XS" in kind):
        bits = min(max(bits, 3.5) + 1.3, 8.5)  # llama.cpp falls back to a larger type with smaller blocks
    if layer:
        name = f"blk.{layer[1]}.{layer[2].replace('.experts.', '_exps.')}"
    elif _INPUT.search(name):
        name = "token_embd.weight"
    elif name.endswith("lm_head.weight"):
        name = "output.weight"
    return Tensor(name, tuple(shape), kind, int(math.prod(shape) * bits / 8), 0)
