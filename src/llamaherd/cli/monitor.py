"""The cluster at this moment, from a watch on every host. Asking never waits for a host."""

import time
from collections.abc import Mapping
from typing import Any, cast

from llamaherd.cluster.watch import Watch, by_device, wait_for
from llamaherd.gateway.files import backend_name
from llamaherd.node.records import HeadLoad, Sample
from llamaherd.node.sensors.reading import UNREAD
from llamaherd.node.service import Service
from llamaherd.remote.host import Remote
from llamaherd.scheduler.applied import AppliedPlan, ModelEntry, hosted_services

from .charts import share_text
from .limits import LinkedSample, limits, link_at
from .view import status_of

# nvidia-smi takes several seconds to wake eight idle cards.
_PATIENCE_SECONDS = 10
_RECONNECT_SECONDS = 20  # after silence; a connection that has failed is tried again sooner
_RETRY_SECONDS = 3


class Monitor:
    def __init__(self, remotes: list[Remote], controller: str, seconds: float, key: str) -> None:
        self._controller, self._seconds, self._key = controller, seconds, key
        self._watches = {remote.name: Watch(remote, seconds, key) for remote in remotes}
        self._errors: dict[str, str] = {}  # kept while a host is being tried again
        self._plan: AppliedPlan = {}
        self._started = time.monotonic()

    def close(self) -> None:
        for watch in self._watches.values():
            watch.close()

    def settle(self) -> None:
        """Wait until every host that answers has reported rates."""
        controller, patience = self._watches[self._controller], self._seconds + _PATIENCE_SECONDS + 0.1
        wait_for([controller], 2, patience)
        absent = controller.latest.get("plan", {}).get("absent", {})  # which may well be switched off
        expected = [watch for name, watch in self._watches.items() if name not in absent]
        wait_for(expected, 2, patience - (time.monotonic() - self._started))

    def look(self) -> dict[str, Any]:
        samples = {name: self._sample(name) for name in self._watches}
        self._plan = cast(AppliedPlan, samples[self._controller].get("plan", self._plan))
        return picture(self._plan, samples, self._controller)

    def _sample(self, name: str) -> Sample:
        watch = self._watches[name]
        overdue = watch.silence - self._seconds
        if watch.error or overdue > _PATIENCE_SECONDS:
            self._errors[name] = watch.error.removeprefix(f"{name}: ") or "no answer"
        elif watch.latest:
            self._errors.pop(name, None)
            return watch.latest
        if overdue > (_RETRY_SECONDS if watch.error else _RECONNECT_SECONDS):
            watch.close()
            self._watches[name] = Watch(watch.remote, self._seconds, self._key)
        return {"error": self._errors.get(name, "connecting")}


def picture(plan: AppliedPlan, samples: Mapping[str, Sample], controller: str) -> dict[str, Any]:
    """What `top --json` prints."""
    served = plan.get("models", {}) if any(it.get("committed") for it in samples.values()) else {}
    services = hosted_services(plan)
    models = {
        name: _model(
            entry,
            [samples.get(host, {}).get("heads", {}).get(it["name"]) for host, it in services if _heads(it, name)],
            samples[controller].get("queues", {}).get(backend_name(name), 0),
        )
        for name, entry in served.items()
    }
    addresses = {host: service["address"] for host, service in services}
    seen: dict[str, LinkedSample] = {
        name: {**sample, "link": link_at(sample, addresses.get(name))}
        for name, sample in samples.items()
        if "error" not in sample
    }
    work = _work(served)
    return {
        "models": models,
        "hosts": {
            name: _host(name, sample, plan.get("services", {}).get(name, []), work) for name, sample in samples.items()
        },
        "limits": limits(served, seen, {name: model["waiting"] for name, model in models.items()}),
    }


def _heads(service: Service, model: str) -> bool:
    return service["role"] == "head" and service["model"] == model


def _model(entry: ModelEntry, heads: list[HeadLoad | None], queued: int) -> dict[str, Any]:
    """A head that is down or deep in a long prompt gives no figures."""
    answering = [head for head in heads if head]
    return {
        "tokens_per_s": _rate(answering),
        "busy": sum(head["busy"] for head in answering) if answering else None,
        "slots": sum(group["slots"] for group in entry["report"]["groups"]),
        "waiting": queued + sum(head["waiting"] for head in answering),
    }


def _rate(heads: list[HeadLoad]) -> float | None:
    rates = [head["tokens_per_s"] for head in heads if head["tokens_per_s"] is not None]
    return sum(rates) if rates else None


def _work(models: Mapping[str, ModelEntry]) -> dict[tuple[str, str], list[str]]:
    """What each device of each host holds."""
    work: dict[tuple[str, str], list[str]] = {}
    for name, entry in models.items():
        for share in (share for group in entry["report"]["groups"] for share in group["devices"]):
            work.setdefault((share["node"], share["device"]), []).append(f"{name}: {share_text(share)}")
    return work


def _host(
    name: str, sample: Sample, planned: list[Service], work: Mapping[tuple[str, str], list[str]]
) -> dict[str, Any]:
    if "error" in sample:
        return {"error": sample["error"], "problems": [], "tokens_per_s": None, "devices": {}}
    readings = by_device(sample["sensors"], sample["engine"])
    without_sensors = {it["name"]: UNREAD for it in sample["engine"].get("devices", [])}
    states = [(it, status_of(it, sample)["state"]) for it in planned]
    return {
        "error": None,
        "problems": [f"{it['model']}: {it['role']} {state}" for it, state in states if state != "ready"],
        "tokens_per_s": _rate([head for head in sample["heads"].values() if head]),
        "devices": {
            device: {**reading, "holds": work.get((name, device), [])}
            for device, reading in (without_sensors | readings).items()
        },
    }
