from typing import TYPE_CHECKING

from ..options import AskBecomePass, AskVaultPass, Inventory

if TYPE_CHECKING:
    from ..folder import Folder


def down(
    inventory: Inventory = None, ask_become_pass: AskBecomePass = False, ask_vault_pass: AskVaultPass = False
) -> None:
    """Stop serving, also after a reboot. Builds, models and measurements stay."""
    from ..folder import Folder
    from ..output import say
    from ..runner import Runner

    folder = Folder.find(inventory)
    outcome = Runner(folder, ask_become_pass, ask_vault_pass).run("down")
    close_every_tunnel(folder)
    say("Stopped." if outcome.changed else "Nothing was running.")


def close_every_tunnel(folder: "Folder") -> None:
    from ansible_collections.llamaherd.cluster.plugins.plugin_utils.contacts import Contacts

    from ..tunnel import close_tunnels

    if contacts := Contacts.load(folder.cache, newer_than=0):
        for host in contacts.ssh:
            close_tunnels(contacts.remote(host))
