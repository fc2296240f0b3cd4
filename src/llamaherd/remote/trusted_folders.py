"""Root runs programs from the data folder and installs them from the store, so no other user may write to either.

The login user is no other user: Ansible runs that user's files as root anyway.
"""

import posixpath
import shlex
import stat
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from llamaherd.errors import Refusal

from . import ownership
from .host import Remote

_DESCRIBE = r"""
printf '%s\0' "0 $(id -u) $SUDO_UID"
find "$@" -maxdepth 0 -printf '%p\0%m\0%U\0%u\0%G\0%l\0' 2> /dev/null || :
"""
# An access list may name more writers than the group.
_MEMBERS = """
case $(ls -ld "$2") in ??????????+*) echo "-1 a user in its access list" ;; esac
getent passwd | awk -F: -v gid="$1" -v listed=",$(getent group "$1" | cut -d : -f 4)," \
  '$4 == gid || index(listed, "," $1 ",") {print $3, $1}'
"""


class _Entry(NamedTuple):
    path: str
    mode: int
    uid: int
    owner: str
    gid: int
    target: str  # of a symbolic link


def check(host: Remote, store_dir: str | None = None, *more: str) -> None:
    """Refuse the host's data folder, the store if it has one, and `more` folders, if another user could change them."""
    below = {host.data_dir: ownership.DATA_FOLDERS, **({store_dir: ownership.STORE_FOLDERS} if store_dir else {})}
    # The batches hold no programs, and belong to whoever began them.
    inner = [f"{top}/{name}" for top, names in below.items() for name in names if "/" not in name and name != "batches"]
    for entry, trusted, is_parent in _on_the_way(host, [*below, *inner, *more]):
        if fault := _fault(host, entry, trusted, is_parent):
            raise Refusal(
                f"{host.name}: {fault[0]}, who could replace the programs that llamaherd keeps in or below it. "
                f"Run `sudo {fault[1]} {shlex.quote(entry.path)}` there, or choose other folders for "
                "llamaherd_data_dir and llamaherd_store_dir."
            )


def _on_the_way(host: Remote, folders: Iterable[str]) -> Iterator[tuple[_Entry, set[int], bool]]:
    """All that exists of the folders, their parents, and the paths that links among those lead to."""
    wanted = {str(PurePosixPath(path)): False for path in folders}
    seen: set[str] = set()
    for __ in range(8):  # links that lead in a circle fail whatever uses them
        wanted = {str(parent): True for path in wanted for parent in PurePosixPath(path).parents} | wanted
        if not (new := sorted(wanted.keys() - seen)):
            return
        seen.update(new)
        own_users, *fields = host.shell(_DESCRIBE, *new).split("\0")
        for path, mode, uid, owner, gid, target in zip(*[iter(fields)] * 6, strict=False):
            entry = _Entry(path, int(mode, 8), int(uid), owner, int(gid), target)
            yield entry, set(map(int, own_users.split())), wanted[path]
            if target:
                wanted.setdefault(str(PurePosixPath(posixpath.dirname(path), target)), wanted[path])


def _fault(host: Remote, entry: _Entry, trusted: set[int], is_parent: bool) -> tuple[str, str] | None:
    """What is wrong, and the command that mends it."""
    if entry.uid not in trusted:
        return f"{entry.path} belongs to {entry.owner}", "chown -h root:"
    # In a sticky folder such as /tmp, others can add names, but not replace ours.
    if entry.target or (is_parent and entry.mode & stat.S_ISVTX):
        return None
    if entry.mode & stat.S_IWOTH:
        return f"{entry.path} is writable by every user", "chmod go-w"
    if entry.mode & stat.S_IWGRP:
        members = (line.split(" ", 1) for line in host.shell(_MEMBERS, str(entry.gid), entry.path).splitlines())
        if other := next((name for uid, name in members if int(uid) not in trusted), None):
            return f"{entry.path} is writable by {other}", "chmod g-w"
    return None
