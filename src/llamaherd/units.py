"""Sizes, and how they read in a message."""

MIB = 2**20
GIB = 2**30


def size_text(count: float) -> str:
    return f"{count / GIB:.1f} GiB" if count >= GIB else f"{count / MIB:.0f} MiB"
