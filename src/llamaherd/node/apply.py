"""Make the running services match a list: for good, or for a trial that undoes itself if it is abandoned."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import shutil
import time
from pathlib import Path
from typing import Collection, Iterator

from . import seals
from .runtimes import Runtime
from .service import COPIES, Failure, Home, Service, is_broken_json, read_json, supervisor_pid, write_text

LEASE_SECONDS = 60


def apply(
    home: Home,
    runtime: Runtime,
    services: list[Service],
    commit: bool,
    check: bool = False,
    spare: Collection[str] = (),
) -> bool:
    """Say whether anything changed. Plain processes run only during a trial; after it, their user starts them."""
    with _lock(home):
        wanted = {*(service["name"] for service in services), *spare}
        on_demand = commit and runtime.name == "process"
        ends_trial = on_demand and home.lease_file.exists()
        unwanted = [name for name in home.service_names() if name not in wanted or ends_trial]
        to_stop = [name for name in unwanted if runtime.is_running(name)]
        to_start = [] if on_demand else [service for service in services if _needs_start(home, runtime, service)]
        changed = bool(to_stop or to_start) or (commit and not _is_recorded(home, services))
        if check:
            return changed
        if changed and not commit:
            _open_lease(home, runtime)
        runtime.stop(to_stop)
        for service in services:
            write_text(home.service_file(service["name"]), json.dumps(service, indent=1))
        for service in to_start:
            home.state_file(service["name"]).unlink(missing_ok=True)
        runtime.start(to_start)
        if commit:
            changed |= _commit(home, runtime, services)
        return changed


def _needs_start(home: Home, runtime: Runtime, service: Service) -> bool:
    name = service["name"]
    if runtime.differs(service) or not runtime.is_running(name) or is_broken_json(home.state_file(name)):
        return True
    # A model's file is written again only to repair it, and a head that has read the old one talks nonsense.
    state = home.state(name)
    written = map(os.path.getmtime, filter(os.path.exists, service["files"]))
    return state.get("state") == "ready" and any(state["since"] < when <= time.time() for when in written)


def _is_recorded(home: Home, services: list[Service]) -> bool:
    are_whole = all(read_json(home.service_file(service["name"])) == service for service in services)
    return are_whole and home.committed() == services and not is_broken_json(home.committed_file)


def adopt(home: Home, runtime: Runtime, services: list[Service]) -> None:
    """Make these what a reboot or the end of the trial leads to. The others go on running until then."""
    with _lock(home):
        _open_lease(home, runtime)
        _record(home, runtime, services)


def _record(home: Home, runtime: Runtime, services: list[Service]) -> bool:
    write_text(home.committed_file, json.dumps({"format": 1, "services": services}, indent=1))
    return runtime.enable([service["name"] for service in services])


def _commit(home: Home, runtime: Runtime, services: list[Service]) -> bool:
    names = [service["name"] for service in services]
    changed = _record(home, runtime, services)
    gone = [name for name in home.service_names() if name not in names]
    runtime.remove(gone)
    for name in gone:
        shutil.rmtree(home.run_dir(name), ignore_errors=True)
        home.service_file(name).unlink()
    home.lease_file.unlink(missing_ok=True)
    return changed


def restore(home: Home, runtime: Runtime) -> bool:
    return apply(home, runtime, home.committed(), commit=True)


def drop_unused(home: Home, keeps_key: bool) -> None:
    """Copies can always be fetched from the store again, and so can the key, which only a head needs."""
    used = {Path(file + end) for it in home.committed() for file in it["files"] for end in ("", seals.SUFFIX)}
    for file in [file for pattern in COPIES for file in home.path.glob(f"copies/{pattern}")]:
        if file not in used:
            file.unlink()
    if not keeps_key:
        home.key_file.unlink(missing_ok=True)


def _open_lease(home: Home, runtime: Runtime) -> None:
    is_watched = _lease_is_live(home)
    home.lease_file.touch()
    if not is_watched:
        runtime.detach([str(home.program), "watch-lease", runtime.name])


def _lease_is_live(home: Home) -> bool:
    try:
        return time.time() - home.lease_file.stat().st_mtime < LEASE_SECONDS
    except FileNotFoundError:
        return False


def watch_lease(home: Home, runtime: Runtime) -> None:
    """Bring back the committed services once whoever runs the trial stops touching the lease."""
    while _lease_is_live(home):
        time.sleep(2)
    if home.lease_file.exists():
        restore(home, runtime)


def wait_until_ready(home: Home, services: list[Service]) -> None:
    started = time.monotonic()
    for service in services:
        while (state := home.state(service["name"])).get("state") != "ready" or not supervisor_pid(
            home, service["name"]
        ):
            waited = time.monotonic() - started
            # An error from before this wait may be one that the service is just recovering from.
            if state.get("state") == "failed" and time.time() - state["since"] < waited + 5:
                raise Failure(f"the {service['role']} of {service['model']!r} failed: {state['error']}")
            if state.get("state") in (None, "waiting") and waited > LEASE_SECONDS:
                raise Failure(_never_started(service, state))
            if waited > service["start_seconds"] + LEASE_SECONDS:
                raise Failure(f"the {service['role']} of {service['model']!r} is not ready: {state.get('error')}")
            time.sleep(0.05)


def _never_started(service: Service, state: dict[str, str]) -> str:
    if not state:
        return f"{service['name']} did not start. See `journalctl -u llamaherd@{service['name']}`."
    return (
        f"the head of {service['model']!r} is still waiting {state['detail']}. "
        "If that host runs a firewall, let this one reach its ports (docs/security.md lists them)."
    )


@contextlib.contextmanager
def _lock(home: Home) -> Iterator[None]:
    with (home.path / "apply.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
