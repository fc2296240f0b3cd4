"""Pause what a host serves for just as long as a job's rank needs the memory."""

from __future__ import annotations

import contextlib
import os
import socket
import time
from pathlib import Path
from typing import Iterator

from llamaherd.node.apply import LEASE_SECONDS, apply
from llamaherd.node.runtimes import Systemd
from llamaherd.node.service import Failure, Home

from . import liveness
from .job import Places

_GRACE_SECONDS = 5  # for the job's llama.cpp to go
_NOT_PAUSED = "the service could not be paused. `journalctl -t llamaherd-job` there says why."


@contextlib.contextmanager
def service_paused(places: Places) -> Iterator[None]:
    """In a rank, which has no right to stop the service itself."""
    with liveness.connect(places.pause_socket, _NOT_PAUSED) as connection:
        if not connection.recv(1):
            raise Failure(_NOT_PAUSED)
        yield


def pause_service(places: Places) -> None:
    """As root. The pause is a trial of nothing, so the service comes back when its lease runs out, come what may."""
    served = Home(places.data_dir)
    with liveness.listen(places.pause_socket) as listener:
        while True:
            with listener.accept()[0] as rank:
                apply(served, Systemd(served), [], commit=False)
                _hold_lease(served.lease_file, rank)


def _hold_lease(lease: Path, rank: socket.socket) -> None:
    try:
        _end_lease_in(lease, LEASE_SECONDS)
        rank.sendall(b"\n")
        while not liveness.is_closed(rank, LEASE_SECONDS / 6):
            _end_lease_in(lease, LEASE_SECONDS)
    finally:
        _end_lease_in(lease, _GRACE_SECONDS)


def _end_lease_in(lease: Path, seconds: float) -> None:
    with contextlib.suppress(FileNotFoundError):  # a host that served nothing has no lease
        os.utime(lease, (time.time() - LEASE_SECONDS + seconds,) * 2)
