"""No silent fallback: find each expected device in a staged install, and see that it computes the right numbers."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from llamaherd.errors import HerdError
from llamaherd.node import endings
from llamaherd.node.records import EngineDevice
from llamaherd.remote import unprivileged
from llamaherd.remote.ownership import OTHER_BACKENDS

from .backends import Device
from .node import Node
from .recipes import gpu_builds

PROGRAM = Path(__file__).parents[1] / "node" / "standalone" / "device_check.py"
# A first run may spend minutes compiling shaders on a small board.
_SECONDS_ALLOWED = 600
_TIMED_OUT = 124
# A CPU's rounding gives 0.005, and llama.cpp's own tests allow a GPU 0.02. Unrelated numbers give 1.4.
_TOLERANCE = 0.05
_MXFP4_TOLERANCE = 0.25  # the newest NVIDIA cards round its inputs to four bits too
_NO_MEMORY = re.compile("out of memory|OutOfDeviceMemory|lack of memory")
_VENDOR_WORDS = {"nvidia": "nvidia|tegra", "amd": "amd|radeon", "broadcom": "v3d", "software": "llvmpipe"}

# What scheduler/commands.py may pass to any model's processes.
WORKER_FLAGS = ["--host", "--port", "--device", "--threads", "--cache"]
HEAD_FLAGS = """
    --model --alias --host --port --api-key-file --cors-origins --no-ui --offline --metrics --verbosity
    --no-log-timestamps --ctx-size --parallel --ubatch-size --batch-size --threads --threads-batch --flash-attn --fit
    --cache-ram --ctx-checkpoints --load-mode --rpc --device --gpu-layers --tensor-split --split-mode
""".split()  # noqa: SIM905

Listed = dict[str, Any]  # a device as device_check.py lists it


class CheckFailed(HerdError):
    """A program of the install crashed or gave a wrong answer."""


class Problem(NamedTuple):
    backend: str
    gpu: Device
    text: str

    @property
    def is_lack_of_memory(self) -> bool:
        """That says nothing about the build."""
        return bool(_NO_MEMORY.search(self.text))


@dataclass
class Verdict:
    devices: list[EngineDevice] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


@dataclass(frozen=True)
class Install:
    node: Node
    folder: str
    env: dict[str, str]

    def run(self, *argv: str, stdin: bytes = b"") -> tuple[str, str]:
        """Its output and its errors."""
        host, variables = self.node.remote, [f"{name}={value}" for name, value in self.env.items()]
        process = host.start(
            unprivileged.as_service(host, ["timeout", str(_SECONDS_ALLOWED), "env", *variables, *argv])
        )
        raw, errors = host.wait(process, stdin)
        output = raw.decode(errors="replace")
        if not process.returncode:
            return output, errors
        ending = "did not answer in time" if process.returncode == _TIMED_OUT else endings.ending(process.returncode)
        step = "".join(f" at {line}" for line in output.splitlines()[-1:] if stdin)
        lines = endings.last_words(errors.splitlines()) or errors.splitlines()[-1:] * (process.returncode in (1, 127))
        raise CheckFailed(": ".join([f"it {ending}{step}", *lines[:2]]))

    def ask(self, backend: str, *device: str) -> Any:
        """The back end's devices, or with a device's name, how far off each of its results is."""
        python = self.node.facts["python"]
        output, __ = self.run(python, "-I", "-", self.folder, backend, *device, stdin=PROGRAM.read_bytes())
        return json.loads(output.splitlines()[-1])


def check(install: Install) -> Verdict:
    """The GPUs are checked only if the CPU passes."""
    if wrong := fault(install, "cpu", "CPU"):
        return Verdict([], [Problem("cpu", Device("The CPU", "", ["cpu"], ""), wrong)])
    model = install.node.facts["cpu"]["model"]
    cpu = EngineDevice(name="CPU", backend="cpu", description=model, memory=0, shared_memory=True, gb_per_s=None)
    verdict = Verdict([cpu])
    for build in gpu_builds(install.node):
        _check_backend(install, build.backend, verdict)
    return verdict


def check_programs(install: Install) -> None:
    """Flags come and go between revisions, and a worker that is given an unknown one exits with 0."""
    programs = [(["ggml-rpc-server"], WORKER_FLAGS), *[(["llama", "serve"], HEAD_FLAGS)] * install.node.head]
    try:
        for program, flags in programs:
            usage = "".join(install.run(f"{install.folder}/{program[0]}", *program[1:], "--help"))
            if unknown := ", ".join(sorted(set(flags) - set(re.findall(r"--[\w-]+", usage)))):
                raise CheckFailed(f"`{' '.join(program)}` does not know {unknown}. Choose another llama_cpp_source")
    except CheckFailed as error:
        name = install.node.name
        raise HerdError(f"{name}: the new llama.cpp does not run, so it was not installed: {error}") from None


def _check_backend(install: Install, backend: str, verdict: Verdict) -> None:
    known = install.node.backends.devices
    try:
        listed, why = install.ask(backend), "it lists no such device; check the driver and the service user's groups"
    except CheckFailed as error:
        listed, why = [], str(error)
    if backend in OTHER_BACKENDS:
        pairs = _adopt(listed, known, backend)
    else:
        pairs = match([gpu for gpu in known if gpu.backends[:1] == [backend]], listed, known)
    for gpu, found in pairs:
        if not found:
            text = f"{gpu.name} is missing from llama.cpp's {backend} back end ({why})"
            verdict.problems.append(Problem(backend, gpu, text))
        elif found["pci"] and found["pci"] in (device.get("pci") for device in verdict.devices):
            continue  # a back end that the user added already has this card
        elif wrong := fault(install, backend, found["name"]):
            verdict.problems.append(Problem(backend, gpu, f"{gpu.name} failed its check as {found['name']} ({wrong})"))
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


def fault(install: Install, backend: str, name: str) -> str | None:
    try:
        results = install.ask(backend, name)
    except CheckFailed as crash:
        return str(crash)
    for step, result in results.items():
        if not result["error"] <= (_MXFP4_TOLERANCE if "MXFP4" in step else _TOLERANCE):  # true of NaN too
            return f"its result of {step} is off by {result['error']:.0%}"
    return None if results else "it declines every computation"


def describe(gpu: Device, found: Listed, backend: str) -> EngineDevice:
    return {
        "name": found["name"],
        "backend": backend,
        "description": found["description"],
        "pci": found["pci"],
        "memory": max(0, (gpu.memory or found["memory"]) - gpu.reserve),
        "shared_memory": gpu.shared_memory or found["type"] == "integrated",
        "gb_per_s": gpu.gb_per_s,
    }
