"""Look on while a job runs, stop it, and collect its answers. All this needs only the login user's SSH."""

import contextlib
import json
import os
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from llamaherd.errors import HerdError, Refusal
from llamaherd.node.job.job import Places, Progress
from llamaherd.node.service import parsed
from llamaherd.remote.host import Remote, Unreachable

from .task import Task

_RESUME = "Run the same command again to carry on, on the nodes that are left."


def running_batch(controller: Remote) -> str:
    return controller.shell('[ ! -e "$1" ] || "$1" running', str(Places(controller.data_dir).program)).strip()


def refuse_during_job(controller: Remote) -> None:
    """A job's memory is no part of any plan, so nothing else may be started beside it."""
    if batch := running_batch(controller):
        stop_file = Places(controller.data_dir).batch(batch).stop_file
        raise Refusal(
            f"{controller.name}: a batch job is running. Wait for it, or stop it: run its `llamaherd batch` command "
            f"again and press Ctrl-C, or create the file {stop_file} there. Its answers are kept."
        )


class JobWatcher:
    def __init__(self, controller: Remote, task: Task) -> None:
        self.controller, self.task = controller.uncompressed(), task
        self._places = Places(controller.data_dir)
        self._batch = self._places.batch(task.batch)

    @property
    def has_finished(self) -> bool:
        return parsed(self.controller.read(self._batch.progress_file)).get("state") == "finished"

    @property
    def window(self) -> str:
        """That of the running job."""
        return str(parsed(self.controller.run(["cat", str(self._places.job_file)])).get("window", ""))

    def wait(self, show: Callable[[Progress], None]) -> Progress:
        """Return the last progress once the job has ended, in whatever way."""
        watcher, progress = self.controller.start([str(self._places.program), "watch", self.task.batch]), Progress()
        assert watcher.stdout
        try:
            for line in watcher.stdout:
                show(progress := json.loads(line))
            self.controller.finish(watcher)
        except Unreachable as error:
            raise HerdError(f"{error}\nThe job goes on by itself. Run the same command again to see it.") from None
        finally:
            watcher.kill()
        return progress

    def stop(self) -> None:
        self.controller.run(["touch", str(self._batch.stop_file)])

    def collect(self, progress: Progress) -> Progress:
        """Write the output file of a job that has ended, and leave nothing of the batch on the controller."""
        if progress.get("state") != "finished":
            reason = (
                progress.get("error") or f"The job was {'stopped' if progress.get('state') == 'stopped' else 'killed'}."
            )
            kept = f"{progress['answered']} of {self.task.prompts} answers" if "answered" in progress else "Any answers"
            if "answered" in progress and progress["state"] not in ("stopped", "failed"):  # nobody has counted since
                kept = f"At least {kept}"
            raise HerdError(f"{reason}\n{kept} are kept on {self.controller.name}. {_RESUME}")
        output = Path(self.task.output)
        draft = output.with_name(f".{self.task.batch}.{os.getpid()}.part")
        try:
            with draft.open("xb") as file:
                self.controller.finish(self.controller.start(["cat", str(self._batch.answers)], stdout=file))
                os.fsync(file.fileno())
            if not replace(self.task, output=str(draft)).is_done():
                raise HerdError(f"{self.controller.name}: {self._batch.answers} is empty.")
            if not self.task.is_done():  # it also refuses a file that has appeared meanwhile
                draft.replace(output)
        except (OSError, HerdError) as error:
            raise HerdError(f"{error}\nThe answers are kept on {self.controller.name}. Run this again.") from None
        finally:
            with contextlib.suppress(OSError):
                draft.unlink()
        self.controller.run(["rm", "-rf", str(self._batch.path)])
        return {**progress, "output": str(output)}


def in_lines(write: Callable[[str], None], seconds: float) -> Callable[[Progress], None]:
    """Show progress where there is no bar: each new state at once, and other changes every so often."""
    written, state, text = 0.0, None, ""

    def show(progress: Progress) -> None:
        nonlocal written, state, text
        if progress_text(progress) != text and (progress.get("state") != state or time.monotonic() - written > seconds):
            written, state, text = time.monotonic(), progress.get("state"), progress_text(progress)
            write(text)

    return show


def progress_text(progress: Progress) -> str:
    if progress.get("state") == "loading":
        return "loading the model"
    if "tokens_per_s" not in progress:
        return "starting the ranks"
    text = f"{progress['answered']} of {progress['prompts']} answered"
    if progress["state"] == "waiting":
        return f"{text}, waiting for {progress['window']} (controller's time: {progress['clock']})"
    text += f", {progress['tokens_per_s']:.1f} tokens/s"
    if progress["seconds_left"]:
        minutes, seconds = divmod(round(progress["seconds_left"]), 60)
        text += ", {}:{:02}:{:02} left".format(*divmod(minutes, 60), seconds)
    return text
