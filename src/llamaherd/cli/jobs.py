"""The terminal's side of a batch job: start it, show its progress, and stop it on Ctrl-C."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from rich import progress as bars
from rich.table import Table

from llamaherd.batch.follow import JobWatcher, in_lines, progress_text
from llamaherd.batch.task import Task
from llamaherd.cluster.folder import Folder
from llamaherd.errors import Refusal
from llamaherd.node.job.job import Progress
from llamaherd.remote.connections import Connections

from .output import agreed, err, note, out, printable, say
from .runner import Runner

_SECONDS_BETWEEN_LINES = 5


def start(runner: Runner, arguments: list[str], settings: dict[str, Any]) -> tuple[Task, bool]:
    """Launch the job unless it is running, and say whether the output was complete before."""
    settings = {**settings, "inference_mode": "mpi", "inference_batch_wait": False}
    outcome = runner.run("site", *arguments, tolerate_refusal=True, **settings)
    if outcome.refused:
        reason = outcome.value("needs_pause")
        if not reason or not agreed(f"{reason} Pause the service until the job ends?"):
            raise Refusal("\n".join(outcome.failures))
        outcome = runner.run("site", *arguments, "--tags", "inference", **{**settings, "inference_interrupt": True})
    return Task(**outcome.value("task")), outcome.value("is_done")


def follow(folder: Folder, task: Task) -> Progress:
    connections = Connections.load(folder.cache)
    assert connections
    watcher = JobWatcher(connections.remote(connections.controller), task)
    lines = contextlib.nullcontext(in_lines(note, _SECONDS_BETWEEN_LINES))
    with _bar(task.prompts) if err.is_terminal else lines as show:
        try:
            progress = watcher.wait(show)
        except KeyboardInterrupt:
            watcher.stop()
            note("Stopping the job.")
            progress = watcher.wait(show)
    return watcher.collect(progress)


@contextlib.contextmanager
def _bar(prompts: int) -> Iterator[Callable[[Progress], None]]:
    columns = (bars.SpinnerColumn(), bars.BarColumn(), bars.TextColumn("{task.description}"))
    with bars.Progress(*columns, console=err, transient=True, refresh_per_second=4) as display:
        row = display.add_task("", total=prompts)
        yield lambda progress: display.update(
            row, completed=progress.get("answered"), description=progress_text(progress)
        )


def draw_shares(result: Progress) -> None:
    if result["state"] == "done_before":
        say(f"{result['output']} has all {result['prompts']} answers already. Delete it to have them made again.")
        return
    table = Table("Run on", box=None)
    for heading in ("Prompts", "Share", "Tokens"):
        table.add_column(heading, justify="right")
    for name, share in sorted(result["shares"].items()):
        part = share["prompts"] / result["prompts"]
        table.add_row(printable(name), str(share["prompts"]), f"{part:.0%}", str(share["tokens"]))
    out.print(table)
    earlier = f" ({result['answered_earlier']} from earlier runs)" if result["answered_earlier"] else ""
    say(f"{result['prompts']} records{earlier} are in {result['output']}, at {result['tokens_per_s']:.1f} tokens/s.")
    if result["failed"]:
        note(f"{result['failed']} of them are errors; the field `error` of each says why.", "yellow")
