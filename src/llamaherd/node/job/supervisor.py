"""What a launcher starts on each host. When it ends, the unit or pod around it ends all that it started."""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
import socket
import sqlite3
import subprocess
import threading
import time
from typing import Any

from llamaherd.node.service import Failure

from . import liveness, openmpi
from .answers import Answers
from .job import NAME, RANK_PORTS, SSH_PORT, Batch, Job, Places, own_rank

_LOOK_SECONDS = 0.2
_GRACE_SECONDS = 5
_LAST_LINES = 15
_NO_UNIT = "this host does not guard the job's ports, perhaps after a reboot. Run `llamaherd batch` again."
_RANKS_MISSING = (
    f"The ranks did not find each other within {openmpi.GATHER_SECONDS} s. "
    f"If a host runs a firewall, let the others reach its ports {SSH_PORT} to {RANK_PORTS[-1]}."
)


def supervise(places: Places, job: Job) -> None:
    """The unit's main process. For a pod it only holds the firewall rules, from before it starts until it has gone."""
    if not job["in_pods"]:
        _take_part(places, job)
        return
    with liveness.listen(places.pod_socket) as listener:
        liveness.is_closed(_accept(listener, "no pod came")[0])


def _accept(listener: socket.socket, complaint: str) -> tuple[socket.socket, Any]:
    listener.settimeout(openmpi.GATHER_SECONDS)
    try:
        return listener.accept()
    except socket.timeout:
        raise Failure(f"{complaint} within {openmpi.GATHER_SECONDS} s") from None


def supervise_in_pod(places: Places, job: Job) -> None:
    """A pod's main process, which runs only while the unit does."""
    unit = liveness.connect(places.pod_socket, _NO_UNIT)

    def end_with_unit() -> None:
        liveness.is_closed(unit)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=end_with_unit, daemon=True).start()
    _take_part(places, job)


def _take_part(places: Places, job: Job) -> None:
    if job["host"] == job["ranks"][0]["host"]:
        _lead(places, job)
    else:
        _admit_mpirun(places, job)


def _admit_mpirun(places: Places, job: Job) -> None:
    """Serve a single SSH connection from the controller. The rank runs below it, inside this sandbox."""
    with socket.create_server((own_rank(job)["address"], SSH_PORT)) as listener:
        while (caller := _accept(listener, "mpirun did not connect"))[1][0] != job["ranks"][0]["address"]:
            caller[0].close()
    with caller[0] as connection:
        subprocess.run(openmpi.sshd(places, job), stdin=connection.fileno(), stdout=connection.fileno(), check=False)


def _lead(places: Places, job: Job) -> None:
    batch, log_file = places.batch(job["batch"]), places.home.run_dir(NAME) / "log"
    argv = openmpi.mpirun(places, job) if job["mpi"] else [str(places.program), "ranks"]
    with batch.lock_file.open("w") as lock, log_file.open("w") as log:
        fcntl.flock(lock, fcntl.LOCK_EX)
        batch.report({"state": "starting", "prompts": job["prompts"]})
        environment = {**os.environ, **openmpi.environment(places, job)}
        process = subprocess.Popen(argv, env=environment, cwd="/", stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            _wait(process, batch)
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE_SECONDS)
            process.kill()
        progress = batch.progress()
        if progress["state"] == "finished":
            return
        with contextlib.suppress(Failure, sqlite3.Error):  # the last report may be a second older than the last answer
            progress["answered"] = Answers(batch.database).total.prompts
        if batch.stop_file.exists():
            batch.report({**progress, "state": "stopped"})
            return
        lines = [line for line in log_file.read_text(errors="replace").splitlines() if line.strip("- ")]
        error = progress.get("error") or "\n".join(["A rank or its node was lost:", *lines[-_LAST_LINES:]])
        batch.report({**progress, "state": "failed", "error": error})
    raise Failure(error)


def _wait(process: subprocess.Popen[bytes], batch: Batch) -> None:
    deadline = time.monotonic() + openmpi.GATHER_SECONDS
    while process.poll() is None and not batch.stop_file.exists():
        state = batch.progress()["state"]
        if state == "starting" and time.monotonic() > deadline:
            batch.report({"state": "failed", "error": _RANKS_MISSING})
            return
        if state in ("finished", "failed"):  # a rank that is slow to leave must not keep the job alive
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE_SECONDS)
            return
        time.sleep(_LOOK_SECONDS)
