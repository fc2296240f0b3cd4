"""Put a job on a host, and start it as a sandboxed unit or a plain process."""

from __future__ import annotations

import contextlib
import json
import shutil
import subprocess
from pathlib import Path
from typing import Mapping

from llamaherd.node.runtimes import Processes, Systemd, unit_text
from llamaherd.node.service import USER, Home, Service, write_text

from . import openmpi
from .job import DAEMON_PORT, NAME, RANK_PORTS, SSH_PORT, Job, Places, own_rank, services_on

# Under /run, so that a host that reboots has no job.
_UNIT = Path(f"/run/systemd/system/llamaherd@{NAME}.service")


def install(places: Places, job: Job, secrets: Mapping[str, str], login_group: int) -> None:
    home, services = places.home, services_on(job, job["host"])
    stop(job)
    shutil.rmtree(home.path, ignore_errors=True)
    for folder in (home.run_dir(NAME), home.program.parent):
        folder.mkdir(parents=True)
    home.program.symlink_to(Home(places.data_dir).program)
    home.key_file.parent.mkdir(mode=0o750 if job["mpi"] else 0o700)
    files = {f"secrets/{name}": text for name, text in secrets.items()}
    files.update({f"services/{it['name']}.json": json.dumps(it) for it in [*services, _sandbox(job, services)]})
    files.update(openmpi.home_files(places, own_rank(job)) if job["mpi"] else {})
    for name, text in {**files, places.job_file.name: json.dumps(job)}.items():
        write_text(home.path / name, text)
    if job["mpi"]:
        (home.path / "bin" / "llamaherd-prted").chmod(0o755)
        shutil.chown(home.key_file.parent, group=USER)
        with contextlib.suppress(FileNotFoundError):
            shutil.copyfile("/etc/localtime", places.zone_file)
        for folder in (home.run_dir(NAME).parent, home.run_dir(NAME)):
            _share(folder, login_group)
    if job["host"] == job["ranks"][0]["host"]:
        batch = places.batch(job["batch"])
        batch.work.mkdir(exist_ok=True)
        for leftover in (batch.progress_file, batch.stop_file):
            leftover.unlink(missing_ok=True)
        if job["mpi"]:
            _share(batch.work, login_group)


def _share(folder: Path, login_group: int) -> None:
    """The job writes there, and the login user looks on without sudo."""
    shutil.chown(folder, USER, login_group)
    folder.chmod(0o2770)


def _sandbox(job: Job, services: list[Service]) -> Service:
    """All of a host's share as one service, which is what the firewall and the runtimes work with."""
    addresses = sorted({rank["address"] for rank in job["ranks"]})
    ports = [SSH_PORT, DAEMON_PORT, *RANK_PORTS]
    return {
        **job["ranks"][1]["services"][0],
        "name": NAME,
        "role": "job",
        "files": [file for service in services for file in service["files"]],
        "guarded_ports": ports,
        "group_ports": [f"{address}:{port}" for address in addresses for port in ports],
        "admitted": addresses,
        "peers": [*addresses, "127.0.0.1"],  # a rank reaches its own host's MPI daemon over loopback
        "uses_gpu": any(service["uses_gpu"] for service in services),
    }


def start(places: Places, job: Job) -> None:
    if not job["mpi"]:
        Processes(places.home).detach([str(places.program), "supervise"])
        return
    write_text(_UNIT, unit_text(places.home, places.home.service(NAME)) + _unit_changes(places, job))
    subprocess.run(["systemctl", "daemon-reload"], check=True)
    subprocess.run(["systemctl", "start", _UNIT.name], check=True)
    if job["pauses_service"]:
        Systemd(places.home).detach([f"--property=BindsTo={_UNIT.name}", str(places.program), "pause-service"])


def stop(job: Job) -> None:
    if job["mpi"] and _UNIT.exists():
        subprocess.run(["systemctl", "stop", _UNIT.name], capture_output=True, check=False)


def _unit_changes(places: Places, job: Job) -> str:
    """The unit of a service, made to run once and to guard the ports of every head and worker inside it."""
    home, served = places.home, Home(places.data_dir)
    guards = [
        f"{when}=+{home.program} {verb} {name}"
        for name in home.service_names()
        for when, verb in (("ExecStartPre", "guard"), ("ExecReload", "guard"), ("ExecStopPost", "release"))
    ]
    return f"""
[Unit]
CollectMode=inactive-or-failed

[Service]
ExecStart=
ExecStart={places.program} supervise
Restart=no
ReadWritePaths={home.run_dir(NAME).parent} -{places.batch(job["batch"]).work}
InaccessiblePaths={served.key_file.parent} -/run/nscd
BindReadOnlyPaths={home.path}/passwd:/etc/passwd
""" + "".join(f"{line}\n" for line in guards)
