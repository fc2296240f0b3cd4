"""The processor, and how much of it this host may use."""

from __future__ import annotations

import math
import time

from . import cgroups
from .facts import Cpu
from .machine import Machine, fields

# An Arm kernel gives numbers, (implementer, part), where x86 gives a name.
ARM_CORES = {
    ("0x41", "0xd03"): "Cortex-A53",
    ("0x41", "0xd05"): "Cortex-A55",
    ("0x41", "0xd07"): "Cortex-A57",
    ("0x41", "0xd08"): "Cortex-A72",
    ("0x41", "0xd0b"): "Cortex-A76",
    ("0x41", "0xd0c"): "Neoverse-N1",
    ("0x41", "0xd42"): "Cortex-A78AE",
    ("0x41", "0xd83"): "Neoverse-V3AE",
    ("0x4e", "0x003"): "Denver 2",
    ("0x4e", "0x004"): "Carmel",
}
COPY_BYTES = 32 * 2**20


def cpu(machine: Machine, core_gb_per_s: float) -> Cpu:
    blocks = (fields(block) for block in machine.read("/proc/cpuinfo").split("\n\n"))
    processors = {int(block["processor"]): block for block in blocks if "processor" in block}
    usable = allowed(machine) & set(processors) or set(processors)  # lxcfs renumbers the processors
    physical = {machine.read(f"/sys/devices/system/cpu/cpu{n}/topology/thread_siblings_list") or n for n in usable}
    cores = min(len(physical), cgroups.cpu_quota(machine) or math.inf)
    flags = [set(block.get("flags", block.get("Features", "")).split()) for block in processors.values()]
    return {
        "model": " + ".join(sorted({_model(block) for block in processors.values()})),
        "flags": sorted(set.intersection(*flags)),
        "threads": max(int(cores), 1),
        "cores": float(cores),
        # Cores share one memory bus, so each further core adds less.
        "gb_per_s": round(core_gb_per_s * min(cores, math.sqrt(cores)), 1),
    }


def allowed(machine: Machine) -> set[int]:
    """The processors of this host's cpuset, which the kernel writes as in 0-3,8."""
    spans = (span.split("-") for span in fields(machine.read("/proc/self/status"))["Cpus_allowed_list"].split(","))
    return {number for span in spans for number in range(int(span[0]), int(span[-1]) + 1)}


def measure_core_gb_per_s() -> float:
    """What one core moves in a copy, counted in CPU time so that neither a quota nor a busy neighbour shows."""
    source, target = memoryview(b"\1" * COPY_BYTES), memoryview(bytearray(COPY_BYTES))
    seconds = []
    for __ in range(3):
        start = time.process_time()
        target[:] = source
        seconds.append(time.process_time() - start)
    return 2 * COPY_BYTES / max(min(seconds), 1e-3) / 1e9


def _model(processor: dict[str, str]) -> str:
    if "CPU part" in processor:
        implementer, part = processor["CPU implementer"], processor["CPU part"]
        return ARM_CORES.get((implementer, part), f"Arm {implementer}:{part}")
    return " ".join(processor.get("model name", "unknown").split())
