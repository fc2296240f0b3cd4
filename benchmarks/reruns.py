"""What an `up` that changes nothing costs: on `mixed`, and as a lab grows from 3 to 30 nodes.

Run as root on an idle machine: python benchmarks/reruns.py. It takes about six minutes once llama.cpp is in the cache.
"""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import median

import yaml

from llamaherd.lab import WARM, Host, Lab, Spec, profile

SETTINGS = {
    "llamaherd_models": [{"name": "chat", "source": "HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0"}],
    "inference_tune_minutes": 0,
}
SIZES, ROUNDS = (3, 10, 30), 3
MOST_TASKS, MOST_SECONDS = 40, 15


@dataclass(frozen=True)
class Rerun:
    seconds: float
    tasks: int  # of the host with the most, whether they reach it or not
    commands: dict[str, int]  # run through sudo, since one of our tasks may run several

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, at most {self.tasks} tasks on a host, commands as root {self.commands}"


@contextmanager
def running(spec: Spec) -> Iterator[Lab]:
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(folder)
        lab.up(spec)
        try:
            (lab.folder / "group_vars").mkdir()
            (lab.folder / "group_vars" / "all.yml").write_text(yaml.safe_dump(SETTINGS))
            yield lab
        finally:
            lab.down()


def up(lab: Lab) -> tuple[float, str]:
    """The seconds that it took, and its log."""
    started = time.monotonic()
    subprocess.run([sys.executable, "-m", "llamaherd", "up", "-i", lab.folder], capture_output=True, check=True)
    return time.monotonic() - started, (lab.folder / ".llamaherd" / "site.log").read_text()


def rerun(lab: Lab) -> Rerun:
    def commands(host: str) -> int:
        return int(lab.exec(host, "journalctl -t sudo | grep -c COMMAND=").stdout)

    before = {host: commands(host) for host in ("controller", "node1")}
    seconds, logs = zip(*(up(lab) for __ in range(ROUNDS)), strict=True)
    assert not re.search("changed=[1-9]", "".join(logs))
    tasks = max(map(int, re.findall(r" ok=(\d+)", logs[0])))
    return Rerun(median(seconds), tasks, {host: (commands(host) - count) // ROUNDS for host, count in before.items()})


def growth() -> Iterator[Rerun]:
    nodes = [Host(f"node{number}", image=WARM) for number in range(1, SIZES[-1] + 1)]
    with running(Spec([Host("controller", ["controller"], WARM), *nodes])) as lab:
        file = lab.folder / "hosts.yml"
        inventory = yaml.safe_load(file.read_text())
        for size in SIZES:
            listed = dict(list(inventory["nodes"]["hosts"].items())[:size])
            file.write_text(yaml.safe_dump({**inventory, "nodes": {"hosts": listed}}, sort_keys=False))
            seconds, log = up(lab)
            assert "configuring" not in log, "a node of a known class has compiled"
            print(f"{size} nodes: the new ones joined in {seconds:.0f} s; rerun: {(result := rerun(lab))}", flush=True)
            yield result


def main() -> int:
    with running(profile("mixed", WARM)) as lab:
        up(lab)
        print(f"mixed: {(mixed := rerun(lab))} (targets: under {MOST_SECONDS} s, at most {MOST_TASKS} tasks)")
    fewest, *__, most = growth()
    ratio, allowed = most.seconds / fewest.seconds, SIZES[-1] / SIZES[0]
    print(f"{SIZES[-1]} nodes against {SIZES[0]}: {ratio:.1f} times as long (target: at most {allowed:.0f})")
    return int(mixed.seconds >= MOST_SECONDS or mixed.tasks > MOST_TASKS or ratio > allowed)


if __name__ == "__main__":
    sys.exit(main())
