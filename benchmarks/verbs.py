"""How long the read-only verbs take through the CLI, on a small and on a large cluster. Needs root and an idle machine.

    python benchmarks/verbs.py

The large cluster is a stand-in: 64 names, each with its own SSH connection and its own replica in the plan, all lead to
the lab's one node. That node does the work of 64, so real ones answer sooner.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from statistics import median

from llamaherd.cli.health import health
from llamaherd.cli.view import View
from llamaherd.cluster.folder import Folder
from llamaherd.lab import WARM, Host, Lab, Spec
from llamaherd.models import catalog
from llamaherd.remote.host import Remote
from llamaherd.remote.store import Records, Store, StoredFile
from llamaherd.scheduler.reconciler import RECORD
from llamaherd.scheduler.synthetic import Synthetic

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import tiny_models
from support.serving import QUESTION, client_for

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0"
SIZES = {"small": (1, 1), "large": (64, 200)}  # nodes, and stored models
TARGETS = {"--help": 0.3, "list": 2, "show": 2, "ps": 2, "status": 2, "run, beyond the API's first token": 0.5}
ROUNDS = 5
CLI = [sys.executable, "-m", "llamaherd"]


def seconds(work: Callable[[], object], rounds: int = ROUNDS) -> float:
    def once() -> float:
        start = time.monotonic()
        work()
        return time.monotonic() - start

    return median(once() for __ in range(rounds))


def verb(*arguments: str | Path) -> Callable[[], object]:
    return partial(subprocess.run, [*CLI, *arguments], stdin=subprocess.DEVNULL, capture_output=True, check=True)


def first_token_delay(folder: Folder) -> float:
    def through_run() -> float:
        command, start = [*CLI, "run", QUESTION[0]["content"], "-i", folder.path], time.monotonic()
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
            assert process.stdout.read(1)
            arrival = time.monotonic()
            process.stdout.read()
        return arrival - start

    def through_api() -> float:
        start = time.monotonic()
        stream = client.chat.completions.create(model="chat", messages=QUESTION, temperature=0, stream=True)
        return min(time.monotonic() for chunk in stream if chunk.choices and chunk.choices[0].delta.content) - start

    with client_for(health(View(folder))) as client:
        return median(through_run() - through_api() for __ in range(ROUNDS))


def make_store(controller: Remote, count: int, scratch: Path) -> str:
    """`count` names for one model, whose header is as long as a real one's."""
    store = Store(Remote("the control machine"), str(scratch / f"store-{count}"))
    path = Path(store.path("models/0/model.gguf"))
    path.parent.mkdir(parents=True)
    model = catalog.describe(str(tiny_models.write(path, tiny_models.dense(width=128, vocabulary=300_000))))
    for source in (f"owner/model-{number}" for number in range(count)):
        files = [StoredFile("models/0/model.gguf", path.stat().st_size, "")]
        store.write(f"models/{catalog.source_key(source)}.json", asdict(catalog.StoredModel(source, files, model)))
    packed = store.host.run(["tar", "-c", "-C", store.folder, "."])
    controller.shell('mkdir "$1"; tar -x -C "$1"', f"/var/tmp/store-{count}", stdin=packed)
    return f"/var/tmp/store-{count}"


def resize(lab: Lab, nodes: int, models: int, scratch: Path) -> None:
    view, controller = View(Folder(lab.folder)), lab.remote("controller")
    connections, plan = view.connections, view.plan
    program, *options = connections.ssh["node1"]
    for name in (f"node{number}" for number in range(2, nodes + 1)):
        connections.ssh[name] = [program, "-o", f"ControlPath={scratch}/{name}", *options]
        connections.data_dirs[name], plan["services"][name] = connections.data_dirs["node1"], plan["services"]["node1"]
    plan["models"]["chat"]["report"]["groups"] *= nodes
    Records(controller, f"{view.controller.data_dir}/state").write(RECORD, plan)
    replace(connections, store_dir=make_store(controller, models, scratch)).save(view.folder.cache, None)
    for name in connections.ssh:  # one by one, as a single SSH server turns away many logins at once
        connections.remote(name).run(["true"])


def plan_arguments(nodes: int, scratch: Path) -> list[str | Path]:
    """A model of 40 GB that exists as a sparse file, for machines of several sizes."""
    synthetic, model, hardware = Synthetic.of("Q4_K", 80, 8192, 28672), scratch / "big.gguf", scratch / "hardware.yml"
    with model.open("wb") as file:
        file.write(synthetic.header)
        file.truncate(synthetic.size)
    machines = [{"name": f"n{n}", "memory_gib": 64 >> n % 4, "memory_gb_per_s": 20 + n} for n in range(nodes)]
    hardware.write_text(json.dumps({"nodes": machines}))
    return ["plan", model, "--hardware", hardware]


def measure(lab: Lab, scratch: Path) -> dict[str, dict[str, float]]:
    settings = {"inference_tune_minutes": 0, "llamaherd_models": [{"name": "chat", "source": MODEL}]}
    (lab.folder / "group_vars").mkdir()
    (lab.folder / "group_vars/all.yml").write_text(json.dumps(settings))
    on_lab = ("-i", lab.folder)
    verb("up", *on_lab)()
    results = {"plan, live": {"small": seconds(verb("plan", "chat", *on_lab), rounds=1)}}
    for size, (nodes, models) in SIZES.items():
        resize(lab, nodes, models, scratch)
        found = {name: seconds(verb(name, *on_lab)) for name in ("list", "ps", "status")}
        found["show"] = seconds(verb("show", "model-0", *on_lab))
        found["run, beyond the API's first token"] = first_token_delay(Folder(lab.folder))
        found["plan --hardware"] = seconds(verb(*plan_arguments(nodes, scratch)))
        found["--help"] = seconds(verb("--help"))
        for name, value in found.items():
            results.setdefault(name, {})[size] = value
    return results


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        lab = Lab(Path(scratch, "lab"))
        lab.up(Spec([Host("controller", ["controller"], WARM), Host("node1", image=WARM)]))
        try:
            results = measure(lab, Path(scratch))
        finally:
            lab.down()
    for name, found in results.items():
        print(
            f"{name:35}", *(f"{size} {value:.2f} s  " for size, value in found.items()), f"target {TARGETS.get(name)}"
        )
    return int(any(max(results[name].values()) > target for name, target in TARGETS.items()))


if __name__ == "__main__":
    sys.exit(main())
