"""The Kubernetes API, through the kubectl that a k3s server has. The control machine needs no route to it."""

import json
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from llamaherd.cluster.play import Diff, Play, diffs
from llamaherd.digest import digest
from llamaherd.errors import HerdError
from llamaherd.node.probe.k3s import BINARY
from llamaherd.remote.host import Remote
from llamaherd.remote.store import Records

from .membership import node_name

Object = dict[str, Any]

RECORD = "k3s.json"
NAMESPACE = "llamaherd"
PART_LABEL = "llamaherd/part"
DIGEST = "llamaherd/digest"
_REQUEST_SECONDS = 120
_POLL_SECONDS = 2


def recorded_servers(state: Records) -> list[str]:
    cure = "Delete it and run `llamaherd up`, which notes the k3s servers again."
    return list((state.read(RECORD, cure) or {}).get("servers", []))


def resource(api_version: str, kind: str, name: str, namespace: str = "", **fields: Any) -> Object:
    metadata = {"name": name, **({"namespace": namespace} if namespace else {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


@dataclass(frozen=True)
class Part:
    """Objects that come and go together."""

    name: str
    kinds: Sequence[str]  # of the objects that are ours alone; the others, such as namespaces, are never removed
    objects: Sequence[Object] = ()

    def stamped(self) -> list[Object]:
        def stamp(it: Object) -> Object:
            marks = {"labels": {PART_LABEL: self.name}, "annotations": {DIGEST: digest(it)}}
            return {**it, "metadata": {**it["metadata"], **marks}}

        return [stamp(it) if it["kind"] in self.kinds else it for it in self.objects]

    def diffs(self, live: Sequence[Object]) -> list[Diff]:
        """For --diff, without the fields that the API server adds and the content of Secrets."""
        wanted = {_key(it): it for it in self.objects if it["kind"] in self.kinds}
        before = {_key(it): _within(it, wanted.get(_key(it), {"kind": ""})) for it in live}
        return diffs(
            "k3s",
            *(
                {"/".join(filter(None, key)): yaml.safe_dump(it) for key, it in side.items() if key[0] != "Secret"}
                for side in (before, wanted)
            ),
        )


@dataclass(frozen=True)
class Kubectl:
    server: Remote
    wait_seconds: float
    check_mode: bool = False
    away: Collection[str] = ()  # nodes that may be switched off, so that nothing may wait for them

    @classmethod
    def of(cls, play: Play) -> "Kubectl | None":
        """None until k3s has been installed."""
        servers = [name for name in recorded_servers(play.state) if name in play.members]
        if not servers:
            return None
        server = next((name for name in servers if name in play.hosts), servers[0])
        return cls(
            play.remote(server), play.setting("k3s_wait_seconds"), play.check_mode, set(map(node_name, play.hosts_away))
        )

    def run(self, *arguments: str, objects: Sequence[Object] = ()) -> str:
        listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}).encode() if objects else b""
        argv = [BINARY, "kubectl", *arguments, *["--filename=-"] * bool(objects)]
        return self.server.run(argv, listing, _REQUEST_SECONDS).decode()

    def get(self, *arguments: str) -> list[Object]:
        found = json.loads(self.run("get", *arguments, "--ignore-not-found", "--output=json") or '{"items": []}')
        return list(found.get("items", [found]))

    def nodes(self) -> dict[str, Object]:
        return {node["metadata"]["name"]: node for node in self.get("nodes")}

    def apply(self, objects: Sequence[Object], *options: str) -> None:
        # On the server's side, so that no copy of a Secret is kept in an annotation.
        flags = ("--server-side", "--force-conflicts", "--field-manager=llamaherd", "--validate=strict")
        self.run("apply", *flags, *options, objects=objects)

    def delete(self, objects: Sequence[Object]) -> None:
        """Return when the pods of Deployments have gone too."""
        awaited = [it for it in objects if it["kind"] == "Deployment" and _node_of(it) not in self.away]
        for cascade, some in (("foreground", awaited), ("background", [it for it in objects if it not in awaited])):
            if some:
                self.run("delete", f"--cascade={cascade}", "--ignore-not-found", "--timeout=60s", objects=some)

    def existing(self, part: Part) -> list[Object]:
        return self.get(",".join(part.kinds), "--all-namespaces", f"--selector={PART_LABEL}={part.name}")

    def sync(self, part: Part, spare: Collection[str] = ()) -> bool:
        """Make the cluster hold this part's objects and no others, but for the names in `spare`."""
        live = {_key(it): it for it in self.existing(part)}
        stamped = part.stamped()
        wanted = {_key(it): it for it in stamped if it["kind"] in part.kinds}
        extra = [it for key, it in live.items() if key not in wanted and it["metadata"]["name"] not in spare]
        differs = any(key not in live or _digest_of(live[key]) != _digest_of(it) for key, it in wanted.items())
        if extra and not self.check_mode:
            self.delete(extra)
        if differs and not self.check_mode:
            self.apply(stamped)
        return bool(extra or differs)

    def wait(self, trouble: Callable[[], str]) -> str:
        """Wait until `trouble` finds none, and return what is left of it when the time is up."""
        deadline = time.monotonic() + self.wait_seconds
        while True:
            try:
                found = trouble()
            except HerdError as error:  # the API server may be starting
                found = str(error)
            if not found or time.monotonic() > deadline:
                return found
            time.sleep(_POLL_SECONDS)

    def explain(self, namespace: str, selector: str = "") -> str:
        """Why pods are not running: their states, the latest warnings, and the ends of their logs."""
        where = (f"--namespace={namespace}", f"--selector={selector}")
        questions = [
            ("get", "pods", *where, "--output=wide"),
            ("get", "events", where[0], "--field-selector=type=Warning", "--sort-by=.lastTimestamp"),
            *[("logs", *where, "--tail=10", "--prefix")] * bool(selector),
        ]
        lines = []
        for question in questions:
            try:
                lines += self.run(*question).splitlines()[-10:]
            except HerdError as error:
                lines.append(str(error))
        return "\n".join(lines)


def is_true(it: Object, condition: str) -> bool:
    conditions = it.get("status", {}).get("conditions") or []
    return any(each["type"] == condition and each["status"] == "True" for each in conditions)


def _within(value: Any, shape: Any) -> Any:
    if isinstance(value, dict) and isinstance(shape, dict):
        return {key: _within(it, shape[key]) for key, it in value.items() if key in shape}
    if isinstance(value, list) and isinstance(shape, list):
        return [*map(_within, value, shape), *value[len(shape) :]]
    return value


def _node_of(deployment: Object) -> str:
    return str(deployment["spec"]["template"]["spec"].get("nodeSelector", {}).get("kubernetes.io/hostname", ""))


def _key(it: Object) -> tuple[str, str, str]:
    return it["kind"], it["metadata"].get("namespace", ""), it["metadata"]["name"]


def _digest_of(it: Object) -> str | None:
    return None if "deletionTimestamp" in it["metadata"] else it["metadata"].get("annotations", {}).get(DIGEST)
