"""The verbs, and what each way of ending means for the exit status."""

import os
import sys
from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperGroup

from llamaherd.errors import HerdError, Refusal

from .options import with_target_options
from .verbs import (
    batch,
    bench,
    dashboard,
    doctor,
    down,
    export,
    init,
    lab,
    logs,
    pause,
    plan,
    ps,
    pull,
    reset,
    rm,
    run,
    show,
    status,
    stop,
    top,
    up,
)
from .verbs.list import list_

_SECTIONS: dict[str, list[Any]] = {
    "Set up": [init.init, doctor.doctor, plan.plan, up.up],
    "Use": [run.run, batch.batch],
    "Models": [pull.pull, list_, show.show, ps.ps, stop.stop, rm.rm],
    "Watch": [status.status, top.top, logs.logs, bench.bench, dashboard.dashboard],
    "Take out of service": [pause.pause, pause.resume, down.down, reset.reset],
}
_GROUPS = {"lab": lab.app, "export": export.app}


def _name(verb: Callable[..., None]) -> str:
    return verb.__name__.rstrip("_")


class _InSections(TyperGroup):
    """Typer's own sections need Rich, whose import would double the time that --help takes."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        sections = {title: list(map(_name, verbs)) for title, verbs in _SECTIONS.items()} | {"More": list(_GROUPS)}
        width = max(map(len, self.commands))
        for title, names in sections.items():
            with formatter.section(title):
                formatter.write_dl([(it.ljust(width), self.commands[it].get_short_help_str(200)) for it in names])


app = typer.Typer(
    cls=_InSections,
    help="Turn mismatched Linux machines into one llama.cpp service.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for verbs in _SECTIONS.values():
    for verb in verbs:
        app.command(_name(verb))(with_target_options(verb))
app.command("ls", hidden=True)(list_)
for name, group in _GROUPS.items():
    app.add_typer(group, name=name)


def main() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # it was closed, and the next file to be opened would take its number
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    try:
        app(prog_name="llamaherd")
    except HerdError as error:
        from .output import complain

        complain(str(error))
        sys.exit(2 if isinstance(error, Refusal) else 1)
