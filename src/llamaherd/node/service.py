"""What one llama.cpp process is asked to be, and where its files live."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any, TypedDict, cast

from . import proc
from .records import EngineRecord

USER = "llamaherd"
BUILDER = "llamaherd-build"  # compiles and converts, and cannot read the key

# Shell patterns for the names that only we give to files.
SHORT_HASH, LONG_HASH = "[0-9a-f]" * 12, "[0-9a-f]" * 16
SERVICE_NAMES = (f"*-head-{SHORT_HASH}", f"*-worker-{SHORT_HASH}")
MODEL_FILES = tuple(f"models/{LONG_HASH}/{name}.gguf*" for name in ("model", "model-?????-of-?????", "mmproj"))
COPIES = (*MODEL_FILES, f"calibration-{SHORT_HASH}.gguf")
DRAFT = ".llamaherd-draft-"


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
    group_ports: list[str]  # ADDRESS:PORT of all that asks for no key; only a group with workers has it
    peers: list[str]  # every address that it talks to
    uses_gpu: bool
    workers: list[Worker]
    proofs: dict[str, str]  # device -> a pattern that the head's log must match
    start_seconds: float
    in_pod: bool  # the one field that is no part of the name


def url_of(head: Service) -> str:
    return f"http://{head['address']}:{head['port']}"


class Home:
    """A host's data folder."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.program = path / "bin" / "llamaherd-node"
        self.key_file = path / "secrets" / "api_key"
        self.committed_file = path / "committed.json"
        self.lease_file = path / "lease"

    def api_key(self) -> str:
        return self.key_file.read_text().strip()

    def service_file(self, name: str) -> Path:
        return self.path / "services" / f"{name}.json"

    def run_dir(self, name: str) -> Path:
        return self.path / "run" / name

    def state_file(self, name: str) -> Path:
        return self.run_dir(name) / "state.json"

    def service(self, name: str) -> Service:
        if found := read_json(self.service_file(name)):
            return cast(Service, found)
        for service in self.committed():
            if service["name"] == name:
                return service
        raise Failure(f"{self.service_file(name)} is missing or damaged. Run `llamaherd up`, which writes it anew.")

    def service_names(self) -> list[str]:
        return sorted(file.stem for name in SERVICE_NAMES for file in self.path.glob(f"services/{name}.json"))

    def services(self) -> list[Service]:
        """Those whose own files are whole."""
        return [cast(Service, it) for it in map(read_json, map(self.service_file, self.service_names())) if it]

    def committed(self) -> list[Service]:
        """The services that outlast a trial or a reboot. Outside a trial, their own files say the same."""
        record = read_json(self.committed_file)
        return list(record["services"]) if record else self.services() * self.committed_file.exists()

    def engine(self) -> EngineRecord:
        return cast(EngineRecord, read_json(self.path / "llama.cpp" / "current" / "engine.json"))

    def state(self, name: str) -> dict[str, Any]:
        """What a service's supervisor last said of it."""
        return read_json(self.state_file(name))


def supervisor_pid(home: Home, name: str) -> int | None:
    state = home.state(name)
    usage = proc.usage(state.get("pid"))
    return state["pid"] if usage and usage.started == state["started"] else None


def parsed(content: bytes | str) -> dict[str, Any]:
    """A JSON object, or an empty one if it is damaged."""
    try:
        value = json.loads(content)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def read_json(path: Path) -> dict[str, Any]:
    """Empty if the file is missing or damaged."""
    try:
        return parsed(path.read_bytes())
    except FileNotFoundError:
        return {}


def is_broken_json(path: Path) -> bool:
    return not read_json(path) and path.exists()


def write_text(path: Path, text: str) -> bool:
    """Replace a file atomically, and say whether it differed."""
    if path.exists() and path.read_bytes() == text.encode():
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{DRAFT}{os.getpid()}")
    with draft.open("w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    return True
