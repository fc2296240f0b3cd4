"""Compare what the hosts report with the applied plan, and ask as a client would."""

import time
from typing import Any, Final
from urllib.parse import quote

from llamaherd.cluster.folder import Folder
from llamaherd.cluster.preflight.roster import explanation
from llamaherd.node import web
from llamaherd.node.records import NodeStatus
from llamaherd.node.service import Service
from llamaherd.remote.connections import api_key_file
from llamaherd.remote.host import in_parallel

from .view import View, status_of

_OF_THE_PLAN: Final = ("context", "users", "layout", "groups", "unused")
_FULL_DISK = 2**20
_NOTHING_SERVED = "Nothing is being served. Start it with `llamaherd up`."
_PATIENCE_SECONDS = 10


def health(view: View) -> dict[str, Any]:
    """What `status --json` prints."""
    reports, is_local = view.reports(), view.folder.is_local
    services = [_service(host, service, reports.get(host, {})) for host, service in view.services()]
    problems = [
        f"{it['host']}: the {it['role']} of {it['model']!r} is {it['state']}. {it['detail']}".strip()
        for it in services
        if it["state"] != "ready"
    ]
    if (
        not view.models
        or (not is_local and not view.plan["serving"])
        or (is_local and all(it["state"] == "stopped" for it in services))
    ):
        problems = [_NOTHING_SERVED]
    elif problems and any(report.get("measuring") for report in reports.values()):
        problems.append("A run or a batch job has paused the service. It comes back by itself.")
    if view.models and view.plan["serving"] and not view.overview["gateway"].get("up"):
        problems.append(f"{view.controller.name}: the gateway is not running. Start it with `llamaherd up`.")
    problems = problems or _unanswered(view)
    problems += [
        f"{host}: its disk is full, so logs are lost and its state may be out of date. Free some space."
        for host, report in reports.items()
        if report.get("disk_free", _FULL_DISK) < _FULL_DISK
    ]
    return {
        "endpoint": view.endpoint(),
        "api_key_file": str(api_key_file(view.folder.cache)),
        "healthy": not problems,
        "problems": problems,
        "findings": _findings(view, reports, services),
        "models": [
            {"name": name, "decode_tps": entry["decode_tps"], **{key: entry["report"][key] for key in _OF_THE_PLAN}}
            for name, entry in view.models.items()
        ],
        "services": services,
        "absent": [explanation(*it) for it in view.plan.get("absent", {}).items()],
        "unreachable": {host: report["error"] for host, report in reports.items() if "error" in report},
    }


def recent_failures(folder: Folder, model: str) -> list[str]:
    """Why a request may have failed."""
    time.sleep(0.5)  # for the supervisor to notice
    view = View(folder)
    own = [(host, service) for host, service in view.services() if service["model"] == model]
    reports = view.reports({host for host, __ in own})
    states = [_service(host, service, reports[host]) for host, service in own]
    return [f"{it['host']}: the {it['role']} failed: {it['detail']}" for it in states if it["detail"]]


def _unanswered(view: View) -> list[str]:
    """From this machine, with its key. A head answers /props without giving up a slot or its cached prompt."""
    if not (endpoint := view.private_endpoint()):
        return [_NOTHING_SERVED]

    def ask(name: str) -> str:
        url = f"{endpoint.removesuffix('/v1')}/props?model={quote(name, safe='')}"
        try:
            web.send(url, key=view.api_key, timeout=_PATIENCE_SECONDS).close()
        except web.ERRORS as error:
            return f"{name!r} does not answer at {endpoint} ({error}). Run `llamaherd up`."
        return ""

    return list(filter(None, in_parallel(ask, view.models)))


def _findings(view: View, reports: dict[str, NodeStatus], services: list[dict[str, Any]]) -> list[str]:
    """What is amiss, although requests may be answered."""
    return [
        *(f"{host}: {note}" for host, it in reports.items() for note in it.get("engine", {}).get("notes", [])),
        *view.plan.get("faults", []),
        *(
            f"{it['host']}: the {it['role']} of {it['model']!r} has crashed. {it['crash']}"
            for it in services
            if it["crash"]
        ),
        *(
            f"{host}: {path} is damaged. `llamaherd up` writes it anew."
            for host, it in reports.items()
            for path in it.get("damaged", [])
        ),
    ]


def _service(host: str, service: Service, report: NodeStatus) -> dict[str, Any]:
    seen = status_of(service, report)
    return {
        "host": host,
        **{key: service[key] for key in ("name", "role", "model", "address", "port")},
        "in_pod": service.get("in_pod", False),
        "state": seen["state"],
        "detail": " ".join(filter(None, [seen.get("detail"), seen["error"]])),
        "crash": seen.get("crash"),
        "pid": seen.get("pid"),
        "resident_bytes": seen.get("resident", 0),
    }
