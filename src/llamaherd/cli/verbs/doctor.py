import contextlib
from typing import TYPE_CHECKING

import typer

from llamaherd.cli.options import Json, Target

if TYPE_CHECKING:
    from llamaherd.cluster.folder import Folder
    from llamaherd.scheduler.applied import ModelEntry


def doctor(target: Target, as_json: Json = False) -> None:
    """Show what each host is, what will be built for it, and what would stop `up`. Changes nothing."""
    from llamaherd.cli.host_report import host_lines
    from llamaherd.cli.limits import cluster_limits
    from llamaherd.cli.output import print_json, say
    from llamaherd.cluster.preflight.findings import refusal_text

    outcome = target.runner.run("doctor", tolerate_refusal=True)
    cluster, problems = outcome.value("ansible_facts")["llamaherd_cluster"], outcome.value("problems")
    limits = cluster_limits(cluster, _served_models(target.folder))
    if as_json:
        print_json(
            {"ready": not problems, "problems": problems, "notices": outcome.warnings, "limits": limits, **cluster}
        )
    else:
        for name in cluster["hosts"]:
            heading, *details = host_lines(cluster, name)
            say(heading, "bold")
            say("\n".join([*details, ""]))
        if limits:
            say("What limits speed", "bold")
            say("\n".join([*(f"  {text}" for text in limits), ""]))
        say(refusal_text(problems) if problems else "Nothing would stop `up`.", "red" if problems else "green")
    if problems:
        raise typer.Exit(2)


def _served_models(folder: "Folder") -> dict[str, "ModelEntry"]:
    """The applied plan's, if it can be read without another playbook."""
    from llamaherd.cli.view import View, cached_connections
    from llamaherd.errors import HerdError

    with contextlib.suppress(HerdError):  # the report says why the controller does not answer
        return View(folder).models if cached_connections(folder) else {}
    return {}
