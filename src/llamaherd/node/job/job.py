"""One launch of a batch, as every launcher and rank knows it, and where its files live."""

from __future__ import annotations

import fcntl
import json
from pathlib import Path
from typing import TypedDict, cast

from llamaherd.node.service import Home, Service, read_json

SSH_PORT, DAEMON_PORT = 18400, 18401
RANK_PORTS = range(18402, 18410)
NAME = "job-ranks"  # of the sandbox that holds all of a host's share


class Rank(TypedDict):
    host: str
    address: str
    interface: str | None
    data_dir: str
    services: list[Service]


class Head(TypedDict):
    name: str  # for people: the devices of its group
    rank: int
    service: str
    url: str
    slots: int
    predicted_tps: float  # with all slots busy


class Job(TypedDict):
    host: str  # whose copy this is
    batch: str
    prompts: int
    mpi: str  # the folder of Open MPI within a data folder; empty on one machine alone
    pauses_service: bool
    window: str  # the hours of work by the controller's clock; empty for all
    in_pods: bool
    ranks: list[Rank]  # the first is on the controller and runs no service
    heads: list[Head]


class Progress(TypedDict, total=False):
    """Counts cover every launch of the batch; times and speeds only this one."""

    state: str  # starting, loading, running, waiting, finished, stopped or failed
    error: str
    window: str  # while it is waiting, with the controller's `clock`
    clock: str
    prompts: int
    answered: int
    failed: int
    answered_earlier: int
    seconds: float
    tokens_per_s: float
    seconds_left: float | None
    shares: dict[str, dict[str, int]]  # each head's prompts, failed and tokens
    output: str  # the file on the control machine, once the answers are collected


def own_rank(job: Job) -> Rank:
    return next(rank for rank in job["ranks"] if rank["host"] == job["host"])


def services_on(job: Job, host: str) -> list[Service]:
    return [service for rank in job["ranks"] if rank["host"] == host for service in rank["services"]]


class Batch:
    """A file of prompts on the controller, and what has come of it. It outlasts any number of launches."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.requests = path / "requests.jsonl"
        self.work = path / "work"  # the only part that a job may write to
        self.database = self.work / "answers.sqlite"
        self.answers = self.work / "answers.jsonl"
        self.progress_file = self.work / "progress.json"
        self.stop_file = self.work / "stop"
        self.lock_file = self.work / "lock"

    def is_running(self) -> bool:
        """A lock, unlike a process number, means the same inside and outside a pod, and dies with its holder."""
        try:
            with self.lock_file.open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def progress(self) -> Progress:
        return cast(Progress, read_json(self.progress_file))

    def report(self, progress: Progress) -> None:
        # Not synced: it is written every second, perhaps to an SD card, and a new launch makes it again.
        draft = self.progress_file.with_suffix(".new")
        draft.write_text(json.dumps(progress))
        draft.replace(self.progress_file)


class Places:
    """A job's files within a host's data folder."""

    def __init__(self, data_dir: Path | str) -> None:
        self.data_dir = Path(data_dir)
        self.program = self.data_dir / "bin" / "llamaherd-job"
        # A data folder of the job's own, so that its services and its key are apart from those being served.
        self.home = Home(self.data_dir / "job")
        self.job_file = self.home.path / "job.json"
        self.pause_socket = self.home.path / "pause"
        self.pod_socket = self.home.run_dir(NAME) / "pod"
        self.zone_file = self.home.path / "localtime"  # a copy of the host's time zone, which a pod does not have

    def batch(self, name: str) -> Batch:
        return Batch(self.data_dir / "batches" / name)
