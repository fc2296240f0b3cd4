"""Models of zeros for calibration. They cost what real ones cost to run, and as sparse files nothing to store."""

import io
import math
import struct
from dataclasses import dataclass

from llamaherd.models.gguf import read_header
from llamaherd.models.gguf_types import TENSOR_TYPES
from llamaherd.models.model import Model

_ALIGNMENT = 32
_F32 = 0
_TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *(f"t{n}" for n in range(253))]
_TOKEN_KINDS = [2, 3, 3, *[6] * 256, *[1] * 253]
_TYPE_NUMBERS = {name: number for number, (name, __, __) in TENSOR_TYPES.items()}


def weight_type(model: Model) -> str:
    """The tensor type that most of a model has: Q4_K for Q4_K_M."""
    matches = [name for name in _TYPE_NUMBERS if model.quantization.startswith(name)]
    return max(matches, key=len, default="Q4_K")


@dataclass(frozen=True)
class Synthetic:
    header: bytes
    size: int

    @property
    def model(self) -> Model:
        return Model.from_headers([read_header(io.BytesIO(self.header).read, self.size, "calibration")], "calibration")

    @classmethod
    def of(cls, kind: str, layers: int, width: int, inner: int) -> "Synthetic":
        number = _TYPE_NUMBERS[kind]
        per_layer = {
            **dict.fromkeys(("attn_norm", "ffn_norm"), (width,)),
            **dict.fromkeys(("attn_q", "attn_k", "attn_v", "attn_output"), (width, width)),
            **dict.fromkeys(("ffn_gate", "ffn_up"), (width, inner)),
            "ffn_down": (inner, width),
        }
        shapes = {
            **dict.fromkeys(("token_embd", "output"), (width, len(_TOKENS))),
            "output_norm": (width,),
            **{f"blk.{layer}.{name}": shape for layer in range(layers) for name, shape in per_layer.items()},
        }
        metadata = _metadata(layers, width, inner)
        header, offset = b"GGUF" + struct.pack("<IQQ", 3, len(shapes), len(metadata)) + b"".join(metadata), 0
        for name, shape in shapes.items():
            type_number = number if len(shape) > 1 else _F32
            header += _text(f"{name}.weight") + struct.pack(
                f"<I{len(shape)}QIQ", len(shape), *shape, type_number, offset
            )
            __, block_values, block_bytes = TENSOR_TYPES[type_number]
            offset = _aligned(offset + math.prod(shape) // block_values * block_bytes)
        return cls(header, _aligned(len(header)) + offset)


def _metadata(layers: int, width: int, inner: int) -> list[bytes]:
    numbers = {
        "block_count": layers,
        "context_length": 256,
        "embedding_length": width,
        "feed_forward_length": inner,
        "attention.head_count": width // 64,
    }
    count = len(_TOKENS)
    # After each key comes its value's type: 4 uint32, 5 int32, 6 float32, 8 string, 9 array.
    values = {
        "general.architecture": struct.pack("<I", 8) + _text("llama"),
        **{f"llama.{key}": struct.pack("<II", 4, value) for key, value in numbers.items()},
        "llama.attention.layer_norm_rms_epsilon": struct.pack("<If", 6, 1e-5),
        "tokenizer.ggml.model": struct.pack("<I", 8) + _text("llama"),
        "tokenizer.ggml.tokens": struct.pack("<IIQ", 9, 8, count) + b"".join(map(_text, _TOKENS)),
        "tokenizer.ggml.token_type": struct.pack(f"<IIQ{count}i", 9, 5, count, *_TOKEN_KINDS),
    }
    return [_text(key) + value for key, value in values.items()]


def _text(text: str) -> bytes:
    return struct.pack("<Q", len(text)) + text.encode()


def _aligned(offset: int) -> int:
    return offset + -offset % _ALIGNMENT
