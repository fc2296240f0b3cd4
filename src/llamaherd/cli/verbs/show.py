from typing import Annotated

from typer import Argument

from llamaherd.cli.options import Inventory, Json


def show(
    model: Annotated[str, Argument(help="A name or id from `list`, a served model's name, or a source.")],
    inventory: Inventory = None,
    as_json: Json = False,
) -> None:
    """Describe a model in the store."""
    from llamaherd.cli.library import Library
    from llamaherd.cli.model_tables import draw_details
    from llamaherd.cli.output import print_json
    from llamaherd.cli.view import View
    from llamaherd.cluster.folder import Folder

    library = Library(View(Folder.find(inventory)))
    (print_json if as_json else draw_details)(library.details(library.find(model)))
