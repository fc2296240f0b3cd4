"""CPU time to give four like nodes llama.cpp, against building it on each; then the cost of a fifth.

Run as root: python benchmarks/builds.py. It takes one full build, which it leaves in the lab's cache.
"""

import shutil
import sys
import tempfile

from llamaherd.cli.runner import Runner
from llamaherd.cluster.folder import Folder
from llamaherd.lab import Lab, machine
from llamaherd.lab.spec import WARM, Host, Spec

FOUR = ["node1", "node2", "node3", "node4"]
FIFTH = "node5"
TARGET = 0.3


def cpu_seconds(lab: Lab, nodes: list[str]) -> float:
    """By the kernel's count for the whole containers, so a second build anywhere would show."""
    used = machine.podman("stats", "--no-stream", "--format={{.CPUNano}}", *(f"{lab.name}-{node}" for node in nodes))
    return sum(map(int, used.split())) / 1e9


def install(lab: Lab, nodes: list[str]) -> tuple[float, dict[str, int]]:
    """All the CPU time that `nodes` spent, and that of each component which was compiled."""
    before = cpu_seconds(lab, nodes)
    outcome = Runner(Folder(lab.folder)).run("site", "--tags=llama_cpp", f"--limit=controller,{','.join(nodes)}")
    compiled = {key.split("-")[0]: build["cpu_seconds"] for key, build in outcome.value("built").items()}
    return cpu_seconds(lab, nodes) - before, compiled


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(folder)
        nodes = [Host(name, image=WARM) for name in [*FOUR, FIFTH]]
        lab.up(Spec([Host("controller", ["controller"], WARM), *nodes], shared_store=False))
        try:
            shared, compiled = install(lab, FOUR)
            fifth, compiled_for_fifth = install(lab, [FIFTH])
            shutil.copytree(lab.folder / ".lab" / "store", machine.cache("store"), dirs_exist_ok=True)
        finally:
            lab.down()
    # The server's build includes the worker's libraries, so a node on its own would not compile those twice.
    on_each = len(FOUR) * (compiled["server"] + compiled["cpu"])
    print("compiled once:", ", ".join(f"{name} {seconds} s" for name, seconds in compiled.items()))
    print(f"four nodes: {shared:.0f} CPU-seconds in all, against {on_each} for compiling on each")
    print(f"ratio: {shared / on_each:.2f} (target: at most {TARGET})")
    print(f"fifth node: {fifth:.0f} CPU-seconds, compiled {', '.join(compiled_for_fifth) or 'nothing'}")
    return 0 if shared / on_each <= TARGET and not compiled_for_fifth else 1


if __name__ == "__main__":
    sys.exit(main())
