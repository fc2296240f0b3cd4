"""Refuse a value that is none of the choices, naming the nearest."""

import difflib
from collections.abc import Collection
from typing import Any

from .errors import Refusal


def check_choice(value: Any, choices: Collection[str], complaint: str) -> None:
    if not isinstance(value, str) or value not in choices:
        raise Refusal(f"{complaint} {value!r}.{nearest(str(value), choices, least_likeness=0)}")


def nearest(value: str, choices: Collection[str], least_likeness: float = 0.6) -> str:
    """A sentence to add to a complaint, if any choice is like `value`."""
    return "".join(f" Did you mean {it!r}?" for it in difflib.get_close_matches(value, choices, 1, least_likeness))
