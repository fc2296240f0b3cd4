"""Supervise a head: wait for its workers, start it, prove the placement, and exit when work stops advancing."""

from __future__ import annotations

import re
import time
from concurrent.futures import ThreadPoolExecutor

from . import proc, seals, web
from .engine import Engine
from .service import Failure, Worker, url_of

_WATCH_SECONDS = 3
_SILENT_WORKER_SECONDS = 20
_STALL_SECONDS = 45
# Above what answering our own questions costs, and far below what computing does.
_BUSY_CPU_SECONDS = 0.05


class Supervisor:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.service = engine.service
        self._url = url_of(self.service)
        self._key = engine.home.api_key()
        self._pool = ThreadPoolExecutor(16)
        self._last_heard: dict[str, float] = {}
        self._usage: dict[str, proc.Usage] = {}

    def run(self) -> None:
        for file in self.service["files"]:
            self._await_whole(file)
        for worker in self.service["workers"]:
            self._claim(worker)
        self._load()
        self._prove_placement()
        self.engine.report("ready")
        self._watch()

    def _await_whole(self, file: str) -> None:
        """Ending instead would have the whole file read again every few seconds."""
        while True:
            stamp = seals.stamp(file)
            if not seals.is_damaged(file):
                return
            self.engine.report("failed", f"{file} is damaged. Run `llamaherd up`, which fetches it again.")
            while seals.stamp(file) == stamp and not seals.is_unbroken(file):
                time.sleep(1)

    def _claim(self, worker: Worker) -> None:
        # Without a deadline: hosts boot in any order, and llama.cpp itself would go on without the worker.
        while not (answer := web.ask(f"{worker['url']}/claim")) or not answer["ready"] or not answer["usage"]:
            self.engine.report("waiting", f"for the worker on {worker['node']} at {worker['url']}")
            time.sleep(0.2 if answer else 1)
        if answer["revision"] != self.service["revision"]:
            raise Failure(
                f"the worker on {worker['node']} runs llama.cpp {answer['revision']} "
                f"but the head runs {self.service['revision']}. Run `llamaherd up` on all hosts."
            )
        self._usage[worker["node"]] = proc.Usage(*answer["usage"])

    def _load(self) -> None:
        self.engine.start()
        self.engine.report("loading")
        started = checked = time.monotonic()
        self._last_heard = dict.fromkeys(self._usage, started)
        # Another program on the port would be sent the key.
        while not (proc.listens(self.engine.pid, self.service["port"]) and web.ask(f"{self._url}/health")):
            self.engine.check_alive(0.1)
            now = time.monotonic()
            if now - started > self.service["start_seconds"]:
                raise Failure(f"the model did not load within {self.service['start_seconds']:.0f} s")
            if now - checked > _WATCH_SECONDS:
                checked = now
                self._check_workers()

    def _prove_placement(self) -> None:
        log = "\n".join(self.engine.startup_lines)
        for device, pattern in self.service["proofs"].items():
            if not re.search(pattern, log):
                raise Failure(f"llama.cpp put no layers on {device}, which the plan uses")
        for worker in self.service["workers"]:
            answer = web.ask(f"{worker['url']}/loaded", timeout=self.service["start_seconds"])
            resident = proc.Usage(*answer["usage"]).resident if answer and answer["usage"] else 0
            if resident < worker["min_resident"]:
                raise Failure(
                    f"the worker on {worker['node']} holds {resident >> 20} MiB, "
                    f"but its layers take {worker['min_resident'] >> 20} MiB"
                )

    def _watch(self) -> None:
        """A frozen worker leaves /health at ok and a long prompt stills every counter, so CPU time decides."""
        advanced, counters = time.monotonic(), None
        while True:
            self.engine.check_alive(_WATCH_SECONDS)
            computed = max(self._check_workers(), self._spent("", proc.usage(self.engine.pid))) > _BUSY_CPU_SECONDS
            slots = web.ask(f"{self._url}/slots", key=self._key, timeout=_WATCH_SECONDS)
            before, counters = counters, slots and [(slot.get("id_task"), slot.get("next_token")) for slot in slots]
            idle = slots is not None and not any(slot["is_processing"] for slot in slots)
            if idle or computed or (counters and counters != before):
                advanced = time.monotonic()
            elif time.monotonic() - advanced > _STALL_SECONDS:
                raise Failure(f"no process of this group has done any work for {_STALL_SECONDS} s")

    def _check_workers(self) -> float:
        """Fail if a worker is lost; otherwise return the most CPU time that one has used since the last look."""
        workers, spent = self.service["workers"], [0.0]
        for worker, answer in zip(workers, self._pool.map(web.ask, [worker["url"] for worker in workers])):
            node = worker["node"]
            usage = proc.Usage(*answer["usage"]) if answer and answer["usage"] else None
            if usage and usage.started != self._usage[node].started:
                raise Failure(f"the worker on {node} was restarted and has lost its layers")
            if usage and not usage.frozen:
                self._last_heard[node] = time.monotonic()
                spent.append(self._spent(node, usage))
            elif time.monotonic() - self._last_heard[node] > _SILENT_WORKER_SECONDS:
                raise Failure(f"the worker on {node} is {'frozen' if usage else 'not answering'}")
        return max(spent)

    def _spent(self, process: str, usage: proc.Usage | None) -> float:
        if not usage:
            return 0
        before, self._usage[process] = self._usage.get(process, usage), usage
        return usage.cpu_seconds - before.cpu_seconds
