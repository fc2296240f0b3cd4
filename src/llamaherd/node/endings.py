"""Say how a process ended, with the lines of its output that explain it."""

from __future__ import annotations

import re
import signal
from typing import Iterable

# llama.cpp marks its errors with E. The rest are what ggml's assertions, the C++ runtime and the loader print.
_COMPLAINT = re.compile(
    r"^E |GGML_ASSERT|^\S+\.(?:c|cpp|cu|cuh|h):\d+: |terminate called|what\(\):|\b(?:error|ERROR|Error)\b[: ]"
    r"|\bfailed to\b|out of memory|Failed to"
)
_ROUTINE = re.compile(r"[IDW] ")  # the marks of llama.cpp's other lines
_MOST_LINES = 6
_HINTS = {
    signal.SIGKILL: ", probably for lack of memory",
    signal.SIGILL: ", so it was built for another processor",
}


def is_complaint(line: str) -> bool:
    return not _ROUTINE.match(line) and bool(_COMPLAINT.search(line))


def killer(status: int) -> signal.Signals | None:
    """The signal behind an exit status, as Python or a shell reports it."""
    number = -status if status < 0 else status - 128
    return signal.Signals(number) if 0 < number <= signal.SIGSYS else None


def ending(status: int) -> str:
    number = killer(status)
    return f"was ended by {number.name}{_HINTS.get(number, '')}" if number else f"exited with status {status}"


def last_words(lines: Iterable[str]) -> list[str]:
    """The first complaints, since later ones follow from them."""
    return list(dict.fromkeys(line[:300] for line in lines if is_complaint(line)))[:_MOST_LINES]
