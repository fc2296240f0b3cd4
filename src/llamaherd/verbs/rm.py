from typing import Annotated

from typer import Argument

from ..options import AskBecomePass, AskVaultPass, Inventory


def rm(
    models: Annotated[list[str], Argument(help="Names or ids from `list`, or sources.")],
    inventory: Inventory = None,
    ask_become_pass: AskBecomePass = False,
    ask_vault_pass: AskVaultPass = False,
) -> None:
    """Delete models from the store and the hosts. One that is in use is refused."""
    from ansible_collections.llamaherd.cluster.plugins.plugin_utils.naming import stored_name

    from ..folder import Folder
    from ..library import Library
    from ..output import say
    from ..runner import Runner
    from ..view import View

    runner = Runner(Folder.find(inventory), ask_become_pass, ask_vault_pass)
    library = Library(View(runner.folder, runner))
    keys = list(dict.fromkeys(map(library.find, models)))
    runner.run("rm", rm_source_keys=keys)
    say("\n".join(f"deleted {stored_name(library.stored[key])}" for key in keys))
