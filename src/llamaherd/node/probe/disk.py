"""Free space for our folders, which need not exist yet."""

from __future__ import annotations

from pathlib import PurePosixPath
from typing import NamedTuple

from .machine import Machine, is_under, unescape

# A child process does the looking, so a folder on a dead network mount costs a timeout and not a hang.
SURVEY = """
real=$(readlink -m "$1" || echo "$1"); nearest=$real
while [ ! -e "$nearest" ]; do nearest=$(dirname "$nearest"); done
echo "$real"; echo "$nearest"; stat -f -c '%a %S' "$nearest"
"""
REMOVABLE = ("/mnt", "/media")


class Folder(NamedTuple):
    path: str  # with symbolic links resolved
    free: int
    missing_mount: str  # the mount point above it that has no disk, if there is one


def folder(machine: Machine, path: str) -> Folder:
    survey = machine.run("sh", "-ec", SURVEY, "sh", path)
    if not survey.ok:
        return Folder(path, 0, "")
    real, nearest, space = survey.text.splitlines()
    blocks, block_size = map(int, space.split())
    return Folder(real, blocks * block_size, _missing_mount(machine, real, exists=nearest == real))


def _missing_mount(machine: Machine, path: str, exists: bool) -> str:
    mounted = {mount.point for mount in machine.mounts() if mount.type != "autofs" and is_under(path, mount.point)}
    rows = (line.split() for line in machine.read("/etc/fstab").splitlines())
    listed = [unescape(row[1]).rstrip("/") for row in rows if len(row) > 2 and not row[0].startswith("#")]
    for point in listed:
        if point and is_under(path, point) and point not in mounted:
            return point
    # A new folder in /mnt/ssd that would land on the system's disk: someone mounts that disk by hand, and has not.
    parent = str(PurePosixPath(path).parent)
    if not exists and mounted <= {"/"} and any(parent.startswith(f"{top}/") for top in REMOVABLE):
        return parent
    return ""
