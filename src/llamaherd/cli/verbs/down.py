from llamaherd.cli.options import AskBecomePass, AskVaultPass, Inventory


def down(
    inventory: Inventory = None, ask_become_pass: AskBecomePass = False, ask_vault_pass: AskVaultPass = False
) -> None:
    """Stop serving, also after a reboot. Builds, models and measurements stay."""
    from llamaherd.cli.output import say
    from llamaherd.cli.runner import Runner
    from llamaherd.cli.tunnel import close_every_tunnel
    from llamaherd.cluster.folder import Folder

    folder = Folder.find(inventory)
    outcome = Runner(folder, ask_become_pass, ask_vault_pass).run("down")
    close_every_tunnel(folder)
    say("Stopped." if outcome.changed else "Nothing was running.")
