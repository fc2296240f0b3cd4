"""Find the controller a larger place for models than the default."""

from pathlib import PurePosixPath
from typing import NamedTuple

from llamaherd.remote.host import Remote

# The free bytes of the default place, then of each local file system that has Unix owners and that NFS can export.
_SURVEY = """
df -B1 --output=avail "$1" | tail -n 1
df -B1 --output=avail,target -t ext3 -t ext4 -t xfs -t btrfs -t f2fs -t zfs 2>/dev/null | tail -n +2 |
  while read -r free target; do [ ! -d "$target" ] || printf '%s %s\\n' "$free" "$target"; done
"""
# Services may not read homes, and a desktop mounts a disk in /media only while its user is logged in.
_UNSUITABLE = ("/boot", "/home", "/media", "/root", "/run", "/snap", "/tmp", "/var")
_WORTHWHILE = 1.1


class Proposal(NamedTuple):
    folder: str
    free: int
    default_free: int


def propose_store(controller: Remote, default: str) -> Proposal | None:
    return choose(controller.shell(_SURVEY, str(PurePosixPath(default).parent)))


def choose(survey: str) -> Proposal | None:
    lines = [line.strip().partition(" ") for line in survey.splitlines()]
    rows = [(int(free), PurePosixPath(target)) for free, __, target in lines if free.isdigit()]
    if not rows:
        return None
    default_free = rows[0][0]
    disks = [(free, path) for free, path in rows[1:] if path.name and not any(map(path.is_relative_to, _UNSUITABLE))]
    free, path = max(disks, default=rows[0])
    return Proposal(str(path / "llamaherd"), free, default_free) if free > default_free * _WORTHWHILE else None
