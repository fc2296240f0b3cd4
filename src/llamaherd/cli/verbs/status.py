from llamaherd.cli.options import Inventory, Json


def status(inventory: Inventory = None, as_json: Json = False) -> None:
    """Show the endpoint, and whether everything in the plan is running."""
    from llamaherd.cli.charts import draw_status
    from llamaherd.cli.health import health
    from llamaherd.cli.output import print_json
    from llamaherd.cli.view import View
    from llamaherd.cluster.folder import Folder

    (print_json if as_json else draw_status)(health(View(Folder.find(inventory))))
