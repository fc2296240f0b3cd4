"""All that the probe reads: files under a root, and the output of commands. Tests put a described machine here."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path
from typing import NamedTuple

COMMAND_SECONDS = 20  # nvidia-smi takes several to wake eight idle cards


class Output(NamedTuple):
    ok: bool
    text: str


class Mount(NamedTuple):
    root: str  # the part of the file system that is mounted
    point: str
    type: str
    options: list[str]


class Machine:
    def __init__(self, root: str = "/") -> None:
        self.root = Path(root)

    def path(self, path: str) -> Path:
        return self.root / path.lstrip("/")

    def read(self, path: str) -> str:
        """Empty if there is no such file, or if the kernel declines to answer, as sysfs often does."""
        try:
            return self.path(path).read_text(encoding="utf-8", errors="replace").strip()
        except OSError:
            return ""

    def number(self, path: str) -> int | None:
        text = self.read(path)
        return int(text) if text.isdigit() else None

    def exists(self, path: str) -> bool:
        return os.path.exists(self.path(path))

    def link(self, path: str) -> str:
        try:
            return os.readlink(self.path(path))
        except OSError:
            return ""

    def glob(self, folder: str, pattern: str) -> list[str]:
        base = self.path(folder)
        return sorted(f"{folder}/{match.relative_to(base)}" for match in base.glob(pattern))

    def run(self, *argv: str) -> Output:
        """A command that is not installed fails with no text."""
        path = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"])
        try:
            done = subprocess.run(
                argv,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                env={**os.environ, "LC_ALL": "C", "PATH": path},
                timeout=COMMAND_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return Output(False, f"{argv[0]} gave no answer in {COMMAND_SECONDS} s")
        except OSError:
            return Output(False, "")
        ok = done.returncode == 0
        return Output(ok, (done.stdout if ok else done.stdout + done.stderr).strip())

    def mounts(self) -> list[Mount]:
        """From the kernel's table, so that no mount is touched."""
        mounts = []
        for line in self.read("/proc/self/mountinfo").splitlines():
            own, __, shared = (part.split(" ") for part in line.partition(" - "))
            mounts.append(Mount(unescape(own[3]), unescape(own[4]), shared[0], shared[-1].split(",")))
        return mounts


def unescape(path: str) -> str:
    """Mount tables write a space in octal."""
    return path.replace("\\040", " ")


def fields(text: str, separator: str = ":") -> dict[str, str]:
    """Lines of `name: value`, the usual shape of a file in /proc."""
    pairs = (line.partition(separator) for line in text.splitlines())
    return {name.strip(): value.strip() for name, __, value in pairs}


def is_under(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")
