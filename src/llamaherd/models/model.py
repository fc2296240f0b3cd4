"""What planning needs to know about a model, taken from its GGUF header alone."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from llamaherd.errors import Refusal

from .gguf import WORDS, Header, SkippedArray, Tensor
from .gguf_types import MIXTURES, POOLINGS

Kind = Literal["chat", "vision", "embedding"]

MAX_LAYERS = 1024
_LAYER_TENSOR = re.compile(r"blk\.([0-9]{1,4})\.(.+)")
_INPUT_TENSORS = ("token_embd.", "position_embd.", "token_types.", "per_layer_token_embd.")
_RECURRENT_TENSORS = ("ssm_", "time_mix_", "shortconv.")


@dataclass(frozen=True)
class Model:
    architecture: str
    name: str
    quantization: str
    parameters: int
    vocabulary: int
    layer_bytes: tuple[int, ...]
    expert_bytes: tuple[int, ...]  # the part of each layer that is routed experts
    input_bytes: int
    output_bytes: int  # includes a second copy of the input embeddings where the two are tied
    hyperparameters: dict[str, int | list[int]]  # the header's whole numbers, named without the architecture
    recurrent_layers: tuple[int, ...] = ()
    tied: bool = False  # the input embeddings are the output weights too
    embedding_type: str = ""  # the tensor type of the input embeddings
    tensors_per_layer: int = 9  # at most
    estimated: bool = False  # worked out from a repository that is still to be converted

    def number(self, key: str, default: int = 0, layer: int | None = None) -> int:
        """A hyperparameter. Of one that varies by layer: its value in `layer`, or else its largest."""
        value = self.hyperparameters.get(key, default)
        if isinstance(value, int):
            return value
        return value[layer] if layer is not None and layer < len(value) else max(value)

    @property
    def layers(self) -> int:
        return len(self.layer_bytes)

    @property
    def size(self) -> int:
        """The bytes of its weights in the file."""
        return sum(self.layer_bytes) + self.input_bytes * (not self.tied) + self.output_bytes

    @property
    def training_context(self) -> int:
        return self.number("context_length")

    @property
    def embedding_length(self) -> int:
        return self.number("embedding_length")

    @property
    def heads(self) -> int:
        return self.number("attention.head_count")

    @property
    def kv_heads(self) -> int:
        return self.number("attention.head_count_kv", self.heads)

    @property
    def experts(self) -> int:
        return self.number("expert_count")

    @property
    def experts_used(self) -> int:
        return self.number("expert_used_count")

    @property
    def is_encoder(self) -> bool:
        """It reads its whole input at once, and keeps no cache."""
        return not self.number("attention.causal", 1) or self.architecture.startswith("gemma-embedding")

    @property
    def pooling(self) -> str | None:
        """How the vectors of an input's tokens become one."""
        return POOLINGS.get(self.number("pooling_type"))

    @property
    def kind(self) -> Kind:
        if self.is_encoder or self.pooling:
            return "embedding"
        return "vision" if self.number("projector.weight_bytes") else "chat"

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> "Model":
        fields: dict[str, Any] = {key: tuple(item) if isinstance(item, list) else item for key, item in record.items()}
        return cls(**fields)

    @classmethod
    def from_headers(cls, headers: Sequence[Header], label: str) -> "Model":
        """Describe the model in one file, or in all parts of a split one. `label` names it in a refusal."""
        metadata = headers[0].metadata
        tensors = [tensor for header in headers for tensor in header.tensors]
        _check_is_whole_model(headers, tensors, label)
        architecture = one_line(metadata["general.architecture"])
        numbers = whole_numbers(metadata, f"{architecture}.")
        for key in ("block_count", "embedding_length", "context_length"):
            if not isinstance(numbers.get(key), int) or not numbers[key]:
                raise Refusal(f"{label} is no language model: it has no {architecture}.{key}. Choose another file.")
        layers = _tensors_by_layer(tensors, metadata[f"{architecture}.block_count"], label)
        # Some models skip layers, and the ones that predict further tokens may be left out, but never the last one.
        last = max(len(layers) - 1 - max(_listed(numbers.get("nextn_predict_layers", 0))), 0)
        if not layers[last]:
            raise Refusal(
                f"{label} has no weights for layer {last}, so llama.cpp cannot serve it. Choose another file."
            )
        shared = {tensor.name: tensor.size for tensor in tensors if not _LAYER_TENSOR.match(tensor.name)}
        input_bytes = sum(size for name, size in shared.items() if name.startswith(_INPUT_TENSORS))
        has_own_output = "output.weight" in shared or not numbers.get("attention.causal", 1)
        tied_bytes = 0 if has_own_output else shared.get("token_embd.weight", 0)
        return cls(
            architecture=architecture,
            name=one_line(metadata.get("general.name", architecture)),
            quantization=_quantization(metadata, tensors),
            parameters=sum(math.prod(tensor.shape) for tensor in tensors),
            vocabulary=metadata[WORDS].length,
            layer_bytes=tuple(sum(layer.values()) for layer in layers),
            expert_bytes=tuple(sum(size for name, size in layer.items() if "_exps" in name) for layer in layers),
            input_bytes=input_bytes,
            output_bytes=sum(shared.values()) - input_bytes + tied_bytes,
            hyperparameters=numbers,
            tied=bool(tied_bytes),
            embedding_type=next((tensor.type for tensor in tensors if tensor.name == "token_embd.weight"), ""),
            tensors_per_layer=max(len({re.sub(r"\.[0-9]+", "", name) for name in layer}) for layer in layers),
            recurrent_layers=tuple(
                index
                for index, layer in enumerate(layers)
                if any(name.startswith(_RECURRENT_TENSORS) for name in layer)
            ),
        )


