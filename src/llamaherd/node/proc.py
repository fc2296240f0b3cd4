"""What the kernel says of a process."""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path
from typing import NamedTuple


class Usage(NamedTuple):
    frozen: bool
    cpu_seconds: float
    resident: int
    started: int  # tells a process from a later one with the same number


def usage(pid: int | None) -> Usage | None:
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        status = Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return None
    if fields[0] == "Z":
        return None
    return Usage(
        frozen=fields[0] == "T",
        cpu_seconds=(int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK"),
        resident=1024 * sum(map(int, re.findall(r"^Vm(?:RSS|Swap):\s+(\d+)", status, re.MULTILINE))),
        started=int(fields[19]),
    )


def listens(pid: int | None, port: int) -> bool:
    """Whether it is this process, and not another program, that has the port."""
    with contextlib.suppress(OSError):
        rows = (line.split() for line in Path(f"/proc/{pid}/net/tcp").read_text().splitlines())
        sockets = {f"socket:[{row[9]}]" for row in rows if row[1].endswith(f":{port:04X}") and row[3] == "0A"}
        return any(os.readlink(file) in sockets for file in Path(f"/proc/{pid}/fd").iterdir())
    return False
