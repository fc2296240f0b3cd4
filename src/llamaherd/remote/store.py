"""The controller's two folders: the store, which nodes may read, and the cluster's private state."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from llamaherd.errors import Damaged, Refusal
from llamaherd.node.service import parsed

from . import transfer
from .host import Remote

FORMAT = 1


@dataclass(frozen=True)
class Records:
    """A folder of small JSON files on one host, each with a format version."""

    host: Remote
    folder: str
    mode: int = 0o644

    def path(self, name: str) -> str:
        return f"{self.folder}/{name}"

    def read(self, name: str, cure: str = "") -> dict[str, Any] | None:
        """A damaged record is refused with its `cure`. Without one it counts as missing, and so is made again."""
        content = self.host.run(["sh", "-ec", '[ ! -e "$1" ] || { cat "$1"; echo; }', "sh", self.path(name)])
        record = parsed(content)
        if not isinstance(record.get("format"), int):
            if content and cure:
                raise Damaged(f"{self.host.name}: {self.path(name)} is damaged. {cure}")
            return None
        if record.pop("format") > FORMAT:
            raise Refusal(f"{self.host.name}: {self.path(name)} was written by a newer llamaherd. Upgrade this one.")
        return record

    def prepare(self, name: str, record: Mapping[str, object]) -> list[str]:
        """Write a record aside, and return the command that puts it in place."""
        self.write(f"{name}.next", record)
        return ["mv", self.path(f"{name}.next"), self.path(name)]

    def write(self, name: str, record: Mapping[str, object]) -> None:
        self.host.write(self.path(name), json.dumps({"format": FORMAT, **record}, indent=1).encode(), self.mode)


@dataclass(frozen=True)
class StoredFile:
    name: str  # relative to the store; the parts of a split model share a folder and must keep their base names
    size: int
    sha256: str


@dataclass(frozen=True)
class Store(Records):
    """Models, sources and builds, under names relative to the store."""

    def add(self, file: transfer.File, name: str) -> bool:
        return transfer.copy(file, self.host, self.path(name))

    def file(self, name: str, size: int, sha256: str) -> transfer.File:
        return transfer.File(self.host, self.path(name), size, sha256)

    def archive(self, record_name: str) -> dict[str, Any] | None:
        """The record of a build or a source, if its file is whole."""
        record = self.read(record_name)
        return record if record and self.file(record["name"], record["size"], record["sha256"]).is_whole() else None

    def deliver(
        self, name: str, size: int, sha256: str, host: Remote, path: str, mount_dir: str | None, mode: str = "644"
    ) -> bool:
        """Copy a stored file to `host`, over NFS if it has the store at `mount_dir`."""
        return transfer.copy(self.file(name, size, sha256), host, path, mount_dir and f"{mount_dir}/{name}", mode=mode)
