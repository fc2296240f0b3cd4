"""What one llama.cpp process is asked to be, and where its files live."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from . import proc

USER = "llamaherd"


class Failure(Exception):
    """Ends the program with a message and no traceback."""


class Worker(TypedDict):
    node: str
    url: str  # of its supervisor
    min_resident: int  # bytes that it must hold once the model is loaded; 0 for a GPU


class Service(TypedDict):
    name: str  # changes with everything else here, so a service is only ever started or stopped
    role: str  # head or worker
    model: str
    revision: str
    argv: list[str]
    env: dict[str, str]
    files: list[str]  # the model files that it reads
    address: str
    port: int
    control_port: int  # where a worker's supervisor answers its head
    guarded_ports: list[int]
    admitted: list[str]  # the addresses that may reach those ports
    peers: list[str]  # every address that it talks to
    uses_gpu: bool
    workers: list[Worker]
    proofs: dict[str, str]  # device -> a pattern that the head's log must match
    start_seconds: float
    in_pod: bool  # the one field that is no part of the name


class Home(NamedTuple):
    """A host's data folder."""

    path: Path

    @property
    def program(self) -> Path:
        return self.path / "bin" / "llamaherd-node"

    @property
    def key_file(self) -> Path:
        return self.path / "secrets" / "api_key"

    @property
    def committed_file(self) -> Path:
        return self.path / "committed.json"

    @property
    def lease_file(self) -> Path:
        return self.path / "lease"

    def service_file(self, name: str) -> Path:
        return self.path / "services" / f"{name}.json"

    def run_dir(self, name: str) -> Path:
        return self.path / "run" / name

    def services(self) -> dict[str, Service]:
        return {file.stem: read_json(file) for file in sorted(self.path.glob("services/*.json"))}

    def committed(self) -> list[Service]:
        """The services that outlast a trial or a reboot."""
        return list(read_json(self.committed_file).get("services", []))

    def state(self, name: str) -> dict[str, Any]:
        """What a service's supervisor last said of it."""
        return dict(read_json(self.run_dir(name) / "state.json"))


def supervisor_pid(home: Home, name: str) -> int | None:
    state = home.state(name)
    usage = proc.usage(state.get("pid"))
    return state["pid"] if usage and usage.started == state["started"] else None


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}


def write_text(path: Path, text: str) -> bool:
    """Replace a file atomically, and say whether it differed."""
    if path.exists() and path.read_text() == text:
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    with draft.open("w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    return True
