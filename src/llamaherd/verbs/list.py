from ..options import Inventory, Json


def list_(inventory: Inventory = None, as_json: Json = False) -> None:
    """List the models in the store."""
    from ..folder import Folder
    from ..library import Library
    from ..model_tables import draw_list
    from ..output import print_json
    from ..view import View

    (print_json if as_json else draw_list)(Library(View(Folder.find(inventory))).listing())
