"""Has one device of an installed llama.cpp compute what a head does, and compares that with plain Python's results.

It calls ggml directly, so it needs no model file, no server and no port, and works on a node that is only a worker.

    python3 device_check.py FOLDER BACKEND          prints the back end's devices
    python3 device_check.py FOLDER BACKEND DEVICE   prints each step as it begins, then all steps' errors and buffers
"""

from __future__ import annotations

import ctypes
import json
import math
import random
import struct
import sys
from array import array
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from functools import partial
from operator import mul
from typing import Any, Callable, Iterator, List, Sequence

# ggml's numbers for the tensor types that most models are made of.
WEIGHT_TYPES = {
    "F32": 0,
    "F16": 1,
    "BF16": 30,
    "Q4_0": 2,
    "Q4_1": 3,
    "Q5_0": 6,
    "Q5_1": 7,
    "Q8_0": 8,
    "Q2_K": 10,
    "Q3_K": 11,
    "Q4_K": 12,
    "Q5_K": 13,
    "Q6_K": 14,
    "IQ4_NL": 20,
    "IQ4_XS": 23,
    "MXFP4": 39,
}
F32, F16, I32 = 0, 1, 26
# Back ends have other kernels for one token than for a batch, and again others for a batch's last few.
BATCHES = {"a batch": 67, "one token": 1}
# The K-quants need rows of 256 weights, and AMX tiles 32 rows.
WIDTH, ROWS, EXPERTS = 256, 32, 2
HEAD_SIZE, HEADS, CACHE_CELLS = 64, 2, 512
THREADS = 2
WEIGHTS_USAGE = 1
DEVICE_TYPES = {0: "cpu", 1: "discrete", 2: "integrated", 3: "accelerator"}

Rows = List[Sequence[float]]


