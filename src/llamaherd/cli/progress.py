"""Show a playbook's events: one live row per host on a terminal, plain lines anywhere else."""

import re
import time
from typing import Any

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table

from llamaherd.progress import parse_progress

from .output import err, note, printable

_SECONDS_BETWEEN_COUNTS = 10
_METERED = re.compile(r"(?P<doing>.*), (?P<figures>(?P<percent>[0-9]{1,3})% of [0-9.]+ [MG]iB.*)")
_BAR_WIDTH = 24


class Progress:
    def __init__(self) -> None:
        self._started = time.monotonic()
        self._role = ""
        self._doing: dict[str, str] = {}
        self._last_line: dict[str, tuple[str, float]] = {}
        self._spinner = Spinner("dots")
        self.live = Live(get_renderable=self._table, console=err, transient=True, refresh_per_second=4)

    def show(self, event: dict[str, Any]) -> None:
        data = event.get("event_data", {})
        if event["event"] == "runner_on_start":
            self._start(data["host"], data.get("role", ""), data["task"])
        elif event["event"] in ("runner_on_ok", "runner_on_skipped") and data["host"] in self._doing:
            self._doing[data["host"]] = ""
        for line in event.get("stdout", "").splitlines():
            if report := parse_progress(line):
                self._report(*report)

    def _start(self, host: str, role: str, task: str) -> None:
        self._doing = dict.fromkeys(self._doing, "") if role != self._role else self._doing
        self._doing[host] = task
        role_name = role.rpartition(".")[2]
        if role != self._role and role_name not in ("", "cluster") and not err.is_terminal:
            note(f"[{self._clock()}] {role_name}")
        self._role = role

    def _report(self, host: str, text: str) -> None:
        if not host:
            note(text, "yellow")
            return
        self._doing[host] = text
        if err.is_terminal:
            return
        # A line that differs from the last only in its numbers is a counter; a log needs few of those.
        words, now = "".join(filter(str.isalpha, text)), time.monotonic()
        last_words, last_time = self._last_line.get(host, ("", 0.0))
        if words != last_words or now - last_time > _SECONDS_BETWEEN_COUNTS:
            self._last_line[host] = (words, now)
            note(f"[{self._clock()}]   {host}: {text}")

    def _clock(self) -> str:
        minutes, seconds = divmod(int(time.monotonic() - self._started), 60)
        return f"{minutes}:{seconds:02}"

    def _table(self) -> Table:
        table = Table.grid(padding=(0, 1))
        table.add_row("", self._clock(), self._role.rpartition(".")[2], style="bold")
        for host, text in list(self._doing.items()):
            table.add_row(self._spinner if text else "", printable(host), _with_bar(printable(text)))
        return table


def _with_bar(text: str) -> RenderableType:
    """A line from a Meter gets a second one, with a bar before its figures."""
    if not (match := _METERED.fullmatch(text)):
        return text
    figures = Table.grid(padding=(0, 1))
    figures.add_row(ProgressBar(completed=int(match["percent"]), width=_BAR_WIDTH), match["figures"])
    return Group(match["doing"], figures)
