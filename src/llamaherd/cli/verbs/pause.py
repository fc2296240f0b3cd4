from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from llamaherd.cli.options import AskBecomePass, AskVaultPass, Inventory, Json

if TYPE_CHECKING:
    from llamaherd.cluster.folder import Folder

Nodes = Annotated[list[str], Argument(metavar="HOST...", help="Nodes, by their names in the inventory.")]


def pause(
    hosts: Nodes,
    inventory: Inventory = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Stop serving if the other nodes cannot hold the models.")] = False,
    as_json: Json = False,
    ask_become_pass: AskBecomePass = False,
    ask_vault_pass: AskVaultPass = False,
) -> None:
    """Free a machine, and serve on the others until it is resumed."""
    from llamaherd.cli.runner import Runner
    from llamaherd.cli.vacating import vacate
    from llamaherd.cluster.folder import Folder

    folder = Folder.find(inventory)
    vacate(Runner(folder, ask_become_pass, ask_vault_pass), yes, "roster", llamaherd_pause=hosts)
    _show_status(folder, as_json)


def resume(
    hosts: Nodes,
    inventory: Inventory = None,
    as_json: Json = False,
    ask_become_pass: AskBecomePass = False,
    ask_vault_pass: AskVaultPass = False,
) -> None:
    """Take a paused machine back, and serve."""
    from llamaherd.cli.runner import Runner
    from llamaherd.cluster.folder import Folder

    folder = Folder.find(inventory)
    Runner(folder, ask_become_pass, ask_vault_pass).run("site", llamaherd_resume=hosts)
    _show_status(folder, as_json)


def _show_status(folder: "Folder", as_json: bool) -> None:
    from llamaherd.cli.charts import draw_status
    from llamaherd.cli.health import health
    from llamaherd.cli.output import print_json
    from llamaherd.cli.view import View

    (print_json if as_json else draw_status)(health(View(folder)))
