"""Find the cluster folder, and the few files in it that the CLI reads or edits."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from llamaherd.errors import Refusal
from llamaherd.remote.connections import make_cache_folder
from llamaherd.settings import COLLECTION
from llamaherd.text import as_utf8

_NAMES_THE_NODES = re.compile(rb"^\s*(\[nodes[]:]|[\"']?nodes[\"']?\s*:)", re.MULTILINE)
_INVENTORY_NAMES = ("hosts*", "inventory*")


def user_folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default, "llamaherd")


def user_cache() -> Path:
    return user_folder("XDG_CACHE_HOME", ".cache")


@dataclass(frozen=True)
class Folder:
    path: Path
    is_local: bool = False

    @classmethod
    def find(cls, given: Path | None) -> "Folder":
        if given is None:
            here = Path.cwd()
            return cls(here) if _holds_inventory(here) and here != _shipped_local() else cls._local()
        if not given.is_dir():
            raise Refusal(f"{given} is not a folder. Name the cluster folder, or make one with `llamaherd init`.")
        return cls._local() if given.resolve() == _shipped_local() else cls(given.resolve())

    @classmethod
    def _local(cls) -> "Folder":
        """The user's own settings for this machine, which are laid over the inventory that we ship."""
        path = user_folder("XDG_STATE_HOME", ".local/state") / "local"
        path.mkdir(parents=True, exist_ok=True)
        if not (path / "hosts.yml").exists():
            (path / "hosts.yml").write_text("all:\n  hosts:\n    localhost:\n")
        return cls(path, is_local=True)

    def inventories(self) -> list[Path]:
        """What Ansible is to read. It knows only UTF-8, so for any other file it gets a copy of the folder."""
        converted = {file: text for file in self.files if (text := as_utf8(file.read_bytes())) != file.read_bytes()}
        copy = self.cache / "utf-8"
        shutil.rmtree(copy, ignore_errors=True)
        if converted:
            _mirror(self.path, copy, converted)
        return [*[_shipped_local()] * self.is_local, copy if converted else self.path]

    @property
    def models_file(self) -> Path:
        return self.path / "group_vars" / "all" / "models.yml"

    @property
    def cache(self) -> Path:
        """Disposable: connection settings, a copy of the API key, and the last run's log."""
        path = user_cache() / "local" if self.is_local else self.path / ".llamaherd"
        return make_cache_folder(path)

    @property
    def files(self) -> list[Path]:
        """The inventory and its variables. Like Ansible, this passes over hidden files and backups."""
        files = [*self.path.glob("*"), *self.path.glob("*_vars/**/*")]
        return [file for file in files if _is_small_file(file) and not re.search(r"^\.|~$", file.name)]

    def mentions(self, pattern: bytes) -> list[Path]:
        return [file for file in self.files if re.search(pattern, as_utf8(file.read_bytes()), re.MULTILINE)]


def _mirror(original: Path, copy: Path, converted: dict[Path, bytes]) -> None:
    """Links to all but the `converted` files."""
    if original in converted:
        copy.write_bytes(converted[original])
    elif any(original in file.parents for file in converted):
        copy.mkdir()
        for entry in original.iterdir():
            _mirror(entry, copy / entry.name, converted)
    else:
        copy.symlink_to(original)


def _shipped_local() -> Path:
    return COLLECTION / "inventories" / "local"


def _is_small_file(path: Path) -> bool:
    return path.is_file() and path.stat().st_size < 2**20


def _holds_inventory(path: Path) -> bool:
    files = (file for name in _INVENTORY_NAMES for file in path.glob(name) if _is_small_file(file))
    return (path / ".llamaherd").is_dir() or any(_NAMES_THE_NODES.search(as_utf8(file.read_bytes())) for file in files)