def _check_is_whole_model(headers: Sequence[Header], tensors: list[Tensor], label: str) -> None:
    metadata = headers[0].metadata
    kind, parts = metadata.get("general.type"), metadata.get("split.count") or 1
    if kind == "mmproj" or metadata.get("general.architecture") == "clip":
        problem = "is a multimodal projector (mmproj), not a model. Name the model's own GGUF, and this as `projector`"
    elif kind == "adapter":
        problem = "is a LoRA adapter, not a model. Name the base model, or a GGUF with the adapter merged in"
    elif kind == "imatrix":
        problem = "is an importance matrix, not a model. Name one of the quantized files"
    elif parts != len(headers):
        problem = "is one part of a split model. Keep all parts together, named like model-00001-of-00003.gguf"
    elif metadata.get("split.tensors.count", len(tensors)) != len(tensors) or any(
        header.metadata.get("split.no", 0) != index for index, header in enumerate(headers)
    ):
        problem = "has parts that do not belong together. Download all of them again"
    elif not tensors:
        problem = "holds no weights, only a vocabulary or metadata. Name the model's own GGUF"
    elif "general.architecture" not in metadata or not isinstance(metadata.get(WORDS), SkippedArray):
        problem = "has no architecture or no vocabulary, so it is no language model. Choose another file"
    else:
        return
    raise Refusal(f"{label} {problem}.")


def _tensors_by_layer(tensors: list[Tensor], count: int, label: str) -> list[dict[str, int]]:
    if count > MAX_LAYERS:
        raise Refusal(f"{label} has {count} layers, and the limit is {MAX_LAYERS}. Choose another file.")
    layers: list[dict[str, int]] = [{} for __ in range(count)]
    for tensor in tensors:
        if (match := _LAYER_TENSOR.match(tensor.name)) and int(match[1]) < count:
            layers[int(match[1])][match[2]] = tensor.size
    return layers


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def whole_numbers(metadata: dict[str, Any], prefix: str) -> dict[str, int | list[int]]:
    numbers: dict[str, int | list[int]] = {}
    for key, value in metadata.items():
        items = _listed(value)
        if key.startswith(prefix) and items and all(isinstance(item, int) and item >= 0 for item in items):
            numbers[key.removeprefix(prefix)] = list(map(int, items)) if isinstance(value, list) else int(value)
    return numbers


def _quantization(metadata: dict[str, Any], tensors: list[Tensor]) -> str:
    file_type = metadata.get("general.file_type")
    if isinstance(file_type, int) and file_type in MIXTURES:
        return MIXTURES[file_type]
    sizes: Counter[str] = Counter()
    for tensor in tensors:
        if _LAYER_TENSOR.match(tensor.name):
            sizes[tensor.type] += tensor.size
    return sizes.most_common(1)[0][0]


def one_line(value: Any) -> str:
    """Metadata ends up in terminals, so it loses its control characters here."""
    return "".join(character for character in str(value)[:200] if character.isprintable())
