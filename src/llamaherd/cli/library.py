"""The models in a cluster's store and those that it serves, as `list`, `show` and `ps` report them."""

from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from llamaherd.choices import nearest
from llamaherd.errors import Refusal
from llamaherd.models import catalog, naming
from llamaherd.models.details import details
from llamaherd.models.source import local_path
from llamaherd.scheduler.applied import ModelEntry

from .view import View, status_of


class Library:
    def __init__(self, view: View) -> None:
        self.view, self.store = view, view.connections.store
        self.stored = catalog.stored_models(self.store)

    def _key_of(self, typed: str) -> str | None:
        """`typed` is a served model's name, or a stored one's name, id or source."""
        if typed in self.view.models and self.view.models[typed]["source_key"] in self.stored:
            return self.view.models[typed]["source_key"]
        path = local_path(typed, Path.cwd())
        return (path and naming.key_named(self.stored, str(path))) or naming.key_named(self.stored, typed)

    def find(self, typed: str) -> str:
        if not (key := self._key_of(typed)):
            hint = nearest(typed, list(map(naming.stored_name, self.stored.values())))
            raise Refusal(f"The store has no model {typed!r}.{hint} `llamaherd list` shows them; `pull` adds one.")
        return key

    def served_names(self, typed: str) -> list[str]:
        return [typed] if typed in self.view.models else self._served_as(self._key_of(typed))

    def _served_as(self, key: str | None) -> list[str]:
        return [name for name, entry in self.view.models.items() if entry["source_key"] == key]

    def listing(self) -> list[dict[str, Any]]:
        """Newest first."""
        times = catalog.stored_times(self.store)
        return [
            {**self._summary(key), "modified": datetime.fromtimestamp(times[key], UTC).isoformat(timespec="seconds")}
            for key in sorted(self.stored.keys() & times, key=times.__getitem__, reverse=True)
        ]

    def details(self, key: str) -> dict[str, Any]:
        stored, first = self.stored[key], self.stored[key].files[0]
        file = self.store.file(first.name, first.size, first.sha256)
        return {**self._summary(key), **details(stored.model, catalog.header_of(file, stored.source, with_words=True))}

    def _summary(self, key: str) -> dict[str, Any]:
        stored = self.stored[key]
        return {
            "name": naming.stored_name(stored),
            "id": key[: naming.ID_LENGTH],
            "source": stored.source,
            "kind": stored.model.kind,
            "bytes": sum(file.size for file in stored.files),
            "served_as": self._served_as(key),
        }


def running(view: View) -> list[dict[str, Any]]:
    """A head is ready only while its workers are, so only heads are asked."""
    heads = [(host, service) for host, service in view.services() if service["role"] == "head"]
    reports = view.reports({host for host, __ in heads})
    states: dict[str, list[str]] = {}
    for host, service in heads:
        states.setdefault(service["model"], []).append(status_of(service, reports[host])["state"])
    return [
        _running(name, entry, states[name])
        for name, entry in view.models.items()
        if view.plan["serving"] or set(states[name]) - {"stopped", "unreachable"}
    ]


def _running(name: str, entry: ModelEntry, states: list[str]) -> dict[str, Any]:
    groups = entry["report"]["groups"]
    devices = [device for group in groups for device in group["devices"]]
    on_gpus = sum(device["weights"] for device in devices if device["backend"] != "cpu")
    return {
        "name": name,
        "id": entry["source_key"][: naming.ID_LENGTH],
        "bytes": sum(it["bytes"] + it["host_bytes"] for it in devices) + sum(it["head_bytes"] for it in groups),
        "gpu_fraction": on_gpus / sum(device["weights"] for device in devices),
        "context": entry["report"]["context"],
        "slots": sum(group["slots"] for group in groups),
        "hosts": sorted({*(group["head"] for group in groups), *(device["node"] for device in devices)}),
        "states": dict(Counter(states)),  # how many replicas are in each
    }
