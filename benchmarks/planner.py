"""The planner without a cluster: how long it takes, and how far its estimates are from published measurements.

    PYTHONPATH=tests python benchmarks/planner.py [PUBLISHED.csv]

The CSV has the columns hardware, nodes, gpus_total, engine, backend, mem_bw_gbs, model, quant, arch, size_gib, tg_tps.
"""

import csv
import math
import random
import sys
import time
from collections.abc import Callable
from functools import cache
from statistics import mean, median
from typing import Any, NamedTuple
from unittest.mock import patch

import yaml
from support.shapes import DENSE_8B, DENSE_405B, shaped

from llamaherd.models.model import Model
from llamaherd.planning import estimates, hardware_file
from llamaherd.planning.options import Options
from llamaherd.planning.plan import Request
from llamaherd.planning.report import predict

# Layers, width, feed-forward size, heads, KV heads, vocabulary, and whether the embeddings are tied.
SHAPES = {
    "TinyLlama": (22, 2048, 5632, 32, 4, 32000, False),
    "Gemma 3 1B": (26, 1152, 6912, 4, 1, 262144, True),
    "3B": (28, 3072, 8192, 24, 8, 128256, True),
    "7B": (32, 4096, 11008, 32, 32, 32000, False),
    "8B": (32, 4096, 14336, 32, 8, 128256, False),
    "14B": (48, 5120, 13824, 40, 8, 152064, False),
    "Llama 2 70B": (80, 8192, 28672, 64, 8, 32000, False),
    "70B": (80, 8192, 28672, 64, 8, 128256, False),
    "405B": (126, 16384, 53248, 128, 8, 128256, False),
}
SHARED_MEMORY = ("Jetson", "Orin", "Ultra", "Strix", "Framework")
GRID = [(share / 20, microseconds * 1e-6) for share in range(4, 20) for microseconds in (20, 30, 40, 60, 100, 200)]


class Row(NamedTuple):
    machine: str
    kind: str  # a key of estimates.DECODING
    nodes: int
    gpus_each: int
    gb_per_s: float
    model: str
    bits: float
    measured: float


def model_named(name: str, bits: float) -> Model:
    *sizes, tied = next(shape for key, shape in SHAPES.items() if key in name)
    return shaped(*sizes, bits=bits, tied=tied)


def read_row(row: dict[str, str]) -> Row:
    name, nodes = row["hardware"], int(row["nodes"])
    kind = "system" if row["backend"] == "CPU" or any(it in name for it in SHARED_MEMORY) else "card"
    parameters = model_named(row["model"], 8).parameters
    usual_bits = 4.85 if "K_M" in row["quant"] else 4.5
    bits = float(row["size_gib"]) * 2**33 / parameters if row["size_gib"] else usual_bits
    # One chip is one machine, whatever it is plugged into; its bandwidth tells which chip it is.
    machine = f"{kind} {row['mem_bw_gbs']} GB/s"
    gpus_each = int(row["gpus_total"]) // nodes
    return Row(machine, kind, nodes, gpus_each, float(row["mem_bw_gbs"]), row["model"], bits, float(row["tg_tps"]))


def plan(model: Model, nodes: list[dict[str, Any]], **settings: Any) -> dict[str, Any]:
    hardware = hardware_file.parse(yaml.safe_dump({"nodes": nodes}).encode(), "hardware")
    return predict(Request("model", model, 4096, **settings), hardware)


@cache
def error(row: Row, constants: tuple[float, float]) -> float:
    """Of the arrangement that was measured: a layer split over all its devices."""
    gpu = {"backend": "cuda", "memory_gib": 512, "memory_gb_per_s": row.gb_per_s, "shared_memory": row.kind == "system"}
    node = {"memory_gib": 512, "memory_gb_per_s": row.gb_per_s, "gpus": [gpu] * row.gpus_each}
    names = [f"CUDA{index}" for index in range(row.gpus_each)] or ["CPU"]
    options = Options(
        head="0", devices=tuple(f"{n}/{it}" for n in range(row.nodes) for it in names), forbid=("tensor",)
    )
    with patch.dict(estimates.DECODING, {row.kind: constants}):
        result = plan(
            model_named(row.model, row.bits), [{"name": n, **node} for n in range(row.nodes)], options=options
        )
    return result["groups"][0]["predicted"]["decode_tps"] / row.measured - 1


def fit(rows: list[Row]) -> tuple[float, float]:
    return min(GRID, key=lambda constants: mean(abs(math.log1p(error(row, constants))) for row in rows))


def compare(path: str) -> None:
    with open(path, newline="") as file:
        usable = (it for it in csv.DictReader(file) if it["arch"] == "dense" and it["mem_bw_gbs"])
        rows = [read_row(it) for it in usable if "llama.cpp" in it["engine"]]
    held_out = [
        error(row, fit([it for it in rows if it.kind == row.kind and it.machine != row.machine])) for row in rows
    ]
    shipped = [error(row, estimates.DECODING[row.kind]) for row in rows]
    for row, one, other in zip(rows, held_out, shipped, strict=True):
        print(
            f"{row.machine:22} {row.model:26} {row.measured:7.2f} tokens/s  held out {one:+5.0%}  shipped {other:+5.0%}"
        )
    print("Fitted to all rows:", {kind: fit([it for it in rows if it.kind == kind]) for kind in estimates.DECODING})
    print(f"{len(rows)} rows, {len({row.machine for row in rows})} machines")
    for label, errors in (("with the machine left out of the fit", held_out), ("as shipped", shipped)):
        print(f"Median error {label}: {median(map(abs, errors)):.1%}")


def timed(label: str, work: Callable[[], object]) -> None:
    start = time.process_time()
    work()
    print(f"{label}: {time.process_time() - start:.2f} CPU-seconds")


def main() -> None:
    draw = random.Random(1)
    alike = [{"name": f"n{n}", "memory_gib": 32, "memory_gb_per_s": 60} for n in range(64)]
    unlike = [
        {
            "name": f"n{n}",
            "memory_gib": draw.randint(4, 64),
            "memory_gb_per_s": draw.randint(10, 200),
            "gpus": [{"backend": "cuda", "memory_gib": draw.randint(4, 24), "memory_gb_per_s": draw.randint(200, 999)}]
            * draw.randint(0, 2),
        }
        for n in range(64)
    ]
    for label, nodes in (("64 like nodes", alike), ("64 unlike nodes", unlike)):
        for name, model, users in (("405B", DENSE_405B, 1), ("405B", DENSE_405B, 8), ("8B", DENSE_8B, 64)):
            timed(f"{name}, {label}, users: {users}", lambda: plan(model, nodes, users=users))  # noqa: B023
    if sys.argv[1:]:
        compare(sys.argv[1])


if __name__ == "__main__":
    main()
