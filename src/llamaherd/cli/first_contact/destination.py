"""A host as the user typed it, and as OpenSSH's configuration completes it."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from llamaherd.errors import Refusal
from llamaherd.remote.host import Remote

CONNECT_SECONDS = 10
_FORM = re.compile(
    r"(?:(?P<user>\w[\w.@-]*)@)?(?:(?P<host>\w[\w.-]*)|\[(?P<ipv6>[0-9a-fA-F:.]+)\])(?::(?P<port>\d{1,5}))?", re.ASCII
)


@dataclass(frozen=True)
class Destination:
    host: str
    user: str | None = None
    port: int | None = None
    key: Path | None = None
    ssh_config: Path | None = None

    @classmethod
    def parse(cls, text: str, key: Path | None = None, ssh_config: Path | None = None) -> Self:
        parts = _FORM.fullmatch(text)
        if not parts or not 0 < int(parts["port"] or 22) < 2**16:
            raise Refusal(f"{text!r} is not a host. Write [user@]HOST[:port], as in pi@192.168.1.20 or tower:2222.")
        port = int(parts["port"]) if parts["port"] else None
        return cls(parts["host"] or parts["ipv6"], parts["user"], port, key, ssh_config)

    def __str__(self) -> str:
        return f"{self.host}:{self.port}" if self.port else self.host

    @property
    def ssh(self) -> list[str]:
        """OpenSSH as Ansible will run it: it asks nothing, and checks host keys as the user has set it to."""
        given = {"-F": self.ssh_config, "-i": self.key, "-l": self.user, "-p": self.port}
        options = [word for flag, value in given.items() if value for word in (flag, str(value))]
        return ["ssh", "-T", "-oBatchMode=yes", f"-oConnectTimeout={CONNECT_SECONDS}", *options, self.host]

    def settings(self, name: str) -> list[str]:
        return [value for setting, __, value in self._settings if setting == name]

    def setting(self, name: str) -> str:
        return next(iter(self.settings(name)), "")

    @cached_property
    def _settings(self) -> list[tuple[str, str, str]]:
        """ssh reads its own configuration, so Include and Match work, which paramiko's reader lacks in part."""
        output = Remote(str(self)).run(["ssh", "-G", *self.ssh[1:]])
        return [line.partition(" ") for line in output.decode().splitlines()]
