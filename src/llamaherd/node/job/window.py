"""The hours of each day in which a job may work, written as 23:00-06:00."""

from __future__ import annotations

import re

_TIME = r"\s*([01]?[0-9]|2[0-3]|24(?=:00)):([0-5][0-9])\s*"


def normalized(text: str) -> str | None:
    """None unless `text` is two different times of day."""
    match = re.fullmatch(f"{_TIME}[-\N{EN DASH}]{_TIME}", text)
    if not match:
        return None
    opens, closes = (f"{int(match[hour]) % 24:02}:{match[hour + 1]}" for hour in (1, 3))
    return f"{opens}-{closes}" if opens != closes else None


def is_open(window: str, clock: str) -> bool:
    """`clock` is a time such as 07:30. A job without a window may always work."""
    opens, __, closes = window.partition("-")
    return opens <= clock < closes if opens < closes else not closes <= clock < opens
