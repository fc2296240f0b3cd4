"""The verbs of llamaherd-job. Those for the control machine take JSON on standard input and answer in JSON."""

from __future__ import annotations

import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any, cast

from llamaherd.node.service import Failure, read_json

from . import install, openmpi, pause, supervisor
from .coordinator import coordinate
from .job import Batch, Job, Places, own_rank
from .member import Member
from .messages import Channel, MpiChannel, ThreadChannel

_WATCH_SECONDS = 0.5


def main() -> None:
    places = Places(Path(sys.argv[0]).absolute().parents[1])
    verb, *arguments = sys.argv[1:] or [""]
    os.umask(0o022 if verb in ("install", "start") else 0o027)
    job = cast(Job, read_json(places.job_file))
    verbs = {
        "install": lambda: install.install(places, **json.load(sys.stdin)),
        "start": lambda: install.start(places, job),
        "stop": lambda: install.stop(job),
        "running": lambda: print(job["batch"] if job and places.batch(job["batch"]).is_running() else ""),
        "watch": lambda: _watch(places.batch(arguments[0])),
        "supervise": lambda: supervisor.supervise(places, job),
        "pod": lambda: supervisor.supervise_in_pod(places, job),
        "pause-service": lambda: pause.pause_service(places),
        "rank": lambda: _mpi_rank(places, job),
        "ranks": lambda: _threaded_ranks(places, job),
    }
    if verb not in verbs:
        sys.exit("usage: llamaherd-job running | watch BATCH")
    if verb in ("supervise", "pod", "pause-service"):  # they have something to tidy up
        signal.signal(signal.SIGTERM, lambda *__: sys.exit())
    try:
        verbs[verb]()
    except (Failure, OSError, subprocess.CalledProcessError) as failure:
        sys.exit(str(failure))


def _watch(batch: Batch) -> None:
    """Print the progress, a line at a time, for as long as the job runs."""
    while True:
        is_running = batch.is_running()
        print(json.dumps(batch.progress()), flush=True)
        if not is_running:
            return
        time.sleep(_WATCH_SECONDS)


def _run_rank(places: Places, job: Job, channel: Channel) -> None:
    if channel.rank:
        Member(job, places, channel).run()
    else:
        coordinate(job, places.batch(job["batch"]), channel)


def _mpi_rank(places: Places, job: Job) -> None:
    openmpi.prepare_rank(own_rank(job))
    channel = MpiChannel()
    with channel.session():
        _run_rank(places, job, channel)


def _threaded_ranks(places: Places, job: Job) -> None:
    """One machine alone has no firewall of ours, and mpirun cannot be kept from listening on every interface."""
    boxes: list[queue.SimpleQueue[Any]] = [queue.SimpleQueue() for __ in job["ranks"]]
    for rank in range(1, len(boxes)):
        threading.Thread(target=_run_rank, args=(places, job, ThreadChannel(rank, boxes))).start()
    _run_rank(places, job, ThreadChannel(0, boxes))
