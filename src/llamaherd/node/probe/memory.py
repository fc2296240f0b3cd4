"""System memory that a plan may count on."""

from __future__ import annotations

import re
from typing import Iterable

from . import cgroups
from .facts import Memory
from .machine import Machine, fields, is_under


def memory(machine: Machine, data_dir: str) -> Memory:
    total, free = total_and_free(machine)
    return {"total": total, "available": min(free + _held_by_us(machine, data_dir), total)}


def total_and_free(machine: Machine) -> tuple[int, int]:
    info = fields(machine.read("/proc/meminfo"))
    limits = cgroups.memory_limits(machine)
    total = min([_bytes(info["MemTotal"]), *(each.limit for each in limits)])
    free = min([_bytes(info["MemAvailable"]), *(each.limit - each.held for each in limits)])
    return total, max(free, 0)


def held_by_k3s(machine: Machine, data_dir: str) -> int:
    def is_of_k3s(process: str) -> bool:
        in_its_groups = re.search(r"/k3s(-agent)?\.service|/kubepods", machine.read(f"{process}/cgroup"))
        return bool(in_its_groups) and not _is_ours(machine, process, data_dir)

    return _held(machine, filter(is_of_k3s, machine.glob("/proc", "[0-9]*")))


def _held_by_us(machine: Machine, data_dir: str) -> int:
    """What a new plan would get back by stopping the old one."""
    return _held(machine, (it for it in machine.glob("/proc", "[0-9]*") if _is_ours(machine, it, data_dir)))


def _is_ours(machine: Machine, process: str, data_dir: str) -> bool:
    # Not cmdline: reading it blocks while that process waits for a dead NFS server.
    return is_under(machine.link(f"{process}/exe"), data_dir) or "/llamaherd@" in machine.read(f"{process}/cgroup")


def _held(machine: Machine, processes: Iterable[str]) -> int:
    """Mapped files count as cache already."""
    # A Jetson's GPU takes system memory that shows in no process's own figures.
    on_gpu = dict(re.findall(r"(\d+) +(\d+)K$", machine.read("/sys/kernel/debug/nvmap/iovmm/clients"), re.MULTILINE))
    held = 0
    for process in processes:
        status = fields(machine.read(f"{process}/status"))
        sizes = [status.get("RssAnon", "0"), status.get("RssShmem", "0"), on_gpu.get(status.get("Pid"), "0")]
        held += sum(map(_bytes, sizes))
    return held


def _bytes(kib: str) -> int:
    return int(kib.split()[0]) * 1024
