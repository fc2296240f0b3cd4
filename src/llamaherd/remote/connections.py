"""What the control machine caches about a cluster, so that looking at it starts no playbook."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from llamaherd import user_files

from .host import Remote
from .store import Store

_FILE = "contacts.json"


def make_cache_folder(path: Path) -> Path:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    (path / ".gitignore").write_text("*\n")
    return path


@dataclass(frozen=True)
class Connections:
    controller: str
    ssh: dict[str, list[str]]
    data_dirs: dict[str, str]
    store_dir: str
    former: dict[str, tuple[list[str], str]] = field(default_factory=dict)  # hosts that have left the inventory

    def remote(self, host: str) -> Remote:
        """The host as the login user: looking needs neither sudo nor a stored password."""
        return Remote(host, self.ssh[host], self.data_dirs[host])

    def last_login(self, host: str) -> tuple[list[str], str] | None:
        """Its SSH command and its data folder, also if it is no longer in the inventory."""
        return (self.ssh[host], self.data_dirs[host]) if host in self.ssh else self.former.get(host)

    @property
    def store(self) -> Store:
        return Store(self.remote(self.controller), self.store_dir)

    @classmethod
    def load(cls, cache: Path, newer_than: float = 0) -> "Connections | None":
        try:
            if (cache / _FILE).stat().st_mtime < newer_than:
                return None
            return cls(**json.loads((cache / _FILE).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return None

    def save(self, cache: Path, api_key: str | None) -> None:
        old = Connections.load(cache) or self
        known = old.former | {name: (ssh, old.data_dirs[name]) for name, ssh in old.ssh.items()}
        former = {name: login for name, login in known.items() if name not in self.ssh}
        write_secret(cache, _FILE, json.dumps(asdict(replace(self, former=former))))
        if api_key:
            write_secret(cache, api_key_file(cache).name, api_key)


def write_secret(cache: Path, name: str, text: str) -> None:
    user_files.replace(make_cache_folder(cache) / name, text.encode(), is_private=True)


def api_key_file(cache: Path) -> Path:
    return cache / "api_key"
