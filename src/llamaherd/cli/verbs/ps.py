from llamaherd.cli.options import Inventory, Json


def ps(inventory: Inventory = None, as_json: Json = False) -> None:
    """List the models that are being served."""
    from llamaherd.cli.library import running
    from llamaherd.cli.model_tables import draw_running
    from llamaherd.cli.output import print_json
    from llamaherd.cli.view import View
    from llamaherd.cluster.folder import Folder

    (print_json if as_json else draw_running)(running(View(Folder.find(inventory))))
