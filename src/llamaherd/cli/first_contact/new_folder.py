"""The files of a new cluster folder."""

import re
import shlex
from pathlib import Path
from typing import Any

import yaml
from ansible.parsing.vault import VaultLib, VaultSecret

from llamaherd.errors import Refusal

from .visit import Visit

_GROUPS = ("all", "ungrouped", "controller", "nodes")
_MODELS = """\
---
# What to serve. `llamaherd up MODEL` edits this list.
llamaherd_models: []
"""


class _Encrypted(str):
    pass


class _Dumper(yaml.SafeDumper):
    """Writes Ansible's tags: !vault, and !unsafe on a path that would otherwise be read as a template."""

    def text(self, value: str) -> yaml.ScalarNode:
        if isinstance(value, _Encrypted):
            return self.represent_scalar("!vault", str(value), style="|")
        return self.represent_scalar("!unsafe", value) if "{" in value else self.represent_str(value)


_Dumper.add_representer(str, _Dumper.text)
_Dumper.add_representer(_Encrypted, _Dumper.text)


def check_is_free(folder: Path) -> None:
    """Ansible reads every visible file in the folder as inventory, so there may be none."""
    if folder.exists() and not folder.is_dir():
        raise Refusal(f"{folder} is a file. Name a new folder first: llamaherd init FOLDER HOST...")
    if found := next(folder.glob("[!.]*"), None):
        raise Refusal(
            f"{folder} already holds {found.name}, and init overwrites nothing. Edit it, or name a new folder."
        )


def host_names(visits: list[Visit]) -> list[str]:
    """The name that was typed; for an address, the machine's own name, if no other host has it."""
    typed = [visit.destination.host for visit in visits]
    wanted = [
        host if typed.count(host) == 1 and not re.fullmatch(r"[\d.]+|.*:.*", host) else visit.first_look["hostname"]
        for host, visit in zip(typed, visits, strict=True)
    ]
    return [
        name
        if wanted.count(name) == 1 and re.fullmatch(r"\w[\w.-]*", name, re.ASCII) and name not in _GROUPS
        else str(visit.destination).replace(":", "-")
        for name, visit in zip(wanted, visits, strict=True)
    ]


def inventory(hosts: dict[str, Visit], controller: str, nodes: list[str]) -> str:
    return _yaml(
        {
            "all": {"hosts": {name: _connection(visit) for name, visit in hosts.items()}},
            "controller": {"hosts": {controller: {}}},
            "nodes": {"hosts": {name: {} for name in nodes}},
        }
    )


def sudo_password_file(password: str, vault_password: str) -> str:
    encrypted = VaultLib().encrypt(password, VaultSecret(vault_password.encode()))
    return _yaml({"ansible_become_password": _Encrypted(encrypted.decode())})


def write(folder: Path, inventory: str, settings: dict[str, Any], host_files: dict[str, str]) -> None:
    files = {
        **{f"host_vars/{name}.yml": text for name, text in host_files.items()},
        "group_vars/all/models.yml": _MODELS,
        "group_vars/all/settings.yml": _yaml(settings),
        "hosts.yml": inventory,
    }
    try:
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("x", encoding="utf-8") as file:
                file.write(text)
    except OSError as error:
        raise Refusal(f"{error.filename} cannot be written: {error.strerror}. Name another folder.") from None


def _connection(visit: Visit) -> dict[str, Any]:
    """Only what was typed, so that the rest keeps following the SSH configuration. The user is always named."""
    destination = visit.destination
    variables = {
        "ansible_host": destination.host,
        "ansible_user": destination.setting("user"),
        "ansible_port": destination.port,
        "ansible_ssh_private_key_file": destination.key and str(destination.key),
        "ansible_ssh_common_args": destination.ssh_config and shlex.join(["-F", str(destination.ssh_config)]),
    }
    return {name: value for name, value in variables.items() if value}


def _yaml(data: dict[str, Any]) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, explicit_start=True, allow_unicode=True, width=200)
