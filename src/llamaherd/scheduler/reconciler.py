"""Bring what the cluster serves in line with what is wanted, measuring only what has changed."""

import contextlib
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import cast

from llamaherd.digest import digest
from llamaherd.errors import DoesNotFit, HerdError, Refusal
from llamaherd.planning.hardware import Node, after_holding, free_memory
from llamaherd.planning.plan import Group, Layout, Request, describe, fit_in, held_by
from llamaherd.planning.planner import candidates
from llamaherd.planning.report import report
from llamaherd.remote import unprivileged
from llamaherd.remote.store import Records
from llamaherd.remote.transfer import DiskFull

from . import calibrate, measure
from .applied import AppliedPlan, Choice, ModelEntry, Services, replicas_of
from .cluster import Cluster
from .deployer import Deployer
from .replaced import ReplacedGroups
from .replica import Allocator, Replica
from .spec import ModelSpec
from .survey import MemoryKind, current, survey
from .synthetic import weight_type
from .tune import Tuning, untried_choice

RECORD = "plan.json"
_TUNED_RECORD = "tuned.json"
_MOST_REMEMBERED = 32

# Readies the gateway for a plan's record, and returns the controller's commands that switch it over.
Rerouting = Callable[[AppliedPlan], list[list[str]]]


def applied_plan(state: Records) -> AppliedPlan:
    return cast(AppliedPlan, state.read(RECORD, "Run `llamaherd up`, which plans anew.") or {})


@dataclass(frozen=True)
class Permissions:
    tune_seconds: float
    interrupt: bool = False  # a model that is being served may be paused
    retune: bool = False


