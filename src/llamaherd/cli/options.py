"""Options that several verbs share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from llamaherd.cluster.folder import Folder

    from .runner import Runner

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


@dataclass
class Target:
    """The cluster that a verb runs playbooks on. Nothing is imported, read or asked for until it is needed."""

    inventory: Inventory = None
    ask_become_pass: AskBecomePass = False
    ask_vault_pass: AskVaultPass = False

    @cached_property
    def folder(self) -> "Folder":
        from llamaherd.cluster.folder import Folder

        return Folder.find(self.inventory)

    @cached_property
    def runner(self) -> "Runner":
        from .runner import Runner

        return Runner(self.folder, self.ask_become_pass, self.ask_vault_pass)


def with_target_options(verb: Callable[..., None]) -> Callable[..., None]:
    """Typer has no groups of options, so a first parameter `target` is shown to it as the fields of Target."""
    first, *own = inspect.signature(verb).parameters.values()
    if first.annotation is not Target:
        return verb
    inventory, *passwords = shared = inspect.signature(Target).parameters.values()

    @wraps(verb)
    def command(**given: Any) -> None:
        verb(Target(*(given.pop(it.name) for it in shared)), **given)

    shown = [it.replace(kind=it.KEYWORD_ONLY) for it in (inventory, *own, *passwords)]
    command.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    return command
