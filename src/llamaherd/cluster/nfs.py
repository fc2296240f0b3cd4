"""The lines of /etc/exports and /etc/fstab that share the store."""

import os
import re
import uuid
from collections.abc import Sequence


def export_line(folder: str, clients: Sequence[str]) -> str:
    # Without an fsid, a file system that has no UUID of its own cannot be exported.
    fsid = uuid.uuid5(uuid.NAMESPACE_URL, folder)
    options = f"ro,all_squash,sync,no_subtree_check,fsid={fsid}"
    return " ".join([_escaped(folder), *(f"{client}({options})" for client in sorted(set(clients)))])


def fstab_line(source: str, mount_dir: str, options: Sequence[str]) -> str:
    return f"{_escaped(source)} {_escaped(mount_dir)} nfs {','.join(options)} 0 0"


def _escaped(path: str) -> str:
    """Both files split on blanks, and both read octal escapes."""
    return re.sub(rb"[^\w/.:-]", lambda byte: b"\\%03o" % ord(byte[0]), os.fsencode(path)).decode()