class Reconciler:
    def __init__(self, cluster: Cluster, applied: AppliedPlan, may: Permissions, check_mode: bool) -> None:
        self.cluster, self.applied, self.may, self.check_mode = cluster, applied, may, check_mode
        self.deployer = Deployer(cluster, applied.get("services", {}), check_mode)
        self.ports = Allocator(cluster, replicas_of(applied.get("models", {})))
        self.calibration = {} if may.retune else cluster.state.read(calibrate.RECORD) or {}
        self.hardware = digest(
            [(host.name, host.fingerprint, host.facts["memory"]["total"], host.reserve) for host in cluster.nodes]
        )
        self.entries: dict[str, ModelEntry] = {}
        self.replicas: list[Replica] = []
        self.wants_interruption: list[str] = []

    @property
    def _measures(self) -> bool:
        return self.may.tune_seconds > 0 and not self.cluster.is_limited

    def pending(self, specs: Sequence[ModelSpec]) -> list[ModelSpec]:
        """The models that need a new plan, largest first. This refuses those that cannot have one."""
        pending = _largest_first([spec for spec in specs if not self._keep(spec)])
        self._check(pending)
        return pending

    def run(self, specs: Sequence[ModelSpec], reroute: Rerouting) -> bool:
        """Say whether anything changed. If this fails, what was served before is served again."""
        pending = self.pending(specs)
        if self.check_mode:
            return bool(pending) or self.deployer.differs(self.deployer.services(self.replicas))
        free = free_memory(survey(self.cluster, {}, ""))
        self.deployer.replaced = ReplacedGroups(self.cluster, self.applied, set(self.entries), free)
        try:
            with self.deployer.trial():
                return self._change(specs, pending, reroute)
        except DiskFull as error:
            raise Refusal(str(error)) from None
        except HerdError:
            self._await_restored()
            raise

    def foreseen(self, specs: Sequence[ModelSpec]) -> Services:
        """After a run in check mode: the services that it would start, unless measuring finds faster ones."""
        pending = [spec for spec in specs if spec.served.name not in self.entries]
        self.may = replace(self.may, tune_seconds=0)
        self._decide_all(specs, _largest_first(pending))
        return self.deployer.services(self.replicas)

    def _decide_all(self, specs: Sequence[ModelSpec], pending: Sequence[ModelSpec]) -> None:
        for index, spec in enumerate(pending):
            self._decide(spec, specs, [later.request for later in pending[index + 1 :]])

    def _change(self, specs: Sequence[ModelSpec], pending: Sequence[ModelSpec], reroute: Rerouting) -> bool:
        self._decide_all(specs, pending)
        services = self.deployer.services(self.replicas)
        if pending or self.deployer.differs(services):
            self._start(pending)
            record = self._record(specs, services)
            self.deployer.commit(services, [self.cluster.state.prepare(RECORD, record), *reroute(record)])
            return True
        if self.cluster.has_gateway:
            self.deployer.wait(services)
        if (record := self._record(specs, services)) != self.applied:
            self.cluster.state.write(RECORD, record)
        return record != self.applied

    def _await_restored(self) -> None:
        services = self.applied["services"] if self.applied.get("serving") else {}
        # A plan that has lost a host will not come back.
        if self.deployer.was_restored and all(name in self.cluster.hosts for name in services if services[name]):
            with contextlib.suppress(HerdError):
                self.deployer.wait(services)

    def nodes(self, request: Request, memory: MemoryKind = "available") -> list[Node]:
        """What the models placed so far leave."""
        nodes = survey(self.cluster, self.calibration, weight_type(request.model), memory)
        return after_holding(nodes, held_by(replica.group for replica in self.replicas))

    def candidates(self, request: Request, later: Sequence[Request]) -> list[Layout]:
        """The layouts that leave memory for the `later` models."""
        request, *later = (_without(it, self.cluster.absent) for it in (request, *later))
        return candidates(request, self.nodes(request), later)

    def known_choice(self, spec: ModelSpec, specs: Sequence[ModelSpec] = ()) -> Choice | None:
        """What tuning chose when it last saw these models on this hardware, if that still fits."""
        choice = (self.cluster.state.read(_TUNED_RECORD) or {}).get(self._tuning_key(spec, specs or [spec]))
        fits = choice and _can_run(list(map(Group.from_dict, choice["groups"])), self.nodes(spec.request))
        return choice if fits else None

    def _tuning_key(self, spec: ModelSpec, specs: Sequence[ModelSpec]) -> str:
        return digest([spec.fingerprint, sorted(other.fingerprint for other in specs), self.hardware])

    def _applied_replicas(self, spec: ModelSpec) -> list[Replica]:
        """None unless the applied plan is for this very spec."""
        entry = self.applied.get("models", {}).get(spec.served.name)
        records = entry["replicas"] if entry and entry["request"] == spec.fingerprint else []
        return [Replica.from_dict(spec.served, record) for record in records]

    def _may_pause(self, spec: ModelSpec) -> bool:
        return self.may.interrupt or not (self._applied_replicas(spec) and self.applied["serving"])

    def _keep(self, spec: ModelSpec) -> bool:
        name, replicas = spec.served.name, self._applied_replicas(spec)
        if not replicas or not _can_run([replica.group for replica in replicas], self.nodes(spec.request, "total")):
            return False
        entry = self.applied["models"][name]
        if not self.cluster.is_limited and set(entry.get("without", [])) & set(self.cluster.node_names):
            return False
        if self._measures and (self.may.retune or entry["hardware"] != self.hardware):
            if self._may_pause(spec):
                return False
            self._ask_to_measure(name)
        self.entries[name] = entry
        self.replicas += replicas
        return True

    def _ask_to_measure(self, name: str) -> None:
        """Not while nodes are away, since the result would not last."""
        if self.may.retune or not self.cluster.absent:
            self.wants_interruption.append(name)

    def _check(self, pending: Sequence[ModelSpec]) -> None:
        """Refuse before anything that runs is touched."""
        try:
            for spec in pending[:1]:
                self.candidates(spec.request, [later.request for later in pending[1:]])
        except Refusal as refusal:
            others = f" That is beside {', '.join(map(repr, self.entries))}; `up --retune` plans all models anew."
            raise DoesNotFit(f"{refusal}{others if self.entries else ''}") from None
        head = next((host for host in self.cluster.nodes if host.engine["head"] and host.in_play), None)
        for served in (spec.served for spec in pending if spec.served.extra_args and head):
            assert head
            try:
                command = [f"{head.engine['dir']}/llama", "serve", "--help", *served.extra_args]
                head.remote.run(unprivileged.as_service(head.remote, command))
            except HerdError as error:
                raise Refusal(f"llama.cpp does not accept the extra_args of {served.name!r}. {error}") from None

    def _decide(self, spec: ModelSpec, specs: Sequence[ModelSpec], later: Sequence[Request]) -> None:
        """A model that is served but has lost or regained a node moves at once, on what was measured before."""
        choice = None if self.may.retune else self.known_choice(spec, specs)
        is_known, measures = bool(choice), not choice and self._measures and self._may_pause(spec)
        choice = choice or self._choose(spec, later, self.may.tune_seconds / len(specs) if measures else 0)
        if measures:
            remembered = [
                *(self.cluster.state.read(_TUNED_RECORD) or {}).items(),
                (self._tuning_key(spec, specs), choice),
            ]
            self.cluster.state.write(_TUNED_RECORD, dict(remembered[-_MOST_REMEMBERED:]))
        elif self._measures and not is_known:
            self._ask_to_measure(spec.served.name)
        running = {} if measures else {replica.group: replica for replica in self._applied_replicas(spec)}
        groups = map(Group.from_dict, choice["groups"])
        replicas = [running.get(group) or self.ports.replica(spec.served, group) for group in groups]
        self.replicas += replicas
        for node in sorted({node for it in replicas for node in it.worker_ports.keys() - {it.group.head, *it.caching}}):
            self.cluster.progress("", f"{node} has too little disk to cache its layers, so each start sends them anew.")
        self.entries[spec.served.name] = {
            "request": spec.fingerprint,
            "source_key": spec.source_key,
            "hardware": self.hardware if measures or is_known else "",
            "without": list(self.cluster.absent),
            "report": {**choice, "model": spec.served.name},
            "replicas": [replica.to_dict() for replica in replicas],
        }

    def _choose(self, spec: ModelSpec, later: Sequence[Request], seconds: float) -> Choice:
        """With no `seconds` to measure in, predictions decide."""
        request = _without(spec.request, self.cluster.absent)
        if seconds:
            if self.may.interrupt:  # its requests would disturb the measurements
                self.deployer.replaced.stop("Measuring needs the devices")
            calibration = calibrate.Calibration(
                self.deployer, self.ports, self.replicas, self.nodes(request), weight_type(request.model)
            )
            if calibration.update(self.calibration):
                self.cluster.state.write(calibrate.RECORD, self.calibration)
        nodes = self.nodes(request)
        options = self.candidates(request, later)
        tuning = Tuning(self.deployer, self.ports, self.replicas, spec.served, request, time.monotonic() + seconds)
        layout = tuning.choose(nodes, options) if seconds else untried_choice(options)
        return {**report(request, nodes, layout, options, tuning.measured), "faults": tuning.faults}

    def _start(self, pending: Sequence[ModelSpec]) -> None:
        for replica in self.replicas:
            self.cluster.progress(replica.group.head, f"starting {replica.served.name}: {describe((replica.group,))}")
        self.deployer.try_out(self.replicas)
        for name, entry in self.entries.items():
            replicas = [replica for replica in self.replicas if replica.served.name == name]
            is_new = any(spec.served.name == name for spec in pending)
            urls, tokens = [replica.url(self.cluster) for replica in replicas], 24 if is_new else 2
            speeds = measure.greet(self.deployer, urls, replicas[0].served, tokens)
            if is_new:
                entry["decode_tps"] = speeds[0]

    def _record(self, specs: Sequence[ModelSpec], services: Services) -> AppliedPlan:
        others: Services = {
            name: wanted if name in self.cluster.hosts else []
            for name, wanted in self.applied.get("services", {}).items()
            if name in self.cluster.hosts or name in self.cluster.absent
        }
        return {
            "serving": self.cluster.has_gateway,
            "models": {spec.served.name: self.entries[spec.served.name] for spec in specs},
            "services": {**others, **services},
            "engines": {host.name: host.engine for host in self.cluster.nodes},
            "absent": dict(self.cluster.absent),
            "faults": self.faults,
        }

    @property
    def faults(self) -> list[str]:
        """What failed when it was measured, and so may have made the plan slower than it could be."""
        found = [text for host in self.cluster.nodes for text in current(self.calibration, host).get("faults", [])]
        return list(
            dict.fromkeys(found + [text for it in self.entries.values() for text in it["report"].get("faults", [])])
        )


def _largest_first(specs: Sequence[ModelSpec]) -> list[ModelSpec]:
    return sorted(specs, key=lambda it: -sum(it.request.model.layer_bytes))


def _without(request: Request, absent: Collection[str]) -> Request:
    """The planner knows nothing of absent nodes, so its options must not name them."""
    options = request.options
    for name in filter(None, (options.head, *options.devices)):
        if name.partition("/")[0] in absent:
            raise DoesNotFit(f"The plan for {request.name!r} is pinned to {name}. Remove the pin, or bring it back.")
    exclude = tuple(name for name in options.exclude if name.partition("/")[0] not in absent)
    return replace(request, options=replace(options, exclude=exclude))


def _can_run(groups: Sequence[Group], nodes: Sequence[Node]) -> bool:
    devices, free = {device.id for node in nodes for device in node.devices}, free_memory(nodes)
    heads = {node.name for node in nodes if node.can_head}
    return all(
        group.head in heads and all(share.id in devices for share in group.shares) for group in groups
    ) and fit_in(groups, free)
