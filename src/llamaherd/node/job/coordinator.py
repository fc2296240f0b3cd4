"""Rank 0: send out the prompts, store the answers, and say how far the batch has come."""

from __future__ import annotations

import json
import sqlite3
import time
from typing import Any, Iterator

from llamaherd.node.service import Failure

from .answers import Answers, output_record
from .dispatcher import Dispatcher
from .job import Batch, Job, Progress
from .messages import IDLE_SECONDS, PAUSE_SECONDS, Channel
from .window import is_open

_REPORT_SECONDS = 1
# A host that loses power closes no connection, so MPI itself would wait for it for many minutes.
_SILENT_SECONDS = 30


def coordinate(job: Job, batch: Batch, channel: Channel) -> None:
    try:
        Coordinator(job, batch, channel).run()
    except (Failure, OSError, sqlite3.Error) as error:
        where = "" if isinstance(error, Failure) else f"{job['ranks'][0]['host']}: cannot use {batch.path}: "
        batch.report({**batch.progress(), "state": "failed", "error": f"{where}{error}"})
    finally:
        for rank in range(1, len(job["ranks"])):
            channel.send(rank, kind="stop")


class Coordinator:
    def __init__(self, job: Job, batch: Batch, channel: Channel) -> None:
        self.job, self.batch, self.channel = job, batch, channel
        self.answers = Answers(batch.database)
        self._earlier = self.answers.total
        self._last_heard = dict.fromkeys(range(1, len(job["ranks"])), time.monotonic())
        self._working: set[int] = set()  # the ranks that have llama.cpp running
        self._seconds = 0.0  # spent on prompts, which leaves out loading and waiting
        self._checked = 0.0
        self._reported: Progress = {}

    def run(self) -> None:
        while self._left:
            self._wait()
            self._work()
        self.answers.export(self.batch.answers)
        self.batch.report({"state": "finished", **self._progress()})

    @property
    def _left(self) -> int:
        return self.job["prompts"] - self.answers.total.prompts

    def _may_work(self) -> bool:
        return is_open(self.job["window"], time.strftime("%H:%M"))

    def _wait(self) -> None:
        """The prompts that were being answered when the window closed are asked again."""
        for rank in self._working:
            self.channel.send(rank, kind="pause")
        while self._working or not self._may_work():
            self._working -= {rank for rank, message in self._arrived() if message["kind"] == "paused"}
            self._report_and_check(
                {"state": "waiting", "window": self.job["window"], "clock": time.strftime("%H:%M %Z")}
            )
            time.sleep(IDLE_SECONDS)

    def _work(self) -> None:
        self._working = set(self._last_heard)
        for rank in self._working:
            self.channel.send(rank, kind="work")
        now, state = time.monotonic(), "loading"
        dispatcher = Dispatcher(self.job["heads"], self._unanswered(), self._left, now)
        while dispatcher.unanswered and self._may_work():
            for head, number, request in dispatcher.dispatch(now):
                state = "running"
                self.channel.send(self.job["heads"][head]["rank"], kind="prompt", head=head, number=number, **request)
            if not self._take_answers(dispatcher):
                time.sleep(PAUSE_SECONDS)
            before, now = now, time.monotonic()
            self._seconds += (now - before) * (state == "running")
            self._report_and_check({"state": state})

    def _unanswered(self) -> Iterator[tuple[int, Any]]:
        with self.batch.requests.open("rb") as file:
            yield from ((number, json.loads(line)) for number, line in enumerate(file, 1) if number not in self.answers)

    def _arrived(self) -> Iterator[tuple[int, dict[str, Any]]]:
        for rank, message in self.channel.arrived():
            self._last_heard[rank] = time.monotonic()
            if message["kind"] == "failed":
                raise Failure(f"{self.job['ranks'][rank]['host']}: {message['error']}")
            yield rank, message

    def _take_answers(self, dispatcher: Dispatcher) -> bool:
        """Say whether any message had come."""
        message = None
        try:
            for __, message in self._arrived():
                if message["kind"] == "ready":
                    dispatcher.heads[message["head"]].ready = True
                elif message["kind"] == "answer":
                    self._store(dispatcher, message)
        finally:
            self.answers.commit()
        return message is not None

    def _store(self, dispatcher: Dispatcher, answer: dict[str, Any]) -> None:
        head, number, usage = answer["head"], answer["number"], answer["body"].get("usage", {})
        if request := dispatcher.answered(head, number, usage.get("total_tokens", 0)):
            record = output_record(self.job["batch"], number, request["custom_id"], answer["status"], answer["body"])
            tokens = usage.get("completion_tokens", usage.get("prompt_tokens", 0))  # an embedding only reads
            self.answers.add(number, self.job["heads"][head]["name"], tokens, record)

    def _report_and_check(self, state: Progress) -> None:
        """Now and then, report what has changed, and fail if a rank has fallen silent."""
        now = time.monotonic()
        if now - self._checked < _REPORT_SECONDS:
            return
        self._checked = now
        progress: Progress = {**state, **self._progress()}
        if progress != self._reported:
            self._reported = progress
            self.batch.report(progress)
        for rank, heard in self._last_heard.items():
            if now - heard > _SILENT_SECONDS:
                raise Failure(f"{self.job['ranks'][rank]['host']}: nothing was heard of it for {_SILENT_SECONDS} s.")

    def _progress(self) -> Progress:
        total, seconds = self.answers.total, self._seconds
        prompts = total.prompts - self._earlier.prompts
        return {
            "prompts": self.job["prompts"],
            "answered": total.prompts,
            "failed": total.failed,
            "answered_earlier": self._earlier.prompts,
            "seconds": seconds,
            "tokens_per_s": (total.tokens - self._earlier.tokens) / seconds if seconds else 0,
            "seconds_left": seconds / prompts * self._left if prompts else None,
            "shares": {name: share._asdict() for name, share in self.answers.shares.items()},
        }
