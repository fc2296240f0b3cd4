"""Dotted version numbers."""

import re


def version(text: str) -> tuple[int, ...]:
    """Comparable: "22.04" is (22, 4), and an unknown version is older than all."""
    return tuple(int(part) for part in re.findall(r"\d+", text))
