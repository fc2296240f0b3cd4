"""The user's known_hosts, read by OpenSSH's own tool so that hashed names and patterns match."""

import subprocess
from pathlib import Path

import paramiko

from .destination import Destination


def known_keys(destination: Destination) -> list[tuple[str, str]]:
    """The type and the base64 text of each key on record for this host."""
    files = f"{destination.setting('userknownhostsfile')} {destination.setting('globalknownhostsfile')}".split()
    keys = []
    for file in files:
        search = ["ssh-keygen", "-F", _name(destination), "-f", str(Path(file).expanduser())]
        lines = subprocess.run(search, capture_output=True, text=True, check=False).stdout.splitlines()
        entries = (line.split() for line in lines if not line.startswith(("#", "@")))
        keys += [(entry[1], entry[2]) for entry in entries]
    return keys


def remember(destination: Destination, key: paramiko.PKey) -> None:
    file = Path(destination.setting("userknownhostsfile").split()[0]).expanduser()
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    name = _name(destination)
    if destination.setting("hashknownhosts") == "yes":
        name = paramiko.HostKeys.hash_host(name)
    is_mid_line = file.exists() and file.read_bytes()[-1:] not in (b"", b"\n")
    with file.open("a") as known_hosts:
        known_hosts.write("\n" * is_mid_line + f"{name} {key.get_name()} {key.get_base64()}\n")


def _name(destination: Destination) -> str:
    host, port = destination.setting("hostname"), destination.setting("port")
    return destination.setting("hostkeyalias") or (host if port == "22" else f"[{host}]:{port}")
