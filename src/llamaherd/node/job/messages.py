"""Messages between ranks: over MPI, or between threads on one machine alone."""

from __future__ import annotations

import contextlib
import json
import queue
import traceback
from typing import Any, Iterator, Protocol, Sequence

# MPI's own waiting spins, which would take a core from llama.cpp, so ranks sleep this long between looks.
PAUSE_SECONDS = 0.01
IDLE_SECONDS = 0.25  # when no message is expected soon


class Channel(Protocol):
    rank: int

    def send(self, rank: int, **message: Any) -> None:
        """Returns at once."""

    def arrived(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """What has come so far, each with its sender."""


class MpiChannel:
    """Messages are JSON, since unpickling would run whatever a sender chose."""

    def __init__(self) -> None:
        from mpi4py import MPI  # importing it joins the job

        self._world, self._status = MPI.COMM_WORLD, MPI.Status()
        self._sending: list[Any] = []
        self.rank: int = self._world.Get_rank()

    def send(self, rank: int, **message: Any) -> None:
        self._sending.append(self._world.Isend(json.dumps(message).encode(), rank))

    def arrived(self) -> Iterator[tuple[int, dict[str, Any]]]:
        self._sending = [request for request in self._sending if not request.Test()]
        # The first look only makes Open MPI read its sockets.
        while self._world.Iprobe(status=self._status) or self._world.Iprobe(status=self._status):
            sender, content = self._status.Get_source(), bytearray(self._status.Get_count())
            self._world.Recv(content, sender)
            yield sender, json.loads(content)

    @contextlib.contextmanager
    def session(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            # A rank that merely exited would wait in MPI_Finalize for the others, and they for it.
            traceback.print_exc()
            self._world.Abort(1)
        for request in self._sending:
            request.Wait()


class ThreadChannel:
    def __init__(self, rank: int, boxes: Sequence[queue.SimpleQueue[tuple[int, dict[str, Any]]]]) -> None:
        self.rank, self._boxes = rank, boxes

    def send(self, rank: int, **message: Any) -> None:
        self._boxes[rank].put((self.rank, message))

    def arrived(self) -> Iterator[tuple[int, dict[str, Any]]]:
        while not self._boxes[self.rank].empty():
            yield self._boxes[self.rank].get()
