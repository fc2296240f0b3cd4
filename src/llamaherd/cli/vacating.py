"""What `pause` and `reset --limit` share: move the plan off some nodes."""

from typing import Any

from llamaherd.errors import Refusal

from .output import agreed
from .runner import Runner
from .view import View


def vacate(runner: Runner, may_stop: bool, tags_if_down: str, **nodes: Any) -> None:
    """A cluster that is down stays down. So does one that cannot serve without the nodes, if the user agrees."""
    if runner.folder.is_local:
        raise Refusal("This machine is the only node. Stop it with `llamaherd down`, or name a cluster with -i FOLDER.")
    if View(runner.folder, runner).plan.get("serving"):
        outcome = runner.run("site", tolerate_refusal=True, **nodes)
        if not outcome.refused:
            return
        reason = "\n".join(outcome.failures)
        if not outcome.value("lacks_nodes"):
            raise Refusal(reason)
        if not may_stop and not agreed(f"{reason}\nStop serving altogether?"):
            raise Refusal(f"{reason}\nNothing has changed. To go on without serving, run `llamaherd down` first.")
        runner.run("down")
    runner.run("site", "--tags", tags_if_down, **nodes)
