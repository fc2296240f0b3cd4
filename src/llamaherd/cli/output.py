"""The terminal. Results go to standard output; progress and complaints go to standard error."""

import json
import re
import sys
from typing import Any

import typer
from rich.console import Console

# Names, logs and answers come from users and models, so nothing in them may act as markup.
out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    return _CONTROL_CHARACTERS.sub("", text)


def say(text: str, style: str | None = None) -> None:
    out.print(printable(text), style=style, soft_wrap=True)


def note(text: str, style: str | None = None) -> None:
    err.print(printable(text), style=style, soft_wrap=True)


def complain(text: str) -> None:
    note(text, "red")


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def agreed(question: str) -> bool:
    """Ask, if there is someone to ask."""
    return sys.stdin.isatty() and typer.confirm(printable(question), err=True)
