from typing import Annotated

from typer import Argument

from llamaherd.cli.options import AskBecomePass, AskVaultPass, Inventory, Json


def pull(
    models: Annotated[list[str], Argument(help="OWNER/REPO[:QUANT], a URL, a GGUF file, or a known model's name.")],
    inventory: Inventory = None,
    as_json: Json = False,
    ask_become_pass: AskBecomePass = False,
    ask_vault_pass: AskVaultPass = False,
) -> None:
    """Fetch models into the store, or update them. What is being served stays as it is."""
    from llamaherd.cli.models_file import entry_for
    from llamaherd.cli.output import print_json, say
    from llamaherd.cli.runner import Runner
    from llamaherd.cluster.folder import Folder

    runner = Runner(Folder.find(inventory), ask_become_pass, ask_vault_pass)
    pulled = runner.run("pull", pull_entries=list(map(entry_for, models))).value("pulled")
    if as_json:
        print_json(pulled)
    else:
        say("\n".join(f"pulled {it['name']}" if it["fetched"] else f"{it['name']} is up to date" for it in pulled))
