import contextlib
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from llamaherd.cli.options import Context, Json, Target, Users, Yes

if TYPE_CHECKING:
    from llamaherd.cluster.folder import Folder


def up(
    target: Target,
    model: Annotated[str | None, Argument(help="OWNER/REPO[:QUANT] on the hub, a URL, or a GGUF file.")] = None,
    add: Annotated[bool, Option("--add", help="Serve MODEL beside the others, not in their place.")] = False,
    name: Annotated[str | None, Option(help="The model's id in the API. Default: from its source.")] = None,
    context: Context = None,
    users: Users = None,
    retune: Annotated[bool, Option("--retune", help="Calibrate and try the candidate plans again.")] = False,
    limit: Annotated[str | None, Option(metavar="HOSTS", help="Change only these hosts.")] = None,
    tags: Annotated[list[str] | None, Option("--tags", "-t", metavar="ROLE,...", help="Run only these roles.")] = None,
    extra_vars: Annotated[
        list[str] | None, Option("--extra-vars", "-e", metavar="VARS", help="KEY=VALUE, YAML or @FILE, for this run.")
    ] = None,
    check: Annotated[bool, Option("--check", "-C", help="Change nothing, and show what would change.")] = False,
    diff: Annotated[bool, Option("--diff", "-D", help="Show the changes to files and units.")] = False,
    verbose: Annotated[int, Option("--verbose", "-v", count=True, help="Show Ansible's output. Up to -vvvv.")] = 0,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Set up whatever is missing, and serve."""
    from llamaherd.cli.bringup import bring_up, edited_models
    from llamaherd.cli.output import print_json, say
    from llamaherd.cli.view import View

    folder, runner = target.folder, target.runner
    flags = ["--check"] * check + ["--diff"] * diff + ["-v"] * verbose
    runner.arguments, runner.shows_ansible = flags + [f"--extra-vars={it}" for it in extra_vars or []], bool(flags)
    selection = [f"--tags={it}" for it in tags or []] + ([f"--limit={limit}"] if limit else [])
    models = (
        edited_models(runner, model, name, add, context=context, users=users)[0] if model or context or users else None
    )
    if check:
        with models.as_draft() if models else contextlib.nullcontext() as draft:
            changed = runner.run("site", *selection, *[f"--extra-vars=@{draft}"] * bool(draft)).changed
        verdict = "`up` would change what is shown above." if changed else "`up` would change nothing."
        return print_json({"changed": changed}) if as_json else say(verdict)
    with models.saved() if models else contextlib.nullcontext():
        incomplete = bring_up(runner, *selection, interrupt=yes, retune=retune)

    # With tags, the roles that were left out may have work to do first.
    if not tags or ((view := View(folder, runner)).plan and view.is_in_place):
        _show(folder, as_json)
    elif as_json:
        print_json({"healthy": False})
    if incomplete:
        raise incomplete
    return None


def _show(folder: "Folder", as_json: bool) -> None:
    from llamaherd.cli.charts import draw_status
    from llamaherd.cli.clients import draw_clients
    from llamaherd.cli.foreground import serving_here
    from llamaherd.cli.health import health
    from llamaherd.cli.output import note, print_json
    from llamaherd.cli.view import View
    from llamaherd.errors import HerdError

    with contextlib.ExitStack() as stack:
        processes = stack.enter_context(serving_here(View(folder))) if folder.is_local else []
        view = View(folder)
        status = health(view)
        (print_json if as_json else draw_status)(status)
        if not as_json:
            draw_clients(view, status["endpoint"], status["api_key_file"])
        if processes:
            note("\nServing until Ctrl-C.")
            with contextlib.suppress(KeyboardInterrupt):
                if processes[0].wait():
                    raise HerdError("The model has stopped. `llamaherd logs` says why.")
