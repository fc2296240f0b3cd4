"""Serve this machine's own model for as long as the CLI runs."""

import contextlib
import subprocess
from collections.abc import Iterator

from .output import err
from .view import View


@contextlib.contextmanager
def serving_here(view: View) -> Iterator[list[subprocess.Popen[bytes]]]:
    """Start what is not running already, and yield those processes."""
    machine, states = view.controller, view.overview["services"]
    services = [service for __, service in view.services()]
    with contextlib.ExitStack() as stack:
        processes = [
            # In a session of its own, so that Ctrl-C stops an answer and not the model. Closing its input ends it.
            stack.enter_context(
                subprocess.Popen(
                    [machine.node_program, "run", service["name"], "--attached"],
                    stdin=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
            )
            for service in services
            if states[service["name"]]["state"] in ("stopped", "failed")
        ]
        with err.status("Loading the model"):
            machine.node("wait", services=services)
        yield processes
