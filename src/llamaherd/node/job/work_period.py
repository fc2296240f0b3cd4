"""One stretch of work on a node: run its heads and workers through llamaherd-node, and put prompts to the heads."""

from __future__ import annotations

import contextlib
import json
import subprocess
import sys
import threading
import time
import urllib.error
from typing import Any, Callable

from llamaherd.node import web
from llamaherd.node.service import Failure, Service

from .job import Head, Job, Places
from .pause import service_paused

_LOOK_SECONDS = 0.25
_MOST_FAILED_STARTS = 3
_TRIES_ALONE = 2
# The head's supervisor ends a request that makes no progress, so this only has to exceed any honest answer.
_ANSWER_SECONDS = 7 * 24 * 3600
_CRASHED = {"error": {"type": "server_error", "message": "llama.cpp crashed on this prompt, also when it ran alone."}}


class WorkPeriod:
    def __init__(self, job: Job, places: Places, rank: int, tell: Callable[[dict[str, Any]], None]) -> None:
        """It begins at once. `tell` takes messages for rank 0, from any thread."""
        self.home, self._tell, self._over = places.home, tell, threading.Event()
        key = self.home.api_key()
        self.clients = {n: Client(it, key, self._over) for n, it in enumerate(job["heads"]) if it["rank"] == rank}
        pause = service_paused(places) if job["pauses_service"] else contextlib.nullcontext()
        self._thread = threading.Thread(target=self._run, args=(job["ranks"][rank]["services"], pause))
        self._thread.start()

    def take(self, prompt: dict[str, Any]) -> None:
        threading.Thread(target=self._answer, args=(prompt,), daemon=True).start()

    def end(self) -> None:
        self._over.set()
        self._thread.join()

    def _run(self, services: list[Service], pause: contextlib.AbstractContextManager[None]) -> None:
        watchers = [threading.Thread(target=self._keep_running, args=(service,)) for service in services]
        with pause:
            for thread in watchers:
                thread.start()
            for thread in watchers:
                thread.join()

    def _answer(self, prompt: dict[str, Any]) -> None:
        if not (answer := self.clients[prompt["head"]].answer(prompt["url"], prompt["body"])):
            return
        status, body = answer
        self._tell(
            {"kind": "answer", "head": prompt["head"], "number": prompt["number"], "status": status, "body": body}
        )

    def _keep_running(self, service: Service) -> None:
        failed_starts = 0
        while not self._over.is_set():
            failed_starts = 0 if self._run_once(service) else failed_starts + 1
            if failed_starts == _MOST_FAILED_STARTS:
                error = self.home.state(service["name"]).get("error")
                self._tell({"kind": "failed", "error": f"the {service['role']} does not start: {error}"})
                return

    def _run_once(self, service: Service) -> bool:
        """Say whether it got as far as being ready. Closing its input ends it, and so does this rank's death."""
        was_ready = False
        argv = [sys.executable, "-IS", str(self.home.program), "run", service["name"], "--attached"]
        with subprocess.Popen(argv, stdin=subprocess.PIPE) as process:
            while process.poll() is None and not self._over.wait(_LOOK_SECONDS):
                was_ready = was_ready or self._announce_if_ready(service, process.pid)
        return was_ready

    def _announce_if_ready(self, service: Service, pid: int) -> bool:
        """A head counts once its supervisor has proved where the layers are."""
        state = self.home.state(service["name"])
        if (state.get("pid"), state.get("state")) != (pid, "ready"):
            return False
        for head, client in self.clients.items():
            if client.service == service["name"]:
                self._tell({"kind": "ready", "head": head})
        return True


class Client:
    """Requests to one head."""

    def __init__(self, head: Head, key: str, over: threading.Event) -> None:
        self.service, self.url, self._key, self._slot_count = head["service"], head["url"], key, head["slots"]
        self._slots, self._retrying = threading.Semaphore(head["slots"]), threading.Lock()
        self._over = over

    def answer(self, path: str, body: dict[str, Any]) -> tuple[int | None, dict[str, Any]] | None:
        """A crash takes every request with it, so each is tried again alone, and only the guilty one fails.

        None if the head never comes back. Then a node was lost, and the prompt waits for the next launch.
        """
        with self._slots, contextlib.suppress(Failure):
            return self._post(path, body)
        with self._retrying, contextlib.ExitStack() as all_slots:
            for __ in range(self._slot_count):
                all_slots.enter_context(self._slots)
            for __ in range(_TRIES_ALONE):
                if not self._comes_back():
                    return None
                with contextlib.suppress(Failure):
                    return self._post(path, body)
            return (None, _CRASHED) if self._comes_back() else None

    def _comes_back(self) -> bool:
        while not self._over.is_set() and not web.ask(f"{self.url}/health"):
            time.sleep(_LOOK_SECONDS)
        return not self._over.is_set()

    def _post(self, path: str, body: dict[str, Any]) -> tuple[int, dict[str, Any]]:
        try:
            try:
                response = web.send(f"{self.url}{path}", body, self._key, _ANSWER_SECONDS)
            except urllib.error.HTTPError as error:
                response = error
            with response:
                status, content = response.getcode(), response.read().decode(errors="replace")
        except web.ERRORS as error:
            raise Failure(str(error)) from None
        if status == 503:  # it has been restarted, and is loading
            raise Failure(content)
        if not content.startswith("{"):
            return status, {"error": {"type": "server_error", "message": content}}
        return status, json.loads(content)
