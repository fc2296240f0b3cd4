"""The prompt of `run`: its argument, what is piped in, or both."""

import select
import sys

from llamaherd.errors import Refusal
from llamaherd.text import decoded
from llamaherd.units import MIB

from .output import note

_MOST_MIB = 8
_PATIENCE_SECONDS = 2


def whole_prompt(argument: str | None) -> str | None:
    """None means that the user wants to chat."""
    if argument is None and sys.stdin.isatty():
        return None
    piped = "" if sys.stdin.isatty() else _read()
    prompt = "\n\n".join(part for part in (piped.strip("\n"), argument) if part and part.strip())
    if not prompt:
        raise Refusal("The prompt is empty. Give one as an argument, or pipe it in.")
    return prompt


def _read() -> str:
    if not select.select([sys.stdin], [], [], _PATIENCE_SECONDS)[0]:
        note("Waiting for the text that is piped in. If there is none, add </dev/null.", "yellow")
    content = sys.stdin.buffer.read(_MOST_MIB * MIB + 1)
    if len(content) > _MOST_MIB * MIB:
        raise Refusal(f"More than {_MOST_MIB} MiB were piped in. For a file of many prompts, use `llamaherd batch`.")
    try:
        return decoded(content).replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise Refusal("What was piped in is not Unicode text. Save it as UTF-8.") from None
