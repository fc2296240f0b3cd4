"""A model's file is read for its checksum only when it has been written to.

Beside it lies a seal, with the checksum and with the size and times that the file had when it was found whole.
"""

from __future__ import annotations

import hashlib
import os
from pathlib import Path
from typing import IO

SUFFIX = ".seal"
STAT_FORMAT = "%s %.9Y %.9Z"  # for stat(1), with which the control machine makes seals


def stamp(path: str) -> str:
    found = os.stat(path)
    times = ("{}.{:09}".format(*divmod(ns, 10**9)) for ns in (found.st_mtime_ns, found.st_ctime_ns))
    return " ".join([str(found.st_size), *times])


def _seal(path: str) -> tuple[str, str]:
    try:
        sha256, __, sealed = Path(path + SUFFIX).read_text(errors="replace").strip().partition(" ")
    except FileNotFoundError:
        return "", ""
    return sha256, sealed


def is_unbroken(path: str) -> bool:
    return os.path.exists(path) and _seal(path)[1] == stamp(path)


def is_damaged(path: str) -> bool:
    """False for a file without a seal, such as a calibration's."""
    sha256, sealed = _seal(path)
    if not sealed or sealed == stamp(path):
        return False
    with open(path, "rb") as file:
        return sha256_of(file) != sha256


def sha256_of(file: IO[bytes]) -> str:
    checksum = hashlib.sha256()
    for chunk in iter(lambda: file.read(2**20), b""):
        checksum.update(chunk)
    return checksum.hexdigest()
