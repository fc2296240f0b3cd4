"""Limits from control groups, v1 and v2. In a container /proc describes the whole machine, so these matter."""

from __future__ import annotations

from pathlib import PurePosixPath
from typing import NamedTuple

from .machine import Machine, fields, is_under


class MemoryLimit(NamedTuple):
    limit: int
    held: int  # in use and not reclaimable


def cpu_quota(machine: Machine) -> float | None:
    """The tightest quota, in cores."""
    quotas = []
    for folder in _folders(machine, "cpu"):
        quota, period = machine.read(f"{folder}/cpu.max").split() or (
            machine.read(f"{folder}/cpu.cfs_quota_us"),
            machine.read(f"{folder}/cpu.cfs_period_us"),
        )
        if quota.isdigit():  # no quota reads "max" or -1
            quotas.append(int(quota) / int(period))
    return min(quotas, default=None)


def memory_limits(machine: Machine) -> list[MemoryLimit]:
    limits = []
    for folder in _folders(machine, "memory"):
        limit = machine.number(f"{folder}/memory.max") or machine.number(f"{folder}/memory.limit_in_bytes")
        if limit:
            used = machine.number(f"{folder}/memory.current") or machine.number(f"{folder}/memory.usage_in_bytes") or 0
            stat = fields(machine.read(f"{folder}/memory.stat"), " ")
            # In v1 only the total_ figures include the groups below.
            kinds = ("active_file", "inactive_file", "slab_reclaimable")
            cache = sum(int(stat.get(f"total_{kind}", stat.get(kind, 0))) for kind in kinds)
            limits.append(MemoryLimit(limit, max(used - cache, 0)))
    return limits


def _folders(machine: Machine, controller: str) -> list[str]:
    """This process's group and all above it, since a limit on any of them binds."""
    rows = (line.split(":", 2) for line in machine.read("/proc/self/cgroup").splitlines())
    groups = {name: path for __, names, path in rows for name in names.split(",")}
    is_v1 = controller in groups
    own = groups.get(controller if is_v1 else "", "/")
    folders = []
    for mount in machine.mounts():
        if (mount.type == "cgroup" and controller in mount.options) if is_v1 else mount.type == "cgroup2":
            below = PurePosixPath(own).relative_to(mount.root) if is_under(own, mount.root) else PurePosixPath()
            folders += [str(mount.point / part) for part in (below, *below.parents)]
    return folders
