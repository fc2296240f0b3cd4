from llamaherd.cli.options import Inventory, Json


def list_(inventory: Inventory = None, as_json: Json = False) -> None:
    """List the models in the store."""
    from llamaherd.cli.library import Library
    from llamaherd.cli.model_tables import draw_list
    from llamaherd.cli.output import print_json
    from llamaherd.cli.view import View
    from llamaherd.cluster.folder import Folder

    (print_json if as_json else draw_list)(Library(View(Folder.find(inventory))).listing())
