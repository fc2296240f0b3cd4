from typing import Annotated

from typer import Argument

from llamaherd.cli.options import AskBecomePass, AskVaultPass, Inventory


def rm(
    models: Annotated[list[str], Argument(help="Names or ids from `list`, or sources.")],
    inventory: Inventory = None,
    ask_become_pass: AskBecomePass = False,
    ask_vault_pass: AskVaultPass = False,
) -> None:
    """Delete models from the store and the hosts. One that is in use is refused."""
    from llamaherd.cli.library import Library
    from llamaherd.cli.output import say
    from llamaherd.cli.runner import Runner
    from llamaherd.cli.view import View
    from llamaherd.cluster.folder import Folder
    from llamaherd.models.naming import stored_name

    runner = Runner(Folder.find(inventory), ask_become_pass, ask_vault_pass)
    library = Library(View(runner.folder, runner))
    keys = list(dict.fromkeys(map(library.find, models)))
    runner.run("rm", rm_source_keys=keys)
    say("\n".join(f"deleted {stored_name(library.stored[key])}" for key in keys))
