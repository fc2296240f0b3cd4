"""Have the controller download an origin's files into the store's downloads folder."""

import json
import subprocess
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from llamaherd.meter import Meter
from llamaherd.node.standalone import download
from llamaherd.remote import ownership
from llamaherd.remote.host import send_line
from llamaherd.remote.store import Store
from llamaherd.remote.transfer import File, used_bytes

from .origin import Origin, patience

_STILL = """cd "$1"; minutes=$2; shift 2
for name; do [ "$(find "$name" -mmin "-$minutes")" ] || du -sk "$name"; done"""


def abandoned(store: Store, minutes: int) -> dict[str, int]:
    """The path and size of each unfinished download or copy that has been still for that long."""
    found = ownership.ours(store.host, store.folder, ownership.DOWNLOADS, ownership.MODELS)
    unfinished = [name for name in found if name.startswith("downloads/") or name.endswith(".part")]
    lines = store.host.shell(_STILL, store.folder, str(minutes), *unfinished).splitlines() if unfinished else []
    return {store.path(name): 1024 * int(kib) for kib, name in (line.split("\t", 1) for line in lines)}


@dataclass(frozen=True)
class Download:
    store: Store
    python: str
    origin: Origin

    @property
    def folder(self) -> str:
        return self.store.path(f"downloads/{self.origin.fingerprint}")

    def received(self) -> int:
        """The bytes that earlier runs left."""
        return used_bytes(self.store.host, self.folder)

    def start(self) -> None:
        """Begin in the background. Whatever goes wrong there is met again, and reported, by `wait`."""
        self.store.host.finish(self._run(background=True))

    def wait(self, progress: Callable[[str], None]) -> list[File]:
        process = self._run(background=False)
        assert process.stdout
        checksums, meter = [], Meter("downloading", self.origin.size, progress)
        for message in map(json.loads, process.stdout):
            checksums = message.get("sha256", [])
            if not checksums:
                meter.reach(message["received"])
        self.store.host.finish(process)
        return [
            File(self.store.host, f"{self.folder}/{file.name}", file.size, sha256)
            for file, sha256 in zip(self.origin.files, checksums, strict=True)
        ]

    def clean_up(self) -> None:
        self.store.host.run(["rm", "-rf", self.folder])

    def _run(self, background: bool) -> subprocess.Popen[bytes]:
        host, script = self.store.host, f"{self.folder}/.download.py"
        host.write(script, Path(download.__file__).read_bytes())
        files = [asdict(file) for file in self.origin.files]
        job = {"folder": self.folder, "files": files, "timeout": patience(), "background": background}
        process = host.start([self.python, "-I", script])
        send_line(process, json.dumps(job))
        return process
