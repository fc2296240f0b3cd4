"""Commands on a host over plain OpenSSH, for work that streams or spans hosts and so fits no Ansible task."""

import contextlib
import hashlib
import json
import os
import shlex
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import IO, Any, TypeVar

from llamaherd.errors import HerdError
from llamaherd.node.endings import ending, killer
from llamaherd.node.service import DRAFT

Item = TypeVar("Item")
Result = TypeVar("Result")

SSH_FAILED = 255
# A host that loses its power or its network closes no connection. With these, SSH gives it up after a minute.
KEEP_ALIVE = ("-o", "ServerAliveInterval=10", "-o", "ServerAliveCountMax=5")
# sudo reads its password only when it needs one, so the command first skips everything up to this line.
_INPUT_FOLLOWS = "llamaherd-input-follows"
_SKIP_PASSWORD = f'while read -r line && [ "$line" != {_INPUT_FOLLOWS} ]; do :; done; exec "$@"'
_WHEN_TOLD = 'IFS= read -r request; echo ready; read -r go; printf %s "$request" | "$@" > /dev/null'
# A connection that is cut looks like the end of the input.
_WRITE = f"""
umask 022; folder=$(dirname "$1"); mkdir -p "$folder"
draft=$folder/{DRAFT}$$; trap 'rm -f "$draft"' EXIT
rm -f "$draft"; umask "$4"; cat > "$draft"
[ "$(stat -c %s "$draft") $(sha256sum < "$draft")" = "$2 $3  -" ] || {{ echo "$1 did not arrive whole" >&2; exit 1; }}
[ -z "$5" ] || chmod +x "$draft"
[ -z "$6" ] || chgrp "$6" "$draft"
sync "$draft"; mv -T "$draft" "$1"; sync "$folder" 2> /dev/null || :
"""


class Unreachable(HerdError):
    """SSH could not log in, or the host did not answer in time."""


@dataclass(frozen=True)
class Remote:
    name: str
    ssh: Sequence[str] = ()  # the whole command line up to and including the host; empty for this machine
    data_dir: str = ""
    sudo: bool = False
    sudo_password: str | None = field(default=None, repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    has_own_users: bool = False  # for services and builds; on one machine alone, all runs as its user

    def start(self, argv: Sequence[str], stdout: IO[bytes] | int | None = subprocess.PIPE) -> subprocess.Popen[bytes]:
        """Start a command whose standard input is ready to be written to."""
        asks_password = self.sudo and self.sudo_password
        if asks_password:
            argv = ["sudo", "-S", "-k", "-p", "", "sh", "-c", _SKIP_PASSWORD, "sh", *argv]
        elif self.sudo:
            argv = ["sudo", "-n", *argv]
        process = subprocess.Popen(
            [*self.ssh[:-1], *KEEP_ALIVE, *self.ssh[-1:], shlex.join(argv)] if self.ssh else argv,
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=subprocess.PIPE,
            env={**os.environ, **self.env},
        )
        if asks_password:
            send_line(process, f"{self.sudo_password}\n{_INPUT_FOLLOWS}")
        return process

    def finish(self, process: subprocess.Popen[bytes], stdin: bytes = b"", timeout: float | None = None) -> bytes:
        """Wait for a started command and return its output."""
        try:
            output, errors = process.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
            raise Unreachable(f"{self.name}: no answer within {timeout:.0f} s") from None
        if process.returncode:
            kind = Unreachable if self.ssh and process.returncode == SSH_FAILED else HerdError
            reason = errors.decode(errors="replace").strip()
            if kind is Unreachable:
                reason = reason or "the SSH connection was lost"
            elif killer(process.returncode) or not reason:
                reason = f"a command {ending(process.returncode)}. {reason}".strip()
            raise kind(f"{self.name}: {reason}")
        return output

    def run(self, argv: Sequence[str], stdin: bytes = b"", timeout: float | None = None) -> bytes:
        return self.finish(self.start(argv), stdin, timeout)

    def shell(self, script: str, *arguments: str, stdin: bytes = b"", timeout: float | None = None) -> str:
        """Run a fixed script. Values travel as $1, $2 and so on, so they are never read as code."""
        return self.run(["sh", "-ec", script, "sh", *arguments], stdin, timeout).decode()

    def write(self, path: str, content: bytes, mode: int = 0o644, group: str = "") -> None:
        """Replace a file, once all of its new content has arrived and is on the disk."""
        checksum, umask = hashlib.sha256(content).hexdigest(), f"{0o777 & ~mode:03o}"
        self.shell(_WRITE, path, str(len(content)), checksum, umask, "x" * (mode & 1), group, stdin=content)

    def uncompressed(self) -> "Remote":
        """Ansible's shared connection is compressed, which slows bulk data down several times."""
        if not self.ssh:
            return self
        program, *options = (part for part in self.ssh if part != "-C")
        return replace(self, ssh=[program, "-o", "ControlPath=none", *options])

    @property
    def node_program(self) -> str:
        return f"{self.data_dir}/bin/llamaherd-node"

    def node(self, verb: str, timeout: float | None = None, **request: Any) -> Any:
        """Ask this host's llamaherd-node; both the request and the answer are JSON."""
        return json.loads(self.run([self.node_program, verb], json.dumps(request).encode(), timeout))


def send_line(process: subprocess.Popen[bytes], text: str) -> None:
    """Unbuffered. If the command has ended already, `finish` says why."""
    assert process.stdin
    with contextlib.suppress(BrokenPipeError):
        os.write(process.stdin.fileno(), f"{text}\n".encode())


def all_or_none(commands: Sequence[tuple[Remote, Sequence[str], Any]]) -> None:
    """Run commands, each with a JSON input. They start once all are ready, and from then on need no connection."""
    processes = [remote.start(["sh", "-ec", _WHEN_TOLD, "sh", *argv]) for remote, argv, _ in commands]
    try:
        for (remote, _, request), process in zip(commands, processes, strict=True):
            assert process.stdout
            send_line(process, json.dumps(request))
            if not process.stdout.readline():
                remote.finish(process)
        for process in processes:
            send_line(process, "go")
        for (remote, _, _), process in zip(commands, processes, strict=True):
            remote.finish(process)
    finally:
        for process in processes:
            process.kill()


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    with ThreadPoolExecutor(max_workers=32) as pool:
        return list(pool.map(work, items))
