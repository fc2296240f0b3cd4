from ..options import Inventory, Json


def ps(inventory: Inventory = None, as_json: Json = False) -> None:
    """List the models that are being served."""
    from ..folder import Folder
    from ..library import running
    from ..model_tables import draw_running
    from ..output import print_json
    from ..view import View

    (print_json if as_json else draw_running)(running(View(Folder.find(inventory))))
