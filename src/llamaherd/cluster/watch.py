"""Follow what a host's `llamaherd-node watch` reports, over one connection and without ever waiting for it."""

import contextlib
import json
import threading
import time
from collections.abc import Iterable

from llamaherd.errors import HerdError
from llamaherd.node.records import EngineRecord, Sample
from llamaherd.node.sensors.reading import Reading
from llamaherd.planning.hardware import CPU
from llamaherd.remote.host import Remote, Unreachable, send_line


class Watch:
    def __init__(self, remote: Remote, seconds: float, key: str = "") -> None:
        self.remote = remote
        self.latest: Sample = {}
        self.count = 0  # rates need two samples
        self.error = ""  # why it has ended
        self.heard = time.monotonic()
        # Through a shell, so that a missing program fails on this machine as it does over SSH.
        self._process = remote.start(["sh", "-c", '"$0" watch', remote.node_program])
        request = json.dumps({"seconds": seconds, "key": key})
        threading.Thread(target=self._follow, args=(request,), daemon=True).start()

    @property
    def silence(self) -> float:
        return time.monotonic() - self.heard

    def close(self) -> None:
        """The program on the host ends when it next writes."""
        self.error = self.error or "closed"
        with contextlib.suppress(PermissionError):  # a local sudo
            self._process.terminate()

    def _follow(self, request: str) -> None:
        process = self._process
        assert process.stdout
        send_line(process, request)
        for line in process.stdout:
            if self.error:
                process.stdout.close()
                break
            if line.startswith(b"{") and line.endswith(b"}\n"):  # a login script may print too
                self.latest, self.heard = self.latest | json.loads(line), time.monotonic()
                self.count += 1
        try:
            self.remote.finish(process)
            self.error = f"{self.remote.name}: it has stopped reporting"
        except HerdError as error:
            advice = "" if isinstance(error, Unreachable) else ". `llamaherd up` installs what it lacks."
            self.error = f"{str(error).splitlines()[-1].rstrip('.')}{advice}"


def wait_for(watches: Iterable[Watch], samples: int, seconds: float) -> None:
    """Until each has that many samples or has failed, but no longer than `seconds`."""
    deadline = time.monotonic() + seconds
    for watch in watches:
        while watch.count < samples and not watch.error and time.monotonic() < deadline:
            time.sleep(0.05)


def by_device(readings: Iterable[Reading], engine: EngineRecord) -> dict[str, Reading]:
    """Each reading under the name that llama.cpp has for its device. A GPU that has none goes by its address."""
    gpus = engine.get("devices", [])[1:]
    by_address = {gpu["pci"]: gpu["name"] for gpu in gpus}
    by_kind = {"cpu": CPU, "jetson": next((gpu["name"] for gpu in gpus if gpu["shared_memory"]), "GPU")}
    return {by_kind.get(it["kind"]) or by_address.get(it["pci"], it["pci"]): it for it in readings}
