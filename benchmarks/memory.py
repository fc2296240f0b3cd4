"""Predicted against measured memory of each llama.cpp process, on this machine's CPU and loopback.

    python benchmarks/memory.py ENGINE_FOLDER MODEL.gguf [--slots 1 8] [--context 1024] [--prompt-tokens 600]

The measure is a process's peak resident memory after loading and after every slot has answered a prompt,
and for workers after enough requests to fill their cache of graphs.
The exit status is 1 if a prediction is under that, or more than 15% over.
"""

import argparse
import json
import os
import platform
import re
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from urllib.request import Request, urlopen

from llamaherd.models.catalog import describe
from llamaherd.planning.memory import CHECKPOINTS, Footprint
from llamaherd.scheduler.commands import HUGE_PAGES
from llamaherd.units import MIB

MOST_OVER = 0.15
Arrangement = tuple[list[str], list[int]]  # the head's flags; the bytes predicted for the head and each worker


def layers(footprint: Footprint, start: int, stop: int) -> int:
    return sum(footprint.weights[start:stop]) + sum(footprint.cache[start:stop])


def one_node(footprint: Footprint) -> Arrangement:
    held = layers(footprint, 0, footprint.model.layers) + footprint.output + footprint.overhead("cpu", True, True)
    return [], [footprint.input + footprint.head_overhead + held - footprint.shared_on_head(platform.machine())]


def layer_split(footprint: Footprint) -> Arrangement:
    count = footprint.model.layers
    third = count // 3
    head = footprint.input + footprint.head_overhead + layers(footprint, 0, third)
    head += footprint.overhead("cpu", has_output=False, on_head=True)
    middle = layers(footprint, third, 2 * third) + sum(footprint.graphs[third : 2 * third])
    middle += footprint.overhead("cpu", has_output=False)
    last = layers(footprint, 2 * third, count) + sum(footprint.graphs[2 * third :])
    last += footprint.output + footprint.overhead("cpu", has_output=True)
    return ["-ngl", str(count + 1 - third), "-ts", f"{third},{count + 1 - 2 * third}"], [head, middle, last]


def tensor_split(footprint: Footprint, shares: tuple[float, ...] = (0.5, 0.5)) -> Arrangement:
    ranks = [footprint.tensor_rank(share, "cpu", len(shares)) + footprint.tensor_graphs for share in shares]
    flags = ["-ngl", "all", "-sm", "tensor", "-ts", ",".join(map(str, shares))]
    return flags, [footprint.input + footprint.head_overhead + footprint.tensor_head, *ranks]


ARRANGEMENTS: dict[str, Callable[[Footprint], Arrangement]] = {
    "one": one_node,
    "layer": layer_split,
    "tensor": tensor_split,
    "uneven": lambda footprint: tensor_split(footprint, (0.7, 0.3)),
}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def start(stack: ExitStack, argv: list[str], is_ready: Callable[[], object]) -> subprocess.Popen[bytes]:
    process = stack.enter_context(subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
    stack.callback(process.kill)
    while process.poll() is None:
        try:
            is_ready()
            return process
        except OSError:
            time.sleep(0.2)
    sys.exit(f"This ended early: {' '.join(argv)}")


def measure(options: argparse.Namespace, slots: int, flags: list[str], worker_count: int) -> list[int]:
    with ExitStack() as stack:
        ports, workers = [free_port() for __ in range(worker_count)], []
        for port in ports:
            argv = [f"{options.engine}/ggml-rpc-server", "-H", "127.0.0.1", "-p", str(port), "-t", "1"]
            workers.append(start(stack, argv, lambda port=port: socket.create_connection(("127.0.0.1", port)).close()))
        if ports:
            flags = ["--rpc", ",".join(f"127.0.0.1:{port}" for port in ports), *flags]
        url = f"http://127.0.0.1:{(port := free_port())}"
        settings = f"--port {port} -c {options.context * slots} -np {slots} -ub {options.ubatch} -t 1 -fa on -fit off"
        settings += f" --load-mode none --cache-ram 0 --ctx-checkpoints {CHECKPOINTS}"
        argv = [f"{options.engine}/llama", "serve", "-m", options.model, *settings.split(), *flags]
        head = start(stack, argv, lambda: urlopen(f"{url}/health").close())

        def ask(length: int, answer: int = 8) -> None:
            body = {
                "prompt": [300 + index % 200 for index in range(length)],
                "n_predict": answer,
                "cache_prompt": False,
            }
            urlopen(Request(f"{url}/completion", json.dumps(body).encode())).close()

        with ThreadPoolExecutor(slots) as pool:
            list(pool.map(ask, [options.prompt_tokens] + [16] * (slots - 1)))
        if workers:  # each change of batch size leaves a graph on them, or one per half layer in a tensor split
            for request in range(60 if "tensor" in flags else 1040):
                ask(1 + request % 2, answer=1)
        statuses = [Path(f"/proc/{process.pid}/status").read_text() for process in (head, *workers)]
        return [1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) for status in statuses]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("engine", help="the folder with llama and ggml-rpc-server")
    parser.add_argument("model")
    parser.add_argument("--arrangements", nargs="+", choices=ARRANGEMENTS, default=list(ARRANGEMENTS))
    parser.add_argument("--slots", nargs="+", type=int, default=[1, 8])
    parser.add_argument("--context", type=int, default=1024)
    parser.add_argument("--ubatch", type=int, default=256)
    parser.add_argument("--prompt-tokens", type=int, default=600)
    options = parser.parse_args()
    os.environ.update(HUGE_PAGES)
    model, misses = describe(options.model), 0
    print("arrangement  slots  process   predicted MiB  measured MiB    over")
    for name in options.arrangements:
        for slots in options.slots:
            flags, predictions = ARRANGEMENTS[name](Footprint.of(model, options.context, slots, options.ubatch))
            peaks = measure(options, slots, flags, len(predictions) - 1)
            for index, (predicted, peak) in enumerate(zip(predictions, peaks, strict=True)):
                process, over = f"worker {index}" if index else "head", predicted / peak - 1
                misses += not 0 <= over <= MOST_OVER
                print(
                    f"{name:12} {slots:5}  {process:9} {predicted / MIB:13.0f} {peak / MIB:13.0f} {over:7.1%}",
                    flush=True,
                )
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
