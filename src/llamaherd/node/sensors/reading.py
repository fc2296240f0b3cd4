"""What a sensor says of one device at one moment. None means that it cannot be read."""

from __future__ import annotations

from typing import Sequence, TypedDict

# Why a device runs below its full clock.
HEAT, POWER_CAP, POWER_SUPPLY = "heat", "power cap", "power supply"


class Cap(TypedDict):
    """A card's power limit, in watts."""

    watts: int
    least: int
    most: int
    default: int
    persistent: bool  # false if the driver forgets it whenever the card is unused


class Reading(TypedDict):
    kind: str  # cpu, nvidia, amd or jetson
    pci: str
    load: float | None  # 0 to 1
    memory_used: int | None
    memory_total: int | None
    celsius: float | None
    watts: float | None  # for the CPU of a Jetson or a Raspberry Pi, the whole board's
    throttled: Sequence[str]
    cap: Cap | None


UNREAD = Reading(
    kind="other",
    pci="",
    load=None,
    memory_used=None,
    memory_total=None,
    celsius=None,
    watts=None,
    throttled=(),
    cap=None,
)


def scaled(value: float | None, divisor: float) -> float | None:
    return None if value is None else value / divisor


def reasons(*signs: tuple[str, object]) -> tuple[str, ...]:
    """The reasons whose sign is true, each once."""
    return tuple(dict.fromkeys(reason for reason, is_seen in signs if is_seen))
