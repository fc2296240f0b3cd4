"""Options that several verbs share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Inventory = Annotated[
    Path | None,
    Option(
        "--inventory",
        "-i",
        envvar="LLAMAHERD_INVENTORY",
        metavar="FOLDER",
        help="The cluster folder. Default: the current folder if it is one, else this machine alone.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Allow measurements that pause a model that is being served.")]
Context = Annotated[int | None, Option(min=1, help="Tokens per request. Default: 4096, or the model's own if less.")]
Users = Annotated[int | None, Option(min=1, help="Concurrent requests to plan for. Default: 1.")]
AskBecomePass = Annotated[bool, Option("--ask-become-pass", "-K", help="Ask for the hosts' sudo password.")]
AskVaultPass = Annotated[bool, Option("--ask-vault-pass", "-J", help="Ask for the Ansible Vault password.")]
