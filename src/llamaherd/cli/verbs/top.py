from typing import Annotated

from typer import Option

from llamaherd.cli.options import Inventory, Json


def top(
    inventory: Inventory = None,
    interval: Annotated[float, Option(min=0.5, max=60, help="Seconds between two readings.")] = 1,
    as_json: Json = False,
) -> None:
    """Watch every device's load, memory, heat and watts, and see what limits speed. Off a terminal: one sample."""
    import contextlib
    import sys

    from llamaherd.cli.monitor import Monitor
    from llamaherd.cli.output import out, print_json
    from llamaherd.cli.top_screen import draw_live, draw_once
    from llamaherd.cli.view import View
    from llamaherd.cluster.folder import Folder
    from llamaherd.remote.connections import api_key_file

    view = View(Folder.find(inventory))
    remotes = list(map(view.connections.remote, view.connections.ssh))
    key = view.api_key if api_key_file(view.folder.cache).exists() else ""
    with contextlib.closing(Monitor(remotes, view.controller.name, interval, key)) as monitor:
        if out.is_terminal and sys.stdin.isatty() and not as_json:
            with contextlib.suppress(KeyboardInterrupt):
                draw_live(monitor.look)
        else:
            monitor.settle()
            (print_json if as_json else draw_once)(monitor.look())
