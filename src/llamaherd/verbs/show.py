from typing import Annotated

from typer import Argument

from ..options import Inventory, Json


def show(
    model: Annotated[str, Argument(help="A name or id from `list`, a served model's name, or a source.")],
    inventory: Inventory = None,
    as_json: Json = False,
) -> None:
    """Describe a model in the store."""
    from ..folder import Folder
    from ..library import Library
    from ..model_tables import draw_details
    from ..output import print_json
    from ..view import View

    library = Library(View(Folder.find(inventory)))
    (print_json if as_json else draw_details)(library.details(library.find(model)))
