"""A batch job's throughput on parts of the lab `mixed`, and that of the stock split on all of it.

Run as root on an idle machine: python benchmarks/batch.py [ARRANGEMENT...]. It takes about ten minutes for all of them.
One that is named several times counts with its median.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

from llamaherd.lab import WARM, Lab, profile
from llamaherd.node import web

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct:Q8_0"
PROMPTS, CONTEXT, STOCK_SLOTS = 200, 512, 8
NODES = {
    "one": ["node1"],
    "one+slow": ["node1", "node3"],  # on two cores, the only one in which the slow node takes no other node's time
    "twins": ["node1", "node2"],
    "mixed": ["node1", "node2", "node3"],
}
TARGETS = (("twins", "one", 1.8), ("one+slow", "one", 1.0), ("mixed", "twins", 1.0), ("mixed", "stock", 3.0))
WORDS = "river market winter engine garden letter island bridge candle harbour forest window".split()  # noqa: SIM905


def bodies() -> list[dict[str, Any]]:
    """Most are short and a few are long. Each answer runs to its limit, so every arrangement does the same work."""
    chance = random.Random(1)

    def length(shortest: int, longest: int) -> int:
        return round(shortest * (longest / shortest) ** chance.random() ** 1.5)

    texts = [f"Write about: {' '.join(chance.choices(WORDS, k=length(2, 80)))}" for __ in range(PROMPTS)]
    return [
        {"messages": [{"role": "user", "content": text}], "max_tokens": length(4, 64), "ignore_eos": True}
        for text in texts
    ]


def job(lab: Lab, nodes: list[str], requests: list[dict[str, Any]]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        prompts, started = Path(folder, "in.jsonl"), time.monotonic()
        prompts.write_text("".join(f"{json.dumps(body)}\n" for body in requests))
        command = [sys.executable, "-m", "llamaherd", "batch", str(prompts), f"{folder}/out.jsonl", "--json"]
        command += [f"-i{lab.folder}", f"-m{MODEL}", f"--context={CONTEXT}", f"--limit=controller,{','.join(nodes)}"]
        result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert not result["failed"]
    return {**result, "command_seconds": time.monotonic() - started}


def stock(lab: Lab) -> dict[str, Any]:
    """The usual recipe: a worker on every node, and llama.cpp's own layer split."""
    start = "systemd-run --collect --unit=stock-{} /var/lib/llamaherd/llama.cpp/current/{}".format
    workers = {node: lab.addresses[node] for node in NODES["mixed"]}
    for node, address in workers.items():
        lab.remote(node).shell(start("worker", f"ggml-rpc-server --host {address} --port 50052 --threads 1"))
    time.sleep(2)
    head = f"llama serve --model /var/lib/llamaherd/copies/models/*/*.gguf --host {workers['node1']} --port 9931"
    head += f" --rpc {','.join(f'{address}:50052' for address in workers.values())} --gpu-layers all --threads 1"
    lab.remote("node1").shell(start("head", f"{head} --parallel {STOCK_SLOTS} --ctx-size {STOCK_SLOTS * CONTEXT}"))
    url, deadline = f"http://{workers['node1']}:9931", time.monotonic() + 120

    def tokens(body: dict[str, Any]) -> int:
        return int(web.ask(f"{url}/v1/chat/completions", body, timeout=900)["usage"]["completion_tokens"])

    try:
        while not web.ask(f"{url}/health"):
            assert time.monotonic() < deadline, "the stock head did not start"
            time.sleep(0.5)
        started = time.monotonic()
        with ThreadPoolExecutor(STOCK_SLOTS) as pool:
            total = sum(pool.map(tokens, bodies()))
        seconds = time.monotonic() - started
    finally:
        for node in workers:
            lab.exec(node, "systemctl stop 'stock-*'")
    return {"seconds": seconds, "tokens_per_s": total / seconds}


def main() -> int:
    names, speeds = sys.argv[1:] or [*NODES, "stock"], defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(folder)
        lab.up(profile("mixed", WARM))
        try:
            job(lab, NODES["mixed"], bodies()[:3])  # installs everything
            for name in names:
                result = stock(lab) if name == "stock" else job(lab, NODES[name], bodies())
                speeds[name].append(result["tokens_per_s"])
                shares = [share["prompts"] for __, share in sorted(result.get("shares", {}).items())]
                whole = f", whole command {result['command_seconds']:.0f} s, prompts by node {shares}" if shares else ""
                print(f"{name}: {result['tokens_per_s']:.1f} tokens/s over {result['seconds']:.0f} s{whole}")
        finally:
            lab.down()
    missed = False
    for ours, other, target in (it for it in TARGETS if it[0] in names and it[1] in names):
        ratio = median(speeds[ours]) / median(speeds[other])
        print(f"{ours} / {other}: {ratio:.2f} (target: at least {target})")
        missed |= ratio < target
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
