from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

_A_FILE: dict[str, Any] = {"metavar": "FILE", "exists": True, "dir_okay": False, "resolve_path": True}


def init(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="The cluster folder to write.")],
    hosts: Annotated[list[str], Argument(metavar="[user@]HOST[:port]...", help="The nodes.")],
    controller: Annotated[
        str | None,
        Option(
            metavar="HOST", help="Holds the models and the gateway. It need not be a node. Default: the first host."
        ),
    ] = None,
    key: Annotated[Path | None, Option(help="The private SSH key to log in with.", **_A_FILE)] = None,
    ssh_config: Annotated[Path | None, Option(help="Read this in place of ~/.ssh/config.", **_A_FILE)] = None,
    accept_host_keys: Annotated[
        bool, Option("--accept-host-keys", help="Trust new host keys without asking. A changed one is still refused.")
    ] = False,
) -> None:
    """Check SSH and sudo on each host, install your key, and write a cluster folder."""
    from llamaherd.cli.first_contact.destination import Destination
    from llamaherd.cli.first_contact.questions import Questions
    from llamaherd.cli.first_contact.setup import set_up

    if key and key.suffix == ".pub":
        key = key.with_suffix("")
    *nodes, chosen = (Destination.parse(text, key, ssh_config) for text in [*hosts, controller or hosts[0]])
    set_up(folder, nodes, chosen, Questions(accept_host_keys))
