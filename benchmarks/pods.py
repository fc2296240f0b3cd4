"""Decode speed through the gateway for one plan, split over two nodes: as pods, and under systemd.

Run as root: python benchmarks/pods.py [MODEL]. k3s keeps running throughout, as it would on a real cluster.
"""

import json
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from llamaherd.cli.health import health
from llamaherd.cli.runner import Runner
from llamaherd.cli.view import View
from llamaherd.cluster.folder import Folder
from llamaherd.lab import Lab

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import k3s_lab
from support.serving import client_for

# A small model spends the least time on each token, so any overhead shows most.
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0"
TURNS = ("systemd", "kubernetes", "kubernetes", "systemd", "systemd", "kubernetes")
ANSWERS, TOKENS = 8, 128
TARGET = 0.95


def decode_speeds(folder: Folder, runtime: str) -> list[float]:
    status, speeds = health(View(folder)), []
    assert [it["in_pod"] for it in status["services"]] == [runtime == "kubernetes"] * 2
    prompt = [{"role": "user", "content": "Tell me about the sea."}]
    options = {"max_tokens": TOKENS, "temperature": 0, "stream": True, "extra_body": {"ignore_eos": True}}
    with client_for(status) as client:
        for __ in range(1 + ANSWERS):
            arrivals = [
                time.monotonic() for __ in client.chat.completions.create(model="chat", messages=prompt, **options)
            ]
            speeds.append((TOKENS - 1) / (arrivals[-1] - arrivals[0]))
    return speeds[1:]


def measure(lab: Lab, source: str) -> dict[str, list[float]]:
    plan = {"split": "layer", "head": "node1", "devices": ["node1", "node2"]}
    settings = {"inference_tune_minutes": 0, "llamaherd_models": [{"name": "chat", "source": source, "plan": plan}]}
    (lab.folder / "group_vars/all/models.yml").write_text(json.dumps(settings))
    folder, speeds = Folder(lab.folder), {runtime: [] for runtime in TURNS}
    Runner(folder).run("site")
    for runtime in TURNS:
        Runner(folder).run("site", "--tags=inference,gateway", inference_runtime=runtime)
        turn = decode_speeds(folder, runtime)
        print(f"{runtime}: {median(turn):.1f} tokens/s, from {min(turn):.1f} to {max(turn):.1f}", flush=True)
        speeds[runtime] += turn
    return speeds


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(folder)
        lab.up(k3s_lab.spec())
        try:
            k3s_lab.prepare(lab)
            speeds = measure(lab, sys.argv[1] if sys.argv[1:] else MODEL)
        finally:
            lab.down()
    pods, units = median(speeds["kubernetes"]), median(speeds["systemd"])
    print(f"pods {pods:.1f} tokens/s, systemd {units:.1f}; ratio: {pods / units:.2f} (target: at least {TARGET})")
    return 0 if pods / units >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
