from typing import Annotated

from typer import Argument, Option

from llamaherd.cli.options import Json, Target

from .status import status

Nodes = Annotated[list[str], Argument(metavar="HOST...", help="Nodes, by their names in the inventory.")]


def pause(
    target: Target,
    hosts: Nodes,
    yes: Annotated[bool, Option("--yes", "-y", help="Stop serving if the other nodes cannot hold the models.")] = False,
    as_json: Json = False,
) -> None:
    """Free a machine, and serve on the others until it is resumed."""
    from llamaherd.cli.vacating import vacate

    vacate(target.runner, yes, "roster", llamaherd_pause=hosts)
    status(target.inventory, as_json)


def resume(target: Target, hosts: Nodes, as_json: Json = False) -> None:
    """Take a paused machine back, and serve."""
    target.runner.run("site", llamaherd_resume=hosts)
    status(target.inventory, as_json)
