"""No silent fallback: find each expected GPU in a staged install, and compare its answer with the CPU's."""

import json
import math
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...module_utils.errors import HerdError
from ...module_utils.node.service import USER
from ..backends import Device
from ..remote import Unreachable
from .node import Node
from .recipes import OTHER_BACKENDS, first_choice, gpu_builds

PROGRAM = Path(__file__).parents[2] / "module_utils" / "device_check.py"
# With the groups that a service's unit adds for a GPU.
_AS_SERVICE_USER = """
user=$1; shift; cd /
if [ "$(id -u)" = 0 ] && id "$user" > /dev/null 2>&1; then
  set -- /sbin/runuser -u "$user" -g "$user" $(getent group video render | sed 's/:.*//; s/^/-G /') -- "$@"
fi
"$@" && exit || status=$?
if [ "$status" = 124 ]; then echo "it did not answer in time" >&2; fi
if [ "$status" -gt 128 ]; then echo "it crashed with signal $(kill -l "$status")" >&2; fi
exit 1
"""
# A first run may spend minutes compiling shaders on a small board.
_SECONDS_ALLOWED = 600
# Well above what rounding differently should give, and far below the 2 of unrelated answers.
TOLERANCE = 0.02
_VENDOR_WORDS = {"nvidia": "nvidia|tegra", "amd": "amd|radeon", "broadcom": "v3d", "software": "llvmpipe"}

# What serving/commands.py may pass to any model's processes.
WORKER_FLAGS = ["--host", "--port", "--device", "--threads", "--cache"]
HEAD_FLAGS = """
    --model --alias --host --port --api-key-file --cors-origins --no-ui --offline --metrics --verbosity
    --no-log-timestamps --ctx-size --parallel --ubatch-size --batch-size --threads --threads-batch --flash-attn --fit
    --cache-ram --ctx-checkpoints --load-mode --rpc --device --gpu-layers --tensor-split --split-mode
""".split()  # noqa: SIM905

Logits = list[list[float]]  # for the whole prompt, and for one token
Listed = dict[str, Any]  # a device as device_check.py lists it


class CheckFailed(HerdError):
    """A program of the install crashed or gave a wrong answer."""


@dataclass
class Verdict:
    devices: list[dict[str, Any]] = field(default_factory=list)  # as engine.json has them
    problems: list[tuple[str, str]] = field(default_factory=list)  # the back end, and a sentence


@dataclass(frozen=True)
class Install:
    node: Node
    folder: str
    env: dict[str, str]

    def run(self, *argv: str, stdin: bytes = b"") -> str:
        variables = [f"{name}={value}" for name, value in self.env.items()]
        command = ["timeout", str(_SECONDS_ALLOWED), "env", *variables, *argv]
        try:
            return self.node.remote.shell(_AS_SERVICE_USER, USER, *command, stdin=stdin)
        except Unreachable:
            raise
        except HerdError as error:
            raise CheckFailed(str(error).removeprefix(f"{self.node.name}: ").splitlines()[-1]) from None

    def ask(self, backend: str, *device: str) -> Any:
        """The back end's devices, or with a device's name, its answer to the fixed prompt."""
        output = self.run(
            self.node.facts["python"], "-I", "-", self.folder, backend, *device, stdin=PROGRAM.read_bytes()
        )
        return json.loads(output.splitlines()[-1])


def check(install: Install, failed: Collection[str]) -> Verdict:
    node = install.node
    try:
        _check_flags(install, ["ggml-rpc-server"], WORKER_FLAGS)
        if node.head:
            _check_flags(install, ["llama", "serve"], HEAD_FLAGS)
        reference = install.ask("cpu", "CPU")
    except CheckFailed as error:
        raise HerdError(f"{node.name}: the new llama.cpp does not run, so it was not installed: {error}") from None
    cpu = {"name": "CPU", "backend": "cpu", "description": node.facts["cpu"]["model"], "memory": 0}
    verdict = Verdict([cpu | {"shared_memory": True, "gb_per_s": None}])
    for build in gpu_builds(node, failed):
        _check_backend(install, build.backend, failed, reference, verdict)
    return verdict


