from ..options import AskBecomePass, AskVaultPass, Inventory


def down(
    inventory: Inventory = None, ask_become_pass: AskBecomePass = False, ask_vault_pass: AskVaultPass = False
) -> None:
    """Stop serving, also after a reboot. Builds, models and measurements stay."""
    from ..folder import Folder
    from ..output import say
    from ..runner import Runner
    from ..tunnel import close_every_tunnel

    folder = Folder.find(inventory)
    outcome = Runner(folder, ask_become_pass, ask_vault_pass).run("down")
    close_every_tunnel(folder)
    say("Stopped." if outcome.changed else "Nothing was running.")
