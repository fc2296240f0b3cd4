"""Everything that init asks. Without a terminal it asks nothing, and the answer is no."""

import sys
from collections.abc import Iterator

import typer

from llamaherd.cli.output import agreed, note

TRIES = 3


class Questions:
    def __init__(self, accept_host_keys: bool) -> None:
        self.can_ask = sys.stdin.isatty()
        self._accept_host_keys = accept_host_keys
        self._last_password = ""

    def trusts(self, description: str) -> bool:
        if self._accept_host_keys:
            note(f"{description} Accepted.")
        return self._accept_host_keys or agreed(f"{description} Trust it?")

    def passwords(self, prompt: str) -> Iterator[str]:
        """One for each try. A host is sent another host's password only if the user says so."""
        for attempt in range(TRIES if self.can_ask else 0):
            if attempt:
                note("That was not accepted.")
            last = "" if attempt else self._last_password
            text = f"{prompt} (Enter for the last one)" if last else prompt
            self._last_password = typer.prompt(text, last or None, hide_input=True, show_default=False, err=True)
            yield self._last_password

    def vault_password(self) -> str:
        note("The hosts' sudo passwords differ, so they will be kept in the cluster folder, encrypted.")
        return str(typer.prompt("New Vault password", hide_input=True, confirmation_prompt=True, err=True))