def _check_flags(install: Install, program: list[str], flags: list[str]) -> None:
    """Flags come and go between revisions, and a worker that is given an unknown one exits with 0."""
    command = [f"{install.folder}/{program[0]}", *program[1:], "--help"]
    install.run(*command)  # if it crashes, this says how
    usage = install.run("sh", "-c", '"$@" 2>&1', "sh", *command)
    if unknown := sorted(set(flags) - set(re.findall(r"--[\w-]+", usage))):
        raise CheckFailed(f"`{' '.join(program)}` does not know {', '.join(unknown)}. Choose another llama_cpp_source")


def _check_backend(
    install: Install, backend: str, failed: Collection[str], reference: Logits, verdict: Verdict
) -> None:
    known = install.node.backends.devices
    try:
        listed, why = install.ask(backend), "it lists no such device; check the driver and the service user's groups"
    except CheckFailed as error:
        listed, why = [], str(error)
    if backend in OTHER_BACKENDS:
        pairs = _adopt(listed, known, backend)
    else:
        pairs = match([gpu for gpu in known if first_choice(gpu.backends, failed) == backend], listed, known)
    for gpu, found in pairs:
        if not found:
            verdict.problems.append((backend, f"{gpu.name} is missing from llama.cpp's {backend} back end ({why})"))
        elif found["pci"] and found["pci"] in (device.get("pci") for device in verdict.devices):
            continue  # a back end that the user added already has this card
        elif wrong := fault(install, backend, found["name"], reference):
            verdict.problems.append((backend, f"{gpu.name} failed its check as {found['name']} ({wrong})"))
        else:
            verdict.devices.append(describe(gpu, found, backend))


def match(wanted: list[Device], listed: list[Listed], known: list[Device]) -> list[tuple[Device, Listed | None]]:
    """Pair each wanted GPU with the back end's device: by PCI address where both have one, else by vendor."""
    addresses = {gpu.pci for gpu in known if gpu.pci}
    by_address = {device["pci"]: device for device in listed if device["pci"] in addresses}
    others = [device for device in listed if device["pci"] not in addresses]
    pairs = []
    for gpu in wanted:
        found = by_address.get(gpu.pci) or next((device for device in others if _is_from(gpu.vendor, device)), None)
        others = [device for device in others if device is not found]
        pairs.append((gpu, found))
    return pairs


def _is_from(vendor: str, device: Listed) -> bool:
    text = f"nvidia {device['description']}" if device["name"].startswith("CUDA") else device["description"]
    return bool(re.search(_VENDOR_WORDS.get(vendor, re.escape(vendor)), text, re.IGNORECASE))


def _adopt(listed: list[Listed], known: list[Device], backend: str) -> list[tuple[Device, Listed | None]]:
    """Every GPU of a back end that the user added; there must be one, unless it only assists the CPU."""
    if not listed:
        return [(Device("Every device", "", [backend], ""), None)]
    by_address = {gpu.pci: gpu for gpu in known if gpu.pci}
    return [
        (by_address.get(device["pci"]) or Device(device["description"], "", [backend], ""), device)
        for device in listed
        if device["type"] != "accelerator"
    ]


def fault(install: Install, backend: str, name: str, reference: Logits) -> str | None:
    try:
        error = disagreement(install.ask(backend, name), reference)
    except CheckFailed as crash:
        return str(crash)
    return None if error <= TOLERANCE else f"its answer to a fixed prompt is off the CPU's by {error**0.5:.0%}"


def disagreement(answer: Logits, reference: Logits) -> float:
    """The largest normalised mean squared error."""
    return max((math.dist(got, want) / math.hypot(*want)) ** 2 for got, want in zip(answer, reference, strict=True))


def describe(gpu: Device, found: Listed, backend: str) -> dict[str, Any]:
    return {
        "name": found["name"],
        "backend": backend,
        "description": found["description"],
        "pci": found["pci"],
        "memory": max(0, (gpu.memory or found["memory"]) - gpu.reserve),
        "shared_memory": gpu.shared_memory or found["type"] == "integrated",
        "gb_per_s": gpu.gb_per_s,
    }
