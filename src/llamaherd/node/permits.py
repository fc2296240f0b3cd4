"""A pod runs its service only while the host permits it.

The service's unit loads the firewall rules and then issues the permit, a file that does not survive a reboot. So no
pod opens an unguarded port, and trials, leases and `down` stop and start pods without the Kubernetes API.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import IO

from .service import Home

FOLDER = Path("/run/llamaherd-permits")
_LOOK_SECONDS = 0.5
_RESTART_SECONDS = 2


def issue(name: str) -> None:
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / name).touch()


def withdraw(name: str) -> None:
    """Return when the pod has stopped its service."""
    with contextlib.suppress(FileNotFoundError), (FOLDER / name).open() as permit:
        (FOLDER / name).unlink()
        fcntl.flock(permit, fcntl.LOCK_EX)


def serve_when_permitted(home: Home, name: str) -> None:
    """A pod's main process. It restarts the service itself, since the kubelet would wait for up to five minutes."""
    signal.signal(signal.SIGTERM, lambda *__: sys.exit())
    while True:
        print("llamaherd-node: standing by until this host permits the service", flush=True)
        while not (FOLDER / name).exists():
            time.sleep(_LOOK_SECONDS)
        with contextlib.suppress(FileNotFoundError), (FOLDER / name).open() as permit:
            fcntl.flock(permit, fcntl.LOCK_EX)
            while _holds(permit):
                _serve(home, name, permit)


def _serve(home: Home, name: str, permit: IO[str]) -> None:
    argv = [sys.executable, "-IS", str(home.program), "run", name, "--attached", "--print-log"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE) as service:  # leaving closes its input, and waits for it
        while service.poll() is None and _holds(permit):
            time.sleep(_LOOK_SECONDS)
    if _holds(permit):
        time.sleep(_RESTART_SECONDS)


def _holds(permit: IO[str]) -> bool:
    return os.fstat(permit.fileno()).st_nlink > 0
