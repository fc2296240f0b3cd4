"""Tie a process outside a job's sandbox to one inside it. Each notices when the other has gone, however it went."""

from __future__ import annotations

import contextlib
import shutil
import socket
import time
from pathlib import Path

from llamaherd.node.service import USER, Failure

_CONNECT_SECONDS = 10


def listen(path: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    shutil.chown(path, USER)
    listener.listen()
    return listener


def connect(path: Path, complaint: str) -> socket.socket:
    connection, deadline = socket.socket(socket.AF_UNIX), time.monotonic() + _CONNECT_SECONDS
    while connection.connect_ex(str(path)):
        if time.monotonic() > deadline:
            raise Failure(complaint)
        time.sleep(0.1)
    return connection


def is_closed(connection: socket.socket, wait: float | None = None) -> bool:
    """Whether the other end goes within `wait` seconds, or at all."""
    connection.settimeout(wait)
    try:
        with contextlib.suppress(ConnectionError):
            connection.recv(1)
    except socket.timeout:
        return False
    return True
