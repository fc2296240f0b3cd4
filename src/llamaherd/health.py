"""Compare what the hosts report with the applied plan."""

from typing import Any

from ansible_collections.llamaherd.cluster.plugins.plugin_utils.contacts import api_key_file
from ansible_collections.llamaherd.cluster.plugins.plugin_utils.preflight.roster import explanation

from .view import View

_OF_THE_PLAN = ("context", "users", "layout", "groups", "unused")
_FULL_DISK = 2**20


def health(view: View) -> dict[str, Any]:
    """What `status --json` prints."""
    reports, is_local = view.reports(), view.folder.is_local
    services = [_service(host, service, reports.get(host, {})) for host, service in view.services()]
    problems = [
        f"{it['host']}: the {it['role']} of {it['model']!r} is {it['state']}. {it['detail']}".strip()
        for it in services
        if it["state"] != "ready"
    ]
    if not view.models or (not is_local and not view.plan["serving"]) or (is_local and problems):
        problems = ["Nothing is being served. Start it with `llamaherd up`."]
    elif any(report.get("measuring") for report in reports.values()):
        problems += ["A run or a batch job has paused the service. It comes back by itself."] * bool(problems)
    elif not is_local and not view.overview["gateway"].get("up"):
        problems.append(f"{view.controller.name}: the gateway is not running. Start it with `llamaherd up`.")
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
        "models": [
            {"name": name, "decode_tps": entry["decode_tps"], **{key: entry["report"][key] for key in _OF_THE_PLAN}}
            for name, entry in view.models.items()
        ],
        "services": services,
        "absent": [explanation(*it) for it in view.plan.get("absent", {}).items()],
        "unreachable": {host: report["error"] for host, report in reports.items() if "error" in report},
    }


def _service(host: str, service: dict[str, Any], report: dict[str, Any]) -> dict[str, Any]:
    absent = {"state": "unreachable" if "error" in report else "stopped", "error": report.get("error")}
    seen = report.get("services", {}).get(service["name"], absent)
    return {
        "host": host,
        **{key: service[key] for key in ("name", "role", "model", "address", "port")},
        "in_pod": service.get("in_pod", False),
        "state": seen["state"],
        "detail": " ".join(filter(None, [seen.get("detail"), seen["error"]])),
        "pid": seen.get("pid"),
        "resident_bytes": seen.get("resident", 0),
    }
