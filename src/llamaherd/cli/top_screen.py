"""Draw `top`: once, or again and again until a key ends it."""

import contextlib
import os
import select
import sys
import termios
import tty
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from rich.console import Group
from rich.live import Live
from rich.text import Text

from llamaherd.units import GIB

from .output import out, printable

Picture = Mapping[str, Any]

_COLUMNS = ("Host", "Device", "Load", "GiB", "°C", "Watts", "Tokens/s")
_SECONDS_BETWEEN_FRAMES = 0.5
_LINES_BY_KEY = {b"j": 1, b"\x1b[B": 1, b"k": -1, b"\x1b[A": -1}
_PAGES_BY_KEY = {b" ": 1, b"\x1b[6~": 1, b"b": -1, b"\x1b[5~": -1}


def draw_once(picture: Picture) -> None:
    heading, rows = _table(picture)
    for line in [*_models(picture), Text(), heading, *rows, Text(), *_limits(picture)]:
        out.print(line, soft_wrap=True)


def draw_live(look: Callable[[], Picture]) -> None:
    first = 0
    with _single_keys(), Live(console=out, screen=True, auto_refresh=False) as live:
        while True:
            frame, first, page = _frame(look(), first)
            live.update(frame, refresh=True)
            if select.select([sys.stdin], [], [], _SECONDS_BETWEEN_FRAMES)[0]:
                keys = os.read(sys.stdin.fileno(), 1024)
                if not keys or b"q" in keys:
                    return
                first += sum(lines * keys.count(key) for key, lines in _LINES_BY_KEY.items())
                first += sum(page * pages * keys.count(key) for key, pages in _PAGES_BY_KEY.items())


@contextlib.contextmanager
def _single_keys() -> Iterator[None]:
    before = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)


def _frame(picture: Picture, first: int) -> tuple[Group, int, int]:
    """The screen, scrolled to about row `first`; then the row that it does start at, and how many it shows."""
    heading, rows = _table(picture)
    models = _models(picture)[: out.height // 4]
    wrapped = [line for text in _limits(picture) for line in text.wrap(out, out.width)]
    # The words get what the rows leave, but at least a third of the screen.
    height = out.height - len(models) - 4
    words = wrapped[: max(height - len(rows), out.height // 3)]
    page = max(height - len(words), 1)
    first = max(min(first, len(rows) - page), 0)
    hint = f"Rows {first + 1} to {first + page} of {len(rows)}: the arrows and space scroll. " * (len(rows) > page)
    hint += "`top | less` shows all the text. " * (words != wrapped)
    lines = [*models, Text(), heading, *rows[first : first + page], Text(), *words, Text(f"{hint}q quits.", "dim")]
    for line in lines:
        line.no_wrap, line.overflow = True, "ellipsis"
    return Group(*lines), first, page


def _limits(picture: Picture) -> list[Text]:
    return [Text(printable(text)) for text in picture["limits"]]


def _models(picture: Picture) -> list[Text]:
    lines = [
        f"{name}: {_figure(model['tokens_per_s'], '.1f')} tokens/s, "
        f"{_figure(model['busy'], 'd')} of {model['slots']} slots busy, {model['waiting']} waiting"
        for name, model in picture["models"].items()
    ]
    return [Text(printable(line), "bold") for line in lines or ["Nothing is being served."]]


def _table(picture: Picture) -> tuple[Text, list[Text]]:
    """The heading and the rows. Hosts in trouble come first, so that they show without scrolling."""
    hosts = sorted(picture["hosts"].items(), key=lambda entry: not (entry[1]["error"] or entry[1]["problems"]))
    rows = [(list(_COLUMNS), Text()), *(row for name, host in hosts for row in _rows(printable(name), host))]
    widths = [max(len(cells[index]) for cells, __ in rows if index < len(cells)) for index in range(len(_COLUMNS))]

    def aligned(index: int, cell: str) -> str:
        return cell.ljust(widths[index]) if index < 2 else cell.rjust(widths[index])

    heading, *lines = (Text("".join(f"{aligned(*it)}  " for it in enumerate(cells))) + note for cells, note in rows)
    for line in (heading, *lines):
        line.rstrip()
    heading.stylize("bold")
    return heading, lines


def _rows(name: str, host: Mapping[str, Any]) -> Iterator[tuple[list[str], Text]]:
    if host["error"]:
        yield [name], Text(printable(host["error"]), "red")
    for index, (device, it) in enumerate(host["devices"].items()):
        is_first = not index
        memory = (
            f"{it['memory_used'] / GIB:.1f}/{it['memory_total'] / GIB:.1f}"
            if it["memory_used"] is not None and it["memory_total"]
            else "-"
        )
        speed = _figure(host["tokens_per_s"], ".1f") if is_first else ""
        figures = [
            _figure(it["load"], ".0%"),
            memory,
            _figure(it["celsius"], ".0f"),
            _figure(it["watts"], ".1f"),
            speed,
        ]
        notes = [
            *(Text(printable(problem), "red") for problem in host["problems"] if is_first),
            *(Text(f"throttled: {reason}", "yellow") for reason in it["throttled"]),
            *(Text(printable(share)) for share in it["holds"]),
        ]
        yield [name * is_first, printable(device), *figures], Text("; ").join(notes)


def _figure(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)
