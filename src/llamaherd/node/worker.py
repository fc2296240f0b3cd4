"""Supervise an RPC worker. Its own port cannot be probed while it works, so the head asks us instead."""

from __future__ import annotations

import json
import os
import shutil
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Callable

from . import proc
from .engine import Engine
from .service import Failure

_START_SECONDS = 120
_FULL_DISK = 2**26
_BULK_BYTES = 2**23  # what calibration fetches to learn the link's bandwidth


class Supervisor:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._ready = False
        self._claimed = False
        self._restart_wanted = False
        self._cache = engine.folder / "rpc"
        self._cache_is_whole = engine.folder / "rpc-whole"

    def run(self) -> None:
        service = self.engine.service
        server = ThreadingHTTPServer((service["address"], service["control_port"]), self._handler())
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 60}, daemon=True).start()
        while True:
            self._start()
            while not self._restart_wanted:
                self.engine.check_alive(0.5)
            self.engine.stop()

    def _start(self) -> None:
        # llama.cpp trusts its tensor cache blindly: a file that was cut short or changed would corrupt the weights.
        whole_at = self._cache_is_whole.stat().st_mtime if self._cache_is_whole.exists() else 0
        if any(file.stat().st_mtime > whole_at for file in self._cache.glob("*")):
            self._cache_is_whole.unlink(missing_ok=True)
            shutil.rmtree(self._cache, ignore_errors=True)
        self.engine.start()
        service, deadline = self.engine.service, time.monotonic() + _START_SECONDS
        while not _accepts(service["address"], service["port"]):
            self.engine.check_alive(0.05)
            if time.monotonic() > deadline:
                raise Failure(f"the worker did not open port {service['port']} within {_START_SECONDS} s")
        self.engine.report("ready", f"as process {self.engine.pid}")
        self._claimed, self._restart_wanted, self._ready = False, False, True

    def claim(self) -> dict[str, Any]:
        """Give a starting head a process that no earlier head has left stuck or bloated."""
        if self._ready and self._claimed:
            self._ready, self._restart_wanted = False, True
        ready = self._claimed = self._ready
        return {**self.describe(), "ready": ready}

    def loaded(self) -> dict[str, Any]:
        if not self._cache_is_whole.exists() and shutil.disk_usage(self.engine.folder).free > _FULL_DISK:
            for file in self._cache.glob("*"):
                with file.open("rb") as entry:
                    os.fsync(entry.fileno())
            self._cache_is_whole.touch()
        return self.describe()

    def describe(self) -> dict[str, Any]:
        usage = proc.usage(self.engine.pid)
        return {"revision": self.engine.service["revision"], "usage": usage}

    def _handler(self) -> type[BaseHTTPRequestHandler]:
        answers: dict[str, Callable[[], Any]] = {
            "/": self.describe,
            "/claim": self.claim,
            "/loaded": self.loaded,
            "/bulk": lambda: "0" * _BULK_BYTES,
        }

        class Handler(BaseHTTPRequestHandler):
            timeout = 10

            def do_GET(self) -> None:
                if self.path not in answers:
                    self.send_error(404)
                    return
                body = json.dumps(answers[self.path]()).encode()
                self.send_response(200)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *__: Any) -> None:
                """The head asks every few seconds, which is not worth a log line."""

        return Handler


def _accepts(address: str, port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((address, port)) == 0
