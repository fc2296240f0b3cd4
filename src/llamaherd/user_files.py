"""Replace a file that its user may have edited by hand."""

import contextlib
import os
import stat
import tempfile
from itertools import count
from pathlib import Path


def replace(path: Path, content: bytes, like: Path | None = None, is_private: bool = False) -> None:
    """In one step, and with the mode and owner that it, or the file `like`, has."""
    like, folder = like or path, path.resolve().parent
    with tempfile.NamedTemporaryFile(dir=folder, prefix=".", delete=False) as draft:
        draft.write(content)
        draft.flush()
        os.fsync(draft.fileno())
    if like.exists():
        old = like.stat()
        with contextlib.suppress(PermissionError):
            os.chown(draft.name, old.st_uid, old.st_gid)
        os.chmod(draft.name, stat.S_IMODE(old.st_mode))
    elif not is_private:
        os.chmod(draft.name, folder.stat().st_mode & 0o644)
    os.replace(draft.name, path.resolve())


def back_up(path: Path) -> Path:
    """Keep a copy, unless there is one. Ansible does not read a file whose name ends in a tilde."""
    content = path.read_bytes()
    names = (path.with_name(f"{path.name}.{number}~") for number in count(1))
    backup = next(name for name in names if not name.exists() or name.read_bytes() == content)
    replace(backup, content, like=path)
    return backup
