"""Every other rank: do what rank 0 asks, and send back what comes of it."""

from __future__ import annotations

import contextlib
import queue
import threading
import time
from typing import Any

from llamaherd.node.service import Failure

from .job import Job, Places
from .messages import IDLE_SECONDS, PAUSE_SECONDS, Channel
from .work_period import WorkPeriod

_HEARTBEAT_SECONDS = 3


class Member:
    def __init__(self, job: Job, places: Places, channel: Channel) -> None:
        self.job, self.places, self.channel = job, places, channel
        # Only the main thread uses the channel.
        self._outbox: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._period: WorkPeriod | None = None

    def run(self) -> None:
        # A thread that died quietly would leave its prompt unanswered for ever.
        threading.excepthook = lambda crash: self._fail(crash.exc_value)
        try:
            self._exchange()
        finally:
            self._pause()

    def _exchange(self) -> None:
        sent = heartbeat = time.monotonic()
        while True:
            for __, message in self.channel.arrived():
                if message["kind"] == "stop":
                    return
                self._handle(message)
            with contextlib.suppress(queue.Empty):
                # A prompt nearly always comes in reply to a message, so looks grow rarer after each.
                pause = min(max(time.monotonic() - sent, PAUSE_SECONDS), IDLE_SECONDS)
                self.channel.send(0, **self._outbox.get(timeout=pause))
                sent = time.monotonic()
            if time.monotonic() - heartbeat > _HEARTBEAT_SECONDS:
                heartbeat = time.monotonic()
                self.channel.send(0, kind="alive")

    def _handle(self, message: dict[str, Any]) -> None:
        if message["kind"] == "work":
            self._period = WorkPeriod(self.job, self.places, self.channel.rank, self._outbox.put)
        elif message["kind"] == "pause":
            self._pause()
            self.channel.send(0, kind="paused")
        elif self._period:
            self._period.take(message)

    def _pause(self) -> None:
        """Messages that the work period has not sent yet are dropped."""
        if self._period:
            self._period.end()
        self._period, self._outbox = None, queue.SimpleQueue()

    def _fail(self, error: BaseException | None) -> None:
        self._outbox.put({"kind": "failed", "error": str(error) if isinstance(error, Failure) else repr(error)})
