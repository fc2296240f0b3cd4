"""Commands on a host over plain OpenSSH, for work that streams or spans hosts and so fits no Ansible task."""

import contextlib
import hashlib
import json
import os
import re
import shlex
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, Self, TypeVar

from llamaherd.errors import HerdError
from llamaherd.node.endings import ending, killer
from llamaherd.node.service import DRAFT

Item = TypeVar("Item")
Result = TypeVar("Result")

SSH_FAILED = 255
# A host that loses its power or its network closes no connection. With these, SSH gives it up after a minute.
KEEP_ALIVE = ("-o", "ServerAliveInterval=10", "-o", "ServerAliveCountMax=5")
# A password is read only when it is needed, so the command first skips everything up to this line.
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
class Become:
    """How a login becomes root: with sudo, su or any other of Ansible's become methods."""

    PLACEHOLDER = "<llamaherd'command>"

    command: str  # for the shell. The placeholder's quote shows how a command must be quoted in its place.
    password: str | None = field(default=None, repr=False)

    @classmethod
    def sudo(cls, password: str | None = None) -> Self:
        flags = ["-S", "-k", "-p", ""] if password else ["-n"]
        return cls(shlex.join(["sudo", *flags, "sh", "-c", cls.PLACEHOLDER]), password)

    def around(self, argv: Sequence[str]) -> str:
        argv = ["sh", "-c", _SKIP_PASSWORD, "sh", *argv] if self.password else argv
        before, quote, after = re.split("<llamaherd(.*)command>", self.command)
        return before + f"exec {shlex.join(argv)}".replace("'", quote) + after


@dataclass(frozen=True)
class Remote:
    name: str
    ssh: Sequence[str] = ()  # the whole command line up to and including the host; empty for this machine
    data_dir: str = ""
    become: Become | None = None
    ssh_environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)  # of commands on the host
    has_own_users: bool = False  # for services and builds; on one machine alone, all runs as its user

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        return cls(**{**record, "become": record["become"] and Become(**record["become"])})

    def start(self, argv: Sequence[str], stdout: IO[bytes] | int | None = subprocess.PIPE) -> subprocess.Popen[bytes]:
        """Start a command whose standard input is ready to be written to."""
        if self.environment:
            argv = ["env", *(f"{name}={value}" for name, value in self.environment.items()), *argv]
        command = self.become.around(argv) if self.become else shlex.join(argv)
        if self.ssh:
            argv = [*self.ssh[:-1], *KEEP_ALIVE, *self.ssh[-1:], command]
        elif self.become:
            argv = ["sh", "-c", command]
        process = subprocess.Popen(
            argv,
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=subprocess.PIPE,
            env={**os.environ, **self.ssh_environment},
        )
        if self.become and self.become.password:
            send_line(process, f"{self.become.password}\n{_INPUT_FOLLOWS}")
        return process

    def wait(
        self, process: subprocess.Popen[bytes], stdin: bytes = b"", timeout: float | None = None
    ) -> tuple[bytes, str]:
        """A started command's output and errors, whatever its exit status. Only the connection can fail."""
        try:
            output, errors = process.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
            raise Unreachable(f"{self.name}: no answer within {timeout:.0f} s") from None
        said = errors.decode(errors="replace").lstrip().removeprefix("Password: ")  # su's prompt
        if self.ssh and process.returncode == SSH_FAILED:
            raise Unreachable(f"{self.name}: {said.strip() or 'the SSH connection was lost'}")
        return output, said

    def finish(self, process: subprocess.Popen[bytes], stdin: bytes = b"", timeout: float | None = None) -> bytes:
        """Wait for a started command and return its output."""
        output, errors = self.wait(process, stdin, timeout)
        if process.returncode:
            reason = errors.strip()
            if killer(process.returncode) or not reason:
                reason = f"a command {ending(process.returncode)}. {reason}".strip()
            raise HerdError(f"{self.name}: {reason}")
        return output

    def run(self, argv: Sequence[str], stdin: bytes = b"", timeout: float | None = None) -> bytes:
        return self.finish(self.start(argv), stdin, timeout)

    def shell(self, script: str, *arguments: str, stdin: bytes = b"", timeout: float | None = None) -> str:
        """Run a fixed script. Values travel as $1, $2 and so on, so they are never read as code."""
        return self.run(["sh", "-ec", script, "sh", *arguments], stdin, timeout).decode()

    def exists(self, path: str | Path, test: str = "-e") -> bool:
        """`test` is an operator of test(1), such as -d for a folder."""
        return bool(self.shell(f'[ ! {test} "$1" ] || echo yes', str(path)))

    def read(self, path: str | Path) -> str:
        """Empty if there is no such file."""
        return self.shell('[ ! -e "$1" ] || cat "$1"', str(path))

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


CONTROL_MACHINE = Remote("the control machine")


def send_line(process: subprocess.Popen[bytes], text: str) -> None:
    """Unbuffered. If the command has ended already, `finish` says why."""
    assert process.stdin
    with contextlib.suppress(BrokenPipeError):
        os.write(process.stdin.fileno(), f"{text}\n".encode())


def all_or_none(commands: Sequence[tuple[Remote, Sequence[str], Any]]) -> None:
    """Run commands, each with a JSON input. They start once all are ready, and from then on need no connection."""
    processes = [remote.start(["sh", "-ec", _WHEN_TOLD, "sh", *argv]) for remote, argv, __ in commands]
    try:
        for (remote, __, request), process in zip(commands, processes, strict=True):
            assert process.stdout
            send_line(process, json.dumps(request))
            if not process.stdout.readline():
                remote.finish(process)
        for process in processes:
            send_line(process, "go")
        for (remote, __, __), process in zip(commands, processes, strict=True):
            remote.finish(process)
    finally:
        for process in processes:
            process.kill()


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    with ThreadPoolExecutor(max_workers=32) as pool:
        return list(pool.map(work, items))
