"""Progress through a number of bytes, in words. The CLI draws a bar for such a line."""

import time
from collections.abc import Callable

from .units import MIB, size_text

_SECONDS_BETWEEN_LINES = 0.5


class Meter:
    def __init__(self, doing: str, total: int, say: Callable[[str], None]) -> None:
        self._doing, self._total, self._say = doing, total, say
        self._first: tuple[float, int] | None = None  # resumed work starts above zero
        self._said = 0.0

    def reach(self, done: int) -> None:
        now = time.monotonic()
        if now - self._said < _SECONDS_BETWEEN_LINES:
            return
        self._said, self._first = now, self._first or (now, done)
        text = f"{self._doing}, {100 * done // max(self._total, 1)}% of {size_text(self._total)}"
        started, done_before = self._first
        if done > done_before:
            rate = (done - done_before) / (now - started)
            minutes, seconds = divmod(int((self._total - done) / rate), 60)
            text += f", {rate / MIB:.1f} MiB/s, {minutes}:{seconds:02} left"
        self._say(text)
