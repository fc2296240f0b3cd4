"""A task's connection, become method and environment, as a Remote that reaches the host in the same way."""

import getpass
import os
import shlex
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.plugins.loader import get_shell_plugin

from llamaherd.digest import digest
from llamaherd.remote.host import Become, Remote

# ssh also asks it whether to trust an unknown host key.
_ASKPASS = """#!/bin/sh
case "$1" in *yes/no*) echo no ;; *) printf '%s\\n' "$LLAMAHERD_SSH_PASSWORD" ;; esac
"""


def remote_of(name: str, connection: Any, environment: dict[str, Any]) -> Remote:
    is_ssh = connection.transport == "ssh"
    user = connection.get_option("remote_user") if is_ssh else getpass.getuser()
    password = is_ssh and connection.get_option("password")
    becomes = connection.become and connection.become.get_option("become_user") != user
    return Remote(
        name,
        ssh=_ssh_command(connection.get_option) if is_ssh else [],
        become=_become(connection.become) if becomes else None,
        ssh_environment=_askpass(str(password)) if password else {},
        environment={key: str(value) for key, value in environment.items()},
    )


def _ssh_command(option: Any) -> list[str]:
    """In Ansible's order, since ssh takes the first value of each option."""
    key, provider, asks = option("private_key_file"), option("pkcs11_provider"), bool(option("password"))
    settings = {
        "StrictHostKeyChecking": not option("host_key_checking") and "no",
        "Port": option("port"),
        "IdentityFile": key and f'"{os.path.expanduser(key)}"',
        "PKCS11Provider": provider,
        "KbdInteractiveAuthentication": (provider or not asks) and "no",
        "PasswordAuthentication": (provider or not asks) and "no",
        "NumberOfPasswordPrompts": 1,
        "User": option("remote_user") and f'"{option("remote_user")}"',
        "ConnectTimeout": option("timeout"),
    }
    words = [option("ssh_executable"), *shlex.split(option("ssh_args") or "")]
    words += [word for name, value in settings.items() if value for word in ("-o", f"{name}={value}")]
    words += [word for name in ("ssh_common_args", "ssh_extra_args") for word in shlex.split(option(name) or "")]
    if "controlpersist" in " ".join(words).lower():
        folder = Path(option("control_path_dir")).expanduser()
        folder.mkdir(0o700, parents=True, exist_ok=True)
        path = option("control_path") or f"%(directory)s/{digest([words, option('host')])[:10]}"
        words += ["-o", f'ControlPath="{path % {"directory": folder}}"']
    return [*map(str, words), "-T", str(option("host"))]


def _become(method: Any) -> Become:
    command = method.build_become_command(Become.PLACEHOLDER, get_shell_plugin(executable="/bin/sh"))
    # Ansible has a mark echoed and a prompt shown. Either would end up among a command's own output.
    command = command.replace(method.success, "> /dev/null")
    if isinstance(method.prompt, str) and method.prompt:
        command = command.replace(method.prompt, "")
    password = method.has_option("become_pass") and method.get_option("become_pass")
    return Become(command, str(password) if password else None)


def _askpass(password: str) -> dict[str, str]:
    script = Path(constants.DEFAULT_LOCAL_TMP, f"askpass-{os.getpid()}")
    script.write_text(_ASKPASS)
    script.chmod(0o700)
    return {"SSH_ASKPASS": str(script), "SSH_ASKPASS_REQUIRE": "force", "LLAMAHERD_SSH_PASSWORD": password}
