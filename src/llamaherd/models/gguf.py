"""Read a GGUF header from the start of a stream, and say what a file is when it is no complete GGUF."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from llamaherd.errors import Refusal

from .gguf_types import TENSOR_TYPES

MAX_HEADER_BYTES = 128 * 2**20
MAX_KEYS = 4096
MAX_TENSORS = 65536
MAX_ARRAY_LENGTH = 2**21
MAX_ARRAY_ITEMS = 2**23  # in all arrays together
WORDS = "tokenizer.ggml.tokens"
_KEPT_ARRAY_LENGTH = 1024  # enough for one value per layer
_MAX_NAME_BYTES = 65535
_READ_AHEAD = 2**20

_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9

_OTHER_FORMATS = (
    (rb"version https://git-lfs", "a Git LFS pointer. Run `git lfs pull`, or name the hub repository as the source"),
    (rb'.{4}\0{4}\{\s*"', "a safetensors file. Name its hub repository as the source, and it is converted"),
    (rb"(\xef\xbb\xbf)?\s*<", "a web page. Use the address of the file itself, or name the hub repository"),
    (rb"(\xef\xbb\xbf)?\s*[{\[]", "JSON text, perhaps a server's error message. Download the .gguf file itself"),
    (rb"lmgg|fmgg|tjgg|algg", "in the GGML format that llama.cpp dropped in 2023. Get a GGUF of the same model"),
    (rb"PK\x03\x04|\x80[\x02-\x05]", "a zip archive or a PyTorch checkpoint. Unpack it, or get a GGUF of the model"),
    (rb"\x1f\x8b|\xfd7zXZ|\x28\xb5\x2f\xfd|BZh", "compressed. Unpack it first"),
    (rb"GGUF\0\0\0[\x01-\x03]", "a big-endian GGUF. Get the ordinary, little-endian one"),
    (rb"GGUF\x01\0\0\0", "a GGUF of version 1, which llama.cpp no longer reads. Get a newer file"),
    (rb"\0{16}", "full of zeros, as an unfinished download is. Download it again"),
    (rb"\Z", "empty. Download it again"),
)


class Tensor(NamedTuple):
    name: str
    shape: tuple[int, ...]
    type: str
    size: int
    offset: int


class SkippedArray(NamedTuple):
    """Stands for a vocabulary or another array of which only the length matters."""

    length: int


@dataclass(frozen=True)
class Header:
    metadata: dict[str, Any]
    tensors: list[Tensor]
    words: Sequence[bytes] = ()  # the vocabulary, if it was asked for


def read_header(read: Callable[[int], bytes], size: int, label: str, with_words: bool = False) -> Header:
    """Parse the file of `size` bytes that `read` yields from its start. `label` names it in a refusal.

    Reading goes forwards only and stops within a mebibyte of the header's end, so a pipe or a download will do.
    """
    parser = _Parser(read, size, label)
    parser.check_format()
    tensor_count, key_count = parser.count("tensors", MAX_TENSORS), parser.count("keys", MAX_KEYS)
    metadata: dict[str, Any] = {}
    words: list[bytes] = []
    for __ in range(key_count):
        key = parser.text(_MAX_NAME_BYTES)
        metadata[key] = parser.value(parser.number("I"), words if with_words and key == WORDS else None)
    tensors = [parser.tensor() for __ in range(tensor_count)]
    if len(metadata) < key_count or len({tensor.name for tensor in tensors}) < tensor_count:
        raise parser.damaged("a key or a tensor appears twice")
    parser.check_data(tensors, metadata.get("general.alignment", 32))
    return Header(metadata, tensors, words)


class _Parser:
    def __init__(self, read: Callable[[int], bytes], size: int, label: str) -> None:
        self.read, self.size, self.label = read, size, label
        self.buffer = bytearray()
        self.position = 0
        self.array_items = 0

    def damaged(self, detail: str) -> Refusal:
        return Refusal(f"{self.label} is a damaged GGUF: {detail}. Download it again.")

    def truncated(self, needed: int) -> Refusal:
        return Refusal(f"{self.label} is cut short: it has {self.size} bytes of at least {needed}. Download it again.")

    def fill(self, end: int) -> None:
        if end > MAX_HEADER_BYTES:
            raise self.damaged(f"its header is over the limit of {MAX_HEADER_BYTES // 2**20} MiB")
        while len(self.buffer) < end:
            chunk = self.read(_READ_AHEAD) if end <= self.size else b""
            if not chunk:
                raise self.truncated(end)
            self.buffer += chunk

    def advance(self, length: int) -> int:
        start, self.position = self.position, self.position + length
        self.fill(self.position)
        return start

    def number(self, code: str) -> Any:
        return struct.unpack_from(f"<{code}", self.buffer, self.advance(struct.calcsize(f"<{code}")))[0]

    def count(self, what: str, limit: int) -> int:
        count: int = self.number("Q")
        if count > limit:
            raise self.damaged(f"it claims {count} {what}, and the limit is {limit}")
        return count

    def text(self, limit: int = MAX_HEADER_BYTES) -> str:
        start = self.advance(self.count("bytes of text", limit))
        return self.buffer[start : self.position].decode(errors="replace")

    def check_format(self) -> None:
        self.fill(min(self.size, 64))
        for pattern, description in _OTHER_FORMATS:
            if re.match(pattern, self.buffer, re.DOTALL):
                raise Refusal(f"{self.label} is {description}.")
        if not self.buffer.startswith(b"GGUF"):
            raise Refusal(f"{self.label} is not a GGUF: it starts with {bytes(self.buffer[:8])!r}. Name a .gguf file.")
        self.advance(4)
        version = self.number("I")
        if version not in (2, 3):
            raise Refusal(f"{self.label} is a GGUF of version {version}; only 2 and 3 can be read. Get another file.")

    def value(self, kind: int, texts: list[bytes] | None) -> Any:
        if kind in _NUMBERS:
            return self.number(_NUMBERS[kind])
        if kind == _STRING:
            return self.text()
        if kind == _ARRAY:
            return self.array(self.number("I"), self.count("items in an array", MAX_ARRAY_LENGTH), texts)
        raise self.damaged(f"a value has the unknown type {kind}")

    def array(self, kind: int, length: int, texts: list[bytes] | None) -> list[Any] | SkippedArray:
        self.array_items += length
        if self.array_items > MAX_ARRAY_ITEMS:
            raise self.damaged(f"its arrays are over the limit of {MAX_ARRAY_ITEMS} items")
        if kind == _STRING:
            self.pass_strings(length, texts)
            return SkippedArray(length)
        if kind not in _NUMBERS:
            raise self.damaged(f"an array has items of type {kind}")
        layout = struct.Struct(f"<{length}{_NUMBERS[kind]}")
        start = self.advance(layout.size)
        return list(layout.unpack_from(self.buffer, start)) if length <= _KEPT_ARRAY_LENGTH else SkippedArray(length)

    def pass_strings(self, count: int, texts: list[bytes] | None) -> None:
        """They are added to `texts`, if that is a list."""
        # Nearly all of a header's time is spent here, hence the local names.
        length_at, buffer, position, filled = struct.Struct("<Q").unpack_from, self.buffer, self.position, 0
        for __ in range(count):
            text_start = position + 8
            if text_start > filled:
                self.fill(text_start)
                filled = len(buffer)
            position = text_start + length_at(buffer, position)[0]
            if texts is not None:
                self.fill(position)
                texts.append(bytes(buffer[text_start:position]))
        self.advance(position - self.position)

    def tensor(self) -> Tensor:
        name, dimensions = self.text(_MAX_NAME_BYTES), self.number("I")
        if not 1 <= dimensions <= 4:
            raise self.damaged(f"tensor {name[:64]!r} has {dimensions} dimensions")
        shape = tuple(self.number("Q") for __ in range(dimensions))
        kind, offset = self.number("I"), self.number("Q")
        if kind not in TENSOR_TYPES:
            raise Refusal(
                f"{self.label} has tensors of type {kind}, which llama.cpp has dropped or only a fork of it reads. "
                "Choose a standard quantization such as Q4_K_M."
            )
        type_name, block_values, block_bytes = TENSOR_TYPES[kind]
        if shape[0] % block_values:
            raise self.damaged(f"the rows of tensor {name[:64]!r} are not whole {type_name} blocks")
        return Tensor(name, shape, type_name, math.prod(shape) // block_values * block_bytes, offset)

    def check_data(self, tensors: list[Tensor], alignment: Any) -> None:
        if not isinstance(alignment, int) or alignment < 1 or alignment & (alignment - 1):
            raise self.damaged("its alignment is no power of two")
        end = 0
        for tensor in tensors:
            if tensor.offset != end + -end % alignment:
                raise self.damaged(f"tensor {tensor.name[:64]!r} does not follow the one before it")
            end = tensor.offset + tensor.size
        needed = self.position + -self.position % alignment + end
        if tensors and needed > self.size:
            raise self.truncated(needed)
