"""The controller's two folders: the store, which nodes may read, and the cluster's private state."""

import json
from dataclasses import dataclass
from typing import Any

from ..module_utils.errors import Refusal
from . import transfer
from .remote import Remote

FORMAT = 1


@dataclass(frozen=True)
class Records:
    """A folder of small JSON files on one host, each with a format version."""

    host: Remote
    folder: str
    umask: str = "022"

    def path(self, name: str) -> str:
        return f"{self.folder}/{name}"

    def read(self, name: str) -> dict[str, Any] | None:
        text = self.host.shell('[ ! -e "$1" ] || cat "$1"', self.path(name))
        if not text:
            return None
        record: dict[str, Any] = json.loads(text)
        if record.pop("format") > FORMAT:
            raise Refusal(f"{self.host.name}: {self.path(name)} was written by a newer llamaherd. Upgrade this one.")
        return record

    def prepare(self, name: str, record: dict[str, Any]) -> list[str]:
        """Write a record aside, and return the command that puts it in place."""
        self.write(f"{name}.next", record)
        return ["mv", self.path(f"{name}.next"), self.path(name)]

    def write(self, name: str, record: dict[str, Any]) -> None:
        self.host.shell(
            'umask "$2"; mkdir -p "$(dirname "$1")"; cat > "$1.new"; sync "$1.new"; mv "$1.new" "$1"',
            self.path(name),
            self.umask,
            stdin=json.dumps({"format": FORMAT, **record}, indent=1).encode(),
        )


@dataclass(frozen=True)
class Store(Records):
    """Models, sources and builds, under names relative to the store."""

    def add(self, file: transfer.File, name: str) -> bool:
        return transfer.copy(file, self.host, self.path(name))

    def deliver(self, name: str, size: int, sha256: str, host: Remote, path: str, mount_dir: str | None) -> bool:
        """Copy a stored file to `host`, over NFS if it has the store at `mount_dir`."""
        file = transfer.File(self.host, self.path(name), size, sha256)
        return transfer.copy(file, host, path, mount_dir and f"{mount_dir}/{name}")
