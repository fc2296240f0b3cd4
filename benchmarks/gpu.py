"""What scripts/gpu-check runs: this machine's GPUs under our build, and under llama.cpp's default one."""

import json
import os
import subprocess
import tarfile
from pathlib import Path
from typing import Annotated, Any

import typer

from llamaherd.cli.host_report import host_lines
from llamaherd.cli.output import say
from llamaherd.cli.runner import Runner
from llamaherd.cluster.folder import Folder, user_cache, user_folder
from llamaherd.errors import HerdError, Refusal
from llamaherd.llama_cpp.source import Source
from llamaherd.models import catalog
from llamaherd.remote.host import Remote
from llamaherd.remote.store import Store
from llamaherd.settings import COLLECTION

STORE = Store(Remote("localhost"), str(user_cache() / "store"))
ENGINE = user_folder("XDG_STATE_HOME", ".local/state") / "data" / "llama.cpp" / "current" / "engine.json"


def detect(runner: Runner, settings: dict[str, Any]) -> dict[str, Any]:
    cluster = runner.run("doctor", **settings).value("ansible_facts")["llamaherd_cluster"]
    say("\n".join(host_lines(cluster, "localhost")))
    host: dict[str, Any] = cluster["hosts"]["localhost"]
    if not host["backends"]["builds"]:
        raise Refusal("This machine has no GPU that llamaherd would use.")
    return host


def default_build(backend: str, host: dict[str, Any]) -> Path:
    """As llama.cpp's own guide has it: one switch, and the system's tools. Only the chat page is left out."""
    source = Source().stored(STORE)
    tree = user_cache() / "gpu-check" / source.revision
    if not (tree / "unpacked").exists():
        with tarfile.open(STORE.path(source.name)) as archive:
            archive.extractall(tree)
        (tree / "unpacked").touch()
    build, log = tree / f"build-{backend}", tree / f"{backend}.log"
    options = [f"-DGGML_{backend.upper()}=ON", "-DLLAMA_USE_PREBUILT_UI=OFF"]
    if backend == "cuda" and host["nvidia"]["nvcc"]:
        options.append(f"-DCMAKE_CUDA_COMPILER={host['nvidia']['nvcc']}")
    jobs = max(1, min(host["cpu"]["threads"], host["memory"]["available"] // 2**31))
    say(f"Building llama.cpp's default for {backend}; the log is {log}")
    with log.open("w") as output:
        for command in (["-S", tree, "-B", build, *options], ["--build", build, f"-j{jobs}", "--target", "llama-app"]):
            if subprocess.run(["cmake", *map(str, command)], stdout=output, stderr=output, check=False).returncode:
                raise HerdError(f"it does not build with this system's tools; see {log}")
    return build / "bin" / "llama"


def speeds(llama: Path, model: str, device: str, tokens: int, env: dict[str, str]) -> str:
    command = [str(llama), "bench", "-m", model, "-dev", device, "-p", str(4 * tokens), "-n", str(tokens), "-r", "3"]
    result = subprocess.run([*command, "-o", "json"], env=os.environ | env, capture_output=True, text=True, check=False)
    if result.returncode:
        raise HerdError(f"{llama} failed on {device}: {result.stderr.strip()[-500:]}")
    prefill, decode = (test["avg_ts"] for test in json.loads(result.stdout))
    return f"prefill {prefill:8.1f}, decode {decode:7.1f} tokens/s"


def check(model: str, backend: str | None, tokens: int) -> bool:
    runner = Runner(Folder.find(COLLECTION / "inventories" / "local"))
    settings = {"llama_cpp_backend": backend} if backend else {}
    host = detect(runner, settings)
    models = [{"name": "check", "source": model}]
    runner.run("site", "--tags=model,llama_cpp", llamaherd_models=models, llama_cpp_recheck=True, **settings)
    engine, stored = json.loads(ENGINE.read_text()), catalog.lookup(STORE, model)
    assert stored
    file = STORE.path(stored.files[0].name)
    for gpu in engine["devices"][1:]:
        say(f"{gpu['name']}, {gpu['description']}: its answer matches the CPU's", "bold")
        say(f"  llamaherd: {speeds(Path(engine['dir'], 'llama'), file, gpu['name'], tokens, engine['env'])}")
        try:
            say(f"  default:   {speeds(default_build(gpu['backend'], host), file, gpu['name'], tokens, engine['env'])}")
        except HerdError as error:
            say(f"  default:   {error}")
    return not engine["notes"]


def main(
    model: Annotated[str, typer.Option(help="A hub repo, URL or file that fits one GPU.")] = "starter",
    backend: Annotated[str | None, typer.Option(help="cuda or vulkan, instead of the automatic choice.")] = None,
    tokens: Annotated[int, typer.Option(min=1, help="To generate; the prompt is four times as long.")] = 128,
) -> None:
    """Exits with 1 if a GPU failed to build or to give the CPU's answer, and with 2 if there is none."""
    try:
        raise typer.Exit(0 if check(model, backend, tokens) else 1)
    except HerdError as error:
        typer.echo(error, err=True)
        raise typer.Exit(2 if isinstance(error, Refusal) else 1) from None


if __name__ == "__main__":
    typer.run(main)