class InitParams(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


class DeviceProps(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("description", c_char_p),
        ("memory_free", c_size_t),
        ("memory_total", c_size_t),
        ("type", c_int),
        ("device_id", c_char_p),
        ("rest", ctypes.c_byte * 256),
    )


class TypeTraits(ctypes.Structure):
    _fields_ = (("first", c_int64 * 5), ("to_float", CFUNCTYPE(None, c_void_p, c_void_p, c_int64)))


class TensorStart(ctypes.Structure):
    _fields_ = (("type", c_int), ("buffer", c_void_p))


class Ggml:
    """`ggml.add(...)` calls ggml_add. Whole numbers pass as 64 bits, and most results come back as pointers."""

    _RESULTS = (("backend_graph_compute", c_int), ("backend_dev_supports_op", c_bool), ("backend_buft_name", c_char_p))

    def __init__(self, folder: str) -> None:
        self._library = ctypes.CDLL(f"{folder}/libggml.so")

    def __getattr__(self, name: str) -> Any:
        function = getattr(self._library, f"ggml_{name}")
        function.restype = dict(self._RESULTS).get(name, c_int64)
        return lambda *values: function(*(_to_c(value) for value in values))


def _to_c(value: Any) -> Any:
    if isinstance(value, float):
        return c_float(value)
    if isinstance(value, array):
        return c_void_p(value.buffer_info()[0])
    return c_int64(value) if isinstance(value, int) else value


class Device:
    def __init__(self, ggml: Ggml, handle: int) -> None:
        self.ggml, self.handle = ggml, handle
        address = partial(ggml.backend_reg_get_proc_address, ggml.backend_dev_backend_reg(handle))
        self._set_threads = address(b"ggml_backend_set_n_threads")
        # As in a head, a weight goes to the first of these that takes it. The extra ones repack it.
        self.buffer_types: list[int] = []
        if list_extras := address(b"ggml_backend_dev_get_extra_bufts"):
            extras = CFUNCTYPE(POINTER(c_void_p), c_void_p)(list_extras)(handle)
            while extras and extras[len(self.buffer_types)]:
                self.buffer_types.append(extras[len(self.buffer_types)])
        self.buffer_types.append(ggml.backend_dev_buffer_type(handle))

    def open(self) -> int:
        backend: int = self.ggml.backend_dev_init(self.handle, None)
        if not backend:
            sys.exit("the device could not be opened")
        if self._set_threads:
            CFUNCTYPE(None, c_void_p, c_int)(self._set_threads)(backend, THREADS)
        return backend


class Graph:
    """One step on a device. `graph.add(...)` adds that operation."""

    def __init__(self, device: Device) -> None:
        self.device, self.ggml = device, device.ggml
        self.context, self.weights_context = (self.ggml.init(InitParams(2**19, None, True)) for __ in range(2))
        self.contents: list[tuple[int, array[Any]]] = []
        self.weight, self.buffer_name = 0, ""

    def __getattr__(self, operation: str) -> Any:
        return partial(getattr(self.ggml, operation), self.context)

    def tensor(self, kind: int, content: array[Any], *shape: int, is_weight: bool = False) -> int:
        context = self.weights_context if is_weight else self.context
        tensor: int = self.ggml.new_tensor(context, kind, len(shape), array("q", shape))
        self.contents.append((tensor, content))
        self.weight = tensor if is_weight else self.weight
        return tensor

    def compute(self, result: int) -> array[float] | None:
        """None if the device declines the step, which llama.cpp then gives to the CPU."""
        ggml, graph = self.ggml, self.new_graph()
        kind = next((it for it in self.device.buffer_types if self._takes(it, result)), None)
        if not kind:
            return None
        buffers = [ggml.backend_alloc_ctx_tensors_from_buft(self.weights_context, kind)] if self.weight else []
        ggml.build_forward_expand(graph, result)
        # Anew for each step, since Mesa 22 follows what an earlier one has left in Vulkan's descriptors.
        backend = self.device.open()
        buffers.append(self.backend_alloc_ctx_tensors(backend))
        if not all(buffers):
            sys.exit("the device is out of memory")
        if self.weight:
            ggml.backend_buffer_set_usage(buffers[0], WEIGHTS_USAGE)
            self.buffer_name = ggml.backend_buft_name(kind).decode()
        for tensor, content in self.contents:
            ggml.backend_tensor_set(tensor, content, 0, ggml.nbytes(tensor))
        if ggml.backend_graph_compute(backend, graph):
            sys.exit("the computation failed")
        values = array("f", bytes(ggml.nbytes(result)))
        ggml.backend_tensor_get(result, values, 0, ggml.nbytes(result))
        ggml.backend_free(backend)
        for buffer in buffers:
            ggml.backend_buffer_free(buffer)
        return values

    def _takes(self, buffer_type: int, result: int) -> bool:
        """A back end is asked about a weight by giving that an empty buffer of the type."""
        weight = TensorStart.from_address(self.weight) if self.weight else TensorStart()
        weight.buffer = empty = self.ggml.backend_buft_alloc_buffer(buffer_type, 0)
        takes: bool = self.ggml.backend_dev_supports_op(self.device.handle, result)
        self.ggml.backend_buffer_free(empty)
        weight.buffer = None
        return takes


def noise(seed: int, count: int, width: int) -> Rows:
    draw = random.Random(seed).uniform
    return [[draw(-1, 1) for __ in range(width)] for __ in range(count)]


def floats(rows: Rows) -> array[float]:
    return array("f", (value for row in rows for value in row))


def halves(rows: Rows) -> array[int]:
    values = floats(rows)
    return array("B", struct.pack(f"{len(values)}e", *values))


def dot(left: Sequence[float], right: Sequence[float]) -> float:
    return float(sum(map(mul, left, right)))


class Weights:
    """Each expert's matrix in one tensor type. Packing and unpacking are ggml's plain C, and no back end's code."""

    def __init__(self, ggml: Ggml, kind: int, values: array[float]) -> None:
        self.kind, self.packed, exact = kind, array("f", values), array("f", values)
        ggml.quantize_chunk(kind, values, self.packed, 0, ROWS * EXPERTS, WIDTH, None)
        if kind != F32:
            unpack = TypeTraits.from_address(ggml.get_type_traits(kind)).to_float
            unpack(_to_c(self.packed), _to_c(exact), len(exact))
        self._rows = [exact[start : start + WIDTH].tolist() for start in range(0, len(exact), WIDTH)]

    def times(self, token: Sequence[float], expert: int) -> list[float]:
        return [dot(row, token) for row in self._rows[expert * ROWS : (expert + 1) * ROWS]]


def dense(weights: Weights, graph: Graph, tokens: Rows) -> tuple[int, Rows]:
    matrix = graph.tensor(weights.kind, weights.packed, WIDTH, ROWS, is_weight=True)
    result = graph.mul_mat(matrix, graph.tensor(F32, floats(tokens), WIDTH, len(tokens)))
    return result, [weights.times(token, 0) for token in tokens]


def experts(weights: Weights, graph: Graph, tokens: Rows) -> tuple[int, Rows]:
    chosen = array("i", ((index + 1) % EXPERTS for index in range(len(tokens))))
    matrices = graph.tensor(weights.kind, weights.packed, WIDTH, ROWS, EXPERTS, is_weight=True)
    inputs = graph.tensor(F32, floats(tokens), WIDTH, 1, len(tokens))
    result = graph.mul_mat_id(matrices, inputs, graph.tensor(I32, chosen, 1, len(tokens)))
    return result, [weights.times(token, expert) for token, expert in zip(tokens, chosen)]


def gate(graph: Graph, tokens: Rows) -> tuple[int, Rows]:
    def gated(token: Sequence[float]) -> list[float]:
        size = math.sqrt(dot(token, token) / WIDTH)
        return [value + value * (value / size) / (1 + math.exp(-value / size)) for value in token]

    inputs = graph.tensor(F32, floats(tokens), WIDTH, len(tokens))
    return graph.add(inputs, graph.mul(graph.silu(graph.rms_norm(inputs, 1e-6)), inputs)), list(map(gated, tokens))


def attention(graph: Graph, tokens: Rows) -> tuple[int, Rows]:
    """Rotated queries against a 16-bit cache, in which each token sees one cell more than the one before."""
    count, keys, values = len(tokens), noise(2, CACHE_CELLS, HEAD_SIZE), noise(3, CACHE_CELLS, HEAD_SIZE)
    positions = array("i", range(100, 100 + count))
    queries: Rows = [token[head * HEAD_SIZE : (head + 1) * HEAD_SIZE] for token in tokens for head in range(HEADS)]
    mask: Rows = [[0 if cell <= position else -math.inf for cell in range(CACHE_CELLS)] for position in positions]
    columns = list(zip(*values))

    def attend(query: Sequence[float], position: int) -> list[float]:
        rotated = []
        for index in range(0, HEAD_SIZE, 2):
            angle = position / 10000 ** (index / HEAD_SIZE)
            pair = complex(*query[index : index + 2]) * complex(math.cos(angle), math.sin(angle))
            rotated += [pair.real, pair.imag]
        shares = [math.exp(dot(rotated, key)) for key in keys[: position + 1]]
        total = sum(shares)
        return [dot(shares, column) / total for column in columns]

    q = graph.tensor(F32, floats(queries), HEAD_SIZE, HEADS, count)
    q = graph.permute(graph.rope(q, graph.tensor(I32, positions, count), HEAD_SIZE, 0), 0, 2, 1, 3)
    k, v = (graph.tensor(F16, halves(rows), HEAD_SIZE, CACHE_CELLS) for rows in (keys, values))
    result = graph.flash_attn_ext(q, k, v, graph.tensor(F16, halves(mask), CACHE_CELLS, count), 1.0, 0.0, 0.0)
    return result, [attend(query, positions[index // HEADS]) for index, query in enumerate(queries)]


def steps(ggml: Ggml) -> Iterator[tuple[str, Callable[[Graph, Rows], tuple[int, Rows]]]]:
    yield "normalising and gating", gate
    yield "attention", attention
    values = floats(noise(1, ROWS * EXPERTS, WIDTH))
    for name, kind in WEIGHT_TYPES.items():
        weights = Weights(ggml, kind, values)
        yield f"{name} weights", partial(dense, weights)
        yield f"{name} experts", partial(experts, weights)


def compare(device: Device) -> dict[str, Any]:
    """For each step, the error relative to the size of the right result, and where its weights were."""
    results, tokens = {}, noise(0, max(BATCHES.values()), WIDTH)
    for step, build in steps(device.ggml):
        for batch, count in BATCHES.items():
            print(name := f"{step} for {batch}", flush=True)
            graph = Graph(device)
            result, rows = build(graph, tokens[:count])
            if (got := graph.compute(result)) is not None:
                expected = floats(rows)
                results[name] = {"error": math.dist(got, expected) / math.hypot(*expected), "buffer": graph.buffer_name}
    return results


def describe(ggml: Ggml, device: int) -> dict[str, Any]:
    props = DeviceProps()
    ggml.backend_dev_get_props(device, ctypes.byref(props))
    return {
        "name": props.name.decode(),
        "description": props.description.decode(errors="replace"),
        "memory": props.memory_total,
        "type": DEVICE_TYPES.get(props.type),
        "pci": (props.device_id or b"").decode(),
    }


def main(folder: str, backend: str, name: str | None = None) -> Any:
    path = f"{folder}/libggml-{backend}.so"
    try:
        ggml = Ggml(folder)
        ctypes.CDLL(path)  # llama.cpp itself skips a library that will not load, without a word
    except OSError as error:
        sys.exit(str(error))
    registry = ggml.backend_load(path.encode())
    if not registry:
        sys.exit("it found no usable driver")
    devices = [ggml.backend_reg_dev_get(registry, index) for index in range(ggml.backend_reg_dev_count(registry))]
    if name is None:
        return [describe(ggml, device) for device in devices]
    return compare(Device(ggml, ggml.backend_dev_by_name(name.encode()) or sys.exit(f"it no longer lists {name}")))


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
