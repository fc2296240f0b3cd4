from typing import Annotated

from typer import Argument

from llamaherd.cli.options import Target


def rm(target: Target, models: Annotated[list[str], Argument(help="Names or ids from `list`, or sources.")]) -> None:
    """Delete models from the store and the hosts. One that is in use is refused."""
    from llamaherd.cli.library import Library
    from llamaherd.cli.output import say
    from llamaherd.cli.view import View
    from llamaherd.models.naming import stored_name

    library = Library(View(target.folder, target.runner))
    keys = list(dict.fromkeys(map(library.find, models)))
    target.runner.run("rm", rm_source_keys=keys)
    say("\n".join(f"deleted {stored_name(library.stored[key])}" for key in keys))
