from typing import Annotated

from typer import Argument

from llamaherd.cli.options import Json, Target


def pull(
    target: Target,
    models: Annotated[list[str], Argument(help="OWNER/REPO[:QUANT], a URL, a GGUF file, or a known model's name.")],
    as_json: Json = False,
) -> None:
    """Fetch models into the store, or update them. What is being served stays as it is."""
    from llamaherd.cli.models_file import entry_for
    from llamaherd.cli.output import print_json, say

    pulled = target.runner.run("pull", pull_entries=list(map(entry_for, models))).value("pulled")
    if as_json:
        print_json(pulled)
    else:
        say("\n".join(f"pulled {it['name']}" if it["fetched"] else f"{it['name']} is up to date" for it in pulled))
