import contextlib
import shutil
from typing import Annotated

from typer import Option

from llamaherd.cli.options import Json, Target


def reset(
    target: Target,
    limit: Annotated[str | None, Option(metavar="HOST,...", help="Only these nodes; the others go on serving.")] = None,
    models: Annotated[bool, Option("--models", help="Also delete the store, and unfinished batches.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
    as_json: Json = False,
) -> None:
    """Remove what was installed. Models stay unless you say otherwise."""
    from llamaherd.cli.output import agreed, print_json, say
    from llamaherd.cli.tunnel import close_every_tunnel
    from llamaherd.cli.vacating import vacate
    from llamaherd.errors import AddOnsFailed, Refusal

    if limit is not None and (models or not limit.strip(", ")):
        raise Refusal("--limit needs the names of nodes, and goes without --models: the store is on the controller.")
    folder = target.folder
    where = limit or ("this machine" if folder.is_local else f"every host of {folder.path}")
    what = "its services, its k3s with all workloads, and " + (
        "ALL STORED MODELS" if models else "its files but models"
    )
    if not yes and not agreed(f"Remove llamaherd from {where}, with {what}?"):
        raise Refusal("Nothing was removed. Confirm in a terminal, or with --yes.")
    runner = target.runner
    if limit:
        with contextlib.suppress(AddOnsFailed):  # the plan has moved all the same
            vacate(runner, False, "nfs_server,roster", llamaherd_leave=limit.replace(",", " ").split())
    outcome = runner.run("reset", *(("--limit", limit) if limit else ()), reset_confirm=True, reset_models=models)
    if not limit:
        close_every_tunnel(folder)
        shutil.rmtree(folder.cache)
    if as_json:
        print_json({"removed": outcome.value("removed")})
        return
    for host, removed in outcome.value("removed").items():
        say(f"{host}: {'reset' if removed else 'nothing was installed'}")
