"""One llama.cpp process, its log, and the state file that tells others how it is doing."""

from __future__ import annotations

import contextlib
import json
import logging
import os
import re
import signal
import subprocess
import threading
import time
from logging.handlers import RotatingFileHandler
from typing import Any

from . import endings, proc
from .service import Failure, Home, Service, write_text

_LOG_BYTES = 2**21
_STARTUP_LINES = 5000
_CRASHES = (signal.SIGSEGV, signal.SIGILL, signal.SIGBUS, signal.SIGFPE, signal.SIGABRT)
_COMPLAINT_SECONDS = 5  # an older one was about some request, and has nothing to do with the end
_KEY_HINT = re.compile(r"(api_keys: ).*")  # llama.cpp logs the key's last characters


def open_log(home: Home, name: str) -> logging.Logger:
    handler = RotatingFileHandler(home.run_dir(name) / "log", maxBytes=_LOG_BYTES, backupCount=1, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logging.raiseExceptions = False  # on a full disk, every line would bring a traceback
    log = logging.getLogger(name)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    return log


class Engine:
    def __init__(self, home: Home, service: Service, print_log: bool = False) -> None:
        self.home = home
        self.service = service
        self.folder = home.run_dir(service["name"])
        self.folder.mkdir(parents=True, exist_ok=True)
        self.log = open_log(home, service["name"])
        if print_log:
            self.log.addHandler(logging.StreamHandler())
        self.startup_lines: list[str] = []
        self._complaints: list[str] = []
        self._complained = 0.0
        self._process: subprocess.Popen[str] | None = None
        self._state: dict[str, Any] = {key: home.state(service["name"]).get(key) for key in ("error", "crash")}

    @property
    def pid(self) -> int | None:
        return self._process and self._process.pid  # type: ignore[return-value]

    def report(self, state: str, detail: str = "") -> None:
        if (state, detail) == (self._state.get("state"), self._state.get("detail")):
            return
        self.log.info("llamaherd-node: %s %s", state, detail)
        # The last error stays through restarts, until the service is ready again.
        error = {"failed": detail, "ready": None}.get(state, self._state["error"])
        own = proc.usage(os.getpid())
        assert own
        self._state.update(state=state, detail=detail, error=error, since=time.time(), engine_pid=self.pid)
        self._state.update(pid=os.getpid(), started=own.started)
        self._save()

    def _save(self) -> None:
        with contextlib.suppress(OSError):  # a full disk is no reason to stop serving
            write_text(self.home.state_file(self.service["name"]), json.dumps(self._state))

    def start(self) -> None:
        # LLAMA_ARG_* variables and config.ini act as extra arguments, and a user's must not reach a planned process.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}
        folders = dict.fromkeys(("HOME", "LLAMA_CACHE", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"), str(self.folder))
        # With restore_signals off, SIGPIPE stays ignored; otherwise it kills a worker whose head has gone.
        self._process = subprocess.Popen(
            self.service["argv"],
            env={**inherited, **folders, **self.service["env"]},
            cwd="/",  # llama.cpp loads back ends from its working folder, so that must not be writable
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            restore_signals=False,
        )
        self._reader = threading.Thread(target=self._copy_log, args=(self._process,), daemon=True)
        self._reader.start()

    def stop(self) -> None:
        # There is nothing to save, and a frozen or busy llama.cpp ignores gentler signals.
        if self._process:
            self._process.kill()
            self._process.wait()

    def check_alive(self, wait: float) -> None:
        """Let `wait` seconds pass, and fail as soon as llama.cpp has gone."""
        self._reader.join(wait)
        if self._reader.is_alive():
            self._save()  # in case the file has been damaged
            return
        assert self._process
        status = self._process.wait()
        # An abort says why first, and may then spend long on a backtrace or a core dump.
        is_fresh = status == -signal.SIGABRT or time.monotonic() - self._complained < _COMPLAINT_SECONDS
        lines = endings.last_words(self._complaints) if is_fresh else []
        when = "while it loaded the model" if self._state["state"] == "loading" else "while it was running"
        message = f"llama.cpp {endings.ending(status)}{':' if lines else f'. That was {when}, and it logged no error.'}"
        message = "\n".join([message, *lines])
        # A head aborts when it loses a worker. Unlike an error, a crash stays on record after the next good start.
        if -status in _CRASHES and not (-status == signal.SIGABRT and self.service["workers"]):
            self._state["crash"] = f"At {time.strftime('%Y-%m-%d %H:%M')}, {message}"
        raise Failure(message)

    def _copy_log(self, process: subprocess.Popen[str]) -> None:
        assert process.stdout
        for raw in process.stdout:
            line = _KEY_HINT.sub(r"\1set", raw.rstrip())
            self.log.info("%s", line)
            if endings.is_complaint(line):
                earlier = self._complaints if time.monotonic() - self._complained < _COMPLAINT_SECONDS else []
                self._complaints, self._complained = [*earlier[-100:], line], time.monotonic()
            if len(self.startup_lines) < _STARTUP_LINES:
                self.startup_lines.append(line)
