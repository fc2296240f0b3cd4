import contextlib
from typing import Annotated

from typer import Argument, Option

from llamaherd.cli.options import AskBecomePass, AskVaultPass, Context, Inventory, Json, Users, Yes


def up(
    model: Annotated[str | None, Argument(help="OWNER/REPO[:QUANT] on the hub, a URL, or a GGUF file.")] = None,
    inventory: Inventory = None,
    add: Annotated[bool, Option("--add", help="Serve MODEL beside the others, not in their place.")] = False,
    name: Annotated[str | None, Option(help="The model's id in the API. Default: from its source.")] = None,
    context: Context = None,
    users: Users = None,
    retune: Annotated[bool, Option("--retune", help="Calibrate and try the candidate plans again.")] = False,
    limit: Annotated[str | None, Option(metavar="HOSTS", help="Change only these hosts.")] = None,
    yes: Yes = False,
    as_json: Json = False,
    ask_become_pass: AskBecomePass = False,
    ask_vault_pass: AskVaultPass = False,
) -> None:
    """Set up whatever is missing, and serve."""
    from llamaherd.cli.bringup import bring_up, edited_models
    from llamaherd.cli.charts import draw_status
    from llamaherd.cli.clients import draw_clients
    from llamaherd.cli.foreground import serving_here
    from llamaherd.cli.health import health
    from llamaherd.cli.output import note, print_json
    from llamaherd.cli.runner import Runner
    from llamaherd.cli.view import View
    from llamaherd.cluster.folder import Folder
    from llamaherd.errors import HerdError

    folder = Folder.find(inventory)
    runner = Runner(folder, ask_become_pass, ask_vault_pass)
    with contextlib.ExitStack() as stack:
        if model or context or users:
            stack.enter_context(edited_models(runner, model, name, add, context=context, users=users)[0].saved())
        incomplete = bring_up(runner, *(("--limit", limit) if limit else ()), interrupt=yes, retune=retune)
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
    if incomplete:
        raise incomplete
