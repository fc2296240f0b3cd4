"""Bring the hosts what a job needs, and start it."""

import contextlib
import json
import re
import tempfile
import time
from collections.abc import Mapping
from typing import Protocol

from llamaherd.errors import HerdError, Refusal
from llamaherd.node.job.job import NAME, Job, Places
from llamaherd.node.service import USER
from llamaherd.remote import conda, ownership, transfer
from llamaherd.remote.host import CONTROL_MACHINE, Remote, in_parallel
from llamaherd.remote.programs import job_program
from llamaherd.remote.store import Records
from llamaherd.scheduler.cluster import Cluster, Host

from .description import MPI_PACKAGES, job_secrets
from .task import Task

_START_SECONDS = 30
# Prompts are private to the login user, who also collects the answers, and to the job.
_MAKE_FOLDERS = 'owner=$1 group=$2; shift 2; install -d -m 700 ${group:+-m 750 -o "$owner" -g "$group"} "$@"'


class Launcher(Protocol):
    """Runs each host's part of a job, inside a sandbox that ends with it."""

    def start(self, job: Job, hosts: list[Host]) -> None: ...

    def stop(self, hosts: list[Host]) -> None: ...


class Mpirun:
    """A unit on each host. The controller's runs mpirun, which reaches the others over SSH."""

    def start(self, job: Job, hosts: list[Host]) -> None:
        start_units(hosts)
        if not has_started(job, hosts[0], _START_SECONDS):
            raise HerdError(f"{hosts[0].name}: the job did not start. See `journalctl -u llamaherd@{NAME}`.")

    def stop(self, hosts: list[Host]) -> None:
        stop_units(hosts)


def hosts_of(cluster: Cluster, job: Job) -> list[Host]:
    """The controller comes first."""
    return [cluster.hosts[name] for name in dict.fromkeys(rank["host"] for rank in job["ranks"])]


def start_units(hosts: list[Host]) -> None:
    controller, *nodes = hosts
    in_parallel(lambda host: _ask(host, "start"), nodes)
    _ask(controller, "start")


def stop_units(hosts: list[Host]) -> None:
    in_parallel(lambda host: _ask(host, "stop"), hosts)


def places(remote: Remote) -> Places:
    return Places(remote.data_dir)


def has_started(job: Job, controller: Host, seconds: float) -> bool:
    progress_file, deadline = places(controller.remote).batch(job["batch"]).progress_file, time.monotonic() + seconds
    while not controller.remote.exists(progress_file):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.3)
    return True


def check_hosts(cluster: Cluster) -> None:
    in_parallel(lambda host: ownership.refuse_strangers(host.remote, ownership.JOB), cluster.hosts.values())
    ownership.refuse_strangers(cluster.controller.remote, ownership.BATCH_FOLDER)
    for host in cluster.hosts.values() if cluster.runtime != "process" else ():
        if special := re.search(r"[^\w./+-]", host.remote.data_dir, re.ASCII):
            raise Refusal(
                f"{host.name}: Open MPI cannot run from a folder with {special[0]!r} in its path. "
                f"Set llamaherd_data_dir to another folder than {host.remote.data_dir}."
            )
        if host.facts["arch"] not in conda.SUBDIRS:
            raise Refusal(
                f"{host.name}: there is no build of the cluster's Open MPI for {host.facts['arch']}, and every rank "
                "needs the same version. Give it a 64-bit x86 or Arm system."
            )
        if not host.facts["interface"]:
            raise Refusal(f"{host.name}: MPI cannot use the address {host.address}. Set llamaherd_address to another.")


def store_batch(cluster: Cluster, task: Task, model: str) -> None:
    """Put the requests on the controller, unless an earlier launch has. `model` is the checksum of its file."""
    controller = cluster.controller.remote
    batch, login = places(controller).batch(task.batch), cluster.controller.facts["login"]["user"]
    group = "" if cluster.runtime == "process" else USER
    controller.shell(_MAKE_FOLDERS, login, group, str(batch.path.parent), str(batch.path))
    records = Records(controller, str(batch.path))
    if stored := records.read("batch.json", "Delete that file alone. The answers are kept, and the job resumes."):
        if stored["model_sha256"] != model:
            raise Refusal(
                f"{controller.name}: the model's file has changed since this job began. "
                f"Put the old one back, or delete {batch.path} to start afresh."
            )
        return
    cluster.progress(controller.name, f"storing {task.prompts} prompts")
    with tempfile.NamedTemporaryFile() as file:
        file.writelines(task.lines())
        file.flush()
        source = transfer.File(CONTROL_MACHINE, file.name, task.size, task.sha256)
        transfer.copy(source, controller, str(batch.requests))
    records.write("batch.json", {"input": task.input, "prompts": task.prompts, "model_sha256": model})


def launch(cluster: Cluster, job: Job, launcher: Launcher, conda_channels: Mapping[str, str]) -> None:
    hosts, secrets = hosts_of(cluster, job), job_secrets(job)

    def install(host: Host) -> None:
        python = host.facts["python"]
        if job["mpi"]:
            cluster.progress(host.name, "making sure of Open MPI")
            prefix = f"{host.remote.data_dir}/{job['mpi']}"
            target = conda.Target(host.remote, host.facts["arch"], host.facts["os"]["glibc"], conda_channels[host.name])
            conda.provide(target, MPI_PACKAGES, prefix)
            python = f"{prefix}/bin/python"
        program = job_program(python)
        host.remote.write(str(places(host.remote).program), program, 0o755)
        own = {**job, "host": host.name}
        _ask(host, "install", job=own, secrets=secrets[host.name], login_group=host.facts["login"]["gid"])

    in_parallel(install, hosts)
    try:
        launcher.start(job, hosts)
    except HerdError:
        with contextlib.suppress(HerdError):
            launcher.stop(hosts)
        raise


def _ask(host: Host, verb: str, /, **request: object) -> None:
    host.remote.run([str(places(host.remote).program), verb], json.dumps(request).encode())
