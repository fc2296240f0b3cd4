"""An SSH tunnel to what only a host itself can reach. It stays open for other clients until `down`."""

import socket
import subprocess
from pathlib import Path

from llamaherd.cluster.folder import Folder, user_cache
from llamaherd.digest import digest
from llamaherd.errors import HerdError
from llamaherd.remote.connections import Connections
from llamaherd.remote.host import Remote


def open_tunnel(remote: Remote, port: int, address: str = "127.0.0.1", wanted_port: int = 0) -> int:
    """The local port that leads to `address` and `port`, as the host sees them."""
    target, wanted_port = digest([address, port])[:6], wanted_port or port
    for control in _controls(remote, f"{target}-*"):
        if _ssh(remote, control, "-O", "check") == 0:
            return int(control.name.rpartition("-")[2])
        control.unlink(missing_ok=True)
    with socket.socket() as free:
        if free.connect_ex(("127.0.0.1", wanted_port)) != 0:
            local_port = wanted_port  # the same on every day, so that clients can keep their settings
        else:
            with socket.create_server(("127.0.0.1", 0)) as other:
                local_port = other.getsockname()[1]
    options = ["ControlMaster=yes", "ControlPersist=yes", "ExitOnForwardFailure=yes", "ServerAliveInterval=30"]
    forward = ["-f", "-N", "-L", f"127.0.0.1:{local_port}:{address}:{port}", *(f"-o{option}" for option in options)]
    if _ssh(remote, _folder() / f"{digest(remote.ssh)}-{target}-{local_port}", *forward):
        raise HerdError(f"{remote.name}: SSH could not forward port {port}. Set AllowTcpForwarding in its sshd_config.")
    return local_port


def close_tunnels(remote: Remote) -> None:
    for control in _controls(remote, "*"):
        _ssh(remote, control, "-O", "exit")


def close_every_tunnel(folder: Folder) -> None:
    if connections := Connections.load(folder.cache):
        for host in connections.ssh:
            close_tunnels(connections.remote(host))


def _folder() -> Path:
    folder = user_cache() / "tunnels"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def _controls(remote: Remote, pattern: str) -> list[Path]:
    return list(_folder().glob(f"{digest(remote.ssh)}-{pattern}"))


def _ssh(remote: Remote, control: Path, *arguments: str) -> int:
    # ssh keeps the first value of an option, so ours go before the cached ones.
    program, *rest = remote.ssh
    quiet = subprocess.DEVNULL
    argv = [program, f"-oControlPath={control}", *arguments, *rest]
    return subprocess.run(argv, stdin=quiet, stdout=quiet, stderr=quiet, check=False).returncode
