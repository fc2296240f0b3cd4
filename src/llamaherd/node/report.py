"""This host's state. Reading it needs no root."""

from __future__ import annotations

import os
import shutil
import subprocess
from typing import cast

from . import proc
from .records import GatewayStatus, NodeStatus, ServiceStatus
from .service import Home, is_broken_json, read_json, supervisor_pid


def status(home: Home) -> NodeStatus:
    gateway = cast(GatewayStatus, read_json(home.path / "state" / "gateway.json"))
    if gateway:
        from . import web  # slow to import, and only the controller needs it

        is_active = subprocess.run(["systemctl", "-q", "is-active", "llamaherd-gateway"], check=False).returncode == 0
        gateway["up"] = is_active and web.asks_for_key(f"{gateway['local_url']}/v1/models")
    records = [home.committed_file, *map(home.service_file, home.service_names())]
    records += [home.path / "state" / name for name in ("plan.json", "gateway.json")]
    return {
        "services": {name: _service(home, name) for name in home.service_names()},
        "committed": [service["name"] for service in home.committed()],
        "measuring": home.lease_file.exists(),
        "engine": home.engine(),
        "disk_free": shutil.disk_usage(home.path).free,
        "plan": read_json(home.path / "state" / "plan.json"),
        "gateway": gateway,
        "damaged": [str(file) for file in records if is_broken_json(file)],
    }


def _service(home: Home, name: str) -> ServiceStatus:
    state = home.state(name)
    alive = supervisor_pid(home, name) is not None
    usage = proc.usage(state["engine_pid"]) if alive else None
    ended = "failed" if state.get("state") == "failed" else "stopped"
    return {
        "state": ("frozen" if usage and usage.frozen else state["state"]) if alive else ended,
        "detail": state.get("detail", "") if alive and state["state"] == "waiting" else "",
        "error": state.get("error"),
        "crash": state.get("crash"),
        "pid": state["engine_pid"] if usage else None,
        "resident": usage.resident if usage else 0,
    }


def print_logs(home: Home, lines: int, follow: bool) -> None:
    files = sorted(home.path.glob("run/*/log"))
    if files:
        names = [str(file.relative_to(home.path / "run")) for file in files]
        os.chdir(home.path / "run")
        os.execvp("tail", ["tail", "-v", "-n", str(lines), *["-F"] * follow, *names])
