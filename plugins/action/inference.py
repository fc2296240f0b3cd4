"""Plan, calibrate, tune, serve and benchmark: everything that acts on the llama.cpp processes of all hosts."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from llamaherd.batch.follow import refuse_during_job
from llamaherd.errors import DoesNotFit, HerdError, Refusal
from llamaherd.gateway import publishing
from llamaherd.kubernetes import handover, pods
from llamaherd.kubernetes.kubectl import Kubectl
from llamaherd.models import catalog
from llamaherd.planning import hardware_file
from llamaherd.planning.plan import Request
from llamaherd.remote.host import in_parallel
from llamaherd.remote.store import Records
from llamaherd.scheduler import reconciler
from llamaherd.scheduler.bench import Bench
from llamaherd.scheduler.cluster import Cluster, Host
from llamaherd.scheduler.preview import preview
from llamaherd.scheduler.reconciler import Permissions, Reconciler
from llamaherd.scheduler.replica import Replica
from llamaherd.scheduler.spec import ModelSpec, request_for, wanted_as_typed
from llamaherd.scheduler.survey import knows_gpu_memory
from llamaherd.units import GIB

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    def execute(self, operation: str = "serve", **arguments: Any) -> dict[str, Any]:
        self.applied = reconciler.applied_plan(self.state)
        self.stored = catalog.stored_models(self.store)
        operations: dict[str, Any] = {
            "check": self._check,
            "serve": self._serve,
            "pods": self._pods,
            "plan": self._plan,
            "bench": self._bench,
        }
        try:
            return {"changed": False, **operations[operation](self._cluster(), **arguments)}
        except DoesNotFit as refusal:
            away = [*self.cluster["absent"], *self.cluster["departed"]]
            message = f"Without {', '.join(away)}: {refusal}" if away else str(refusal)
            return {"failed": True, "refused": True, "lacks_nodes": bool(away), "msg": message}

    def _cluster(self) -> Cluster:
        facts, nodes = self.cluster["hosts"], self.cluster["nodes"]
        remotes = [self.remote(name) for name in nodes if name in self.hosts_in_play]
        installed = in_parallel(lambda it: Records(it, it.data_dir).read("llama.cpp/current/engine.json"), remotes)
        engines = {
            **self.applied.get("engines", {}),
            **{it.name: found for it, found in zip(remotes, installed, strict=True)},
        }
        changeable = {*self.hosts_in_play, *self.cluster["vacating"]}
        hosts = {
            name: Host(
                remote=self.remote(name),
                facts=facts[name],
                engine=engines.get(name) or {},
                mount_dir=self.mount_dir(name),
                reserve=int(self.setting(name, "llamaherd_reserve_gib") * GIB),
                in_play=name in changeable,
            )
            for name in facts
            if name in changeable
            or (facts[name]["probed"] and (name == self.controller or (name in engines and name in nodes)))
        }
        if self.controller not in hosts:
            raise Refusal(f"{self.controller}: the controller has never been set up. Run once without --limit.")
        known = [name for name in nodes if name in hosts and (hosts[name].in_play or hosts[name].engine)]
        runtime = self.setting(self.controller, "inference_runtime")
        controller, absent = hosts[self.controller], self.cluster["absent"]
        return Cluster(hosts, known, controller, self.store, self.state, runtime, self.progress, absent)

    def _with_pods(self, cluster: Cluster) -> Cluster:
        kubectl = Kubectl.of(self) if cluster.runtime == "kubernetes" else None
        return replace(cluster, in_pods=handover.still_in_pods(self.applied, kubectl, self.hosts_in_play))

    def _wanted(self) -> list[catalog.WantedModel]:
        return catalog.wanted_models(self.setting(self.controller, "llamaherd_models"))

    def _reconciler(self, cluster: Cluster, check_mode: bool) -> Reconciler:
        may = Permissions(
            tune_seconds=60 * self.setting(self.controller, "inference_tune_minutes"),
            interrupt=self.setting(self.controller, "inference_interrupt"),
            retune=self.setting(self.controller, "inference_retune"),
        )
        return Reconciler(cluster, self.applied, may, check_mode)

    def _is_stored(self, wanted: catalog.WantedModel) -> bool:
        return all(catalog.source_key(source) in self.stored for source in wanted.sources)

    def _request(self, cluster: Cluster, wanted: catalog.WantedModel) -> Request:
        """From the headers alone, if the model is not in the store."""
        if self._is_stored(wanted):
            return ModelSpec.of(wanted, self.stored, cluster.has_gateway).request
        models = [catalog.describe(source, Path(self.task_vars["inventory_dir"])) for source in wanted.sources]
        return request_for(wanted, *models, has_gateway=cluster.has_gateway)

    def _check(self, cluster: Cluster) -> dict[str, Any]:
        wanted = self._wanted()
        if len(wanted) > 1 and not cluster.has_gateway:
            raise Refusal(
                "This machine alone serves one model at a time. For more, make a cluster with `llamaherd init`."
            )
        publishing.listener(self.controller, cluster.controller.facts, self.settings(self.controller, "gateway_"))
        if wanted and not cluster.nodes:
            raise DoesNotFit("No node is left to serve on.")
        requests = [self._request(cluster, model) for model in wanted]
        if not all(map(knows_gpu_memory, cluster.nodes)):
            return {}
        if not all(map(self._is_stored, wanted)):
            self._reconciler(cluster, check_mode=True).candidates(requests[0], requests[1:])
        elif self.cluster["departed"] and all(host.engine for host in cluster.nodes):  # before they lose the store
            self._reconciler(cluster, check_mode=True).pending(self._specs(cluster))
        return {}

    def _specs(self, cluster: Cluster) -> list[ModelSpec]:
        return [ModelSpec.of(model, self.stored, cluster.has_gateway) for model in self._wanted()]

    def _serve(self, cluster: Cluster, program_is_current: bool = True) -> dict[str, Any]:
        wanted = self._wanted()
        missing = [f"llama.cpp on {host.name} (tag llama_cpp)" for host in cluster.nodes if not host.engine]
        missing += [f"the model {model.name!r} (tag model)" for model in wanted if not self._is_stored(model)]
        if self.check_mode and (missing or not program_is_current):
            return {"changed": True, "msg": "The models will be planned once they and llama.cpp are in place."}
        if missing:
            raise HerdError(f"Still missing: {', '.join(missing)}. Run those tags first, or all of them.")
        self.hold_lock()  # again, as it does not outlast a laptop's sleep during the builds
        refuse_during_job(cluster.controller.remote)
        reconciler = self._reconciler(self._with_pods(cluster), self.check_mode)
        changed = reconciler.run(
            self._specs(cluster), lambda plan: publishing.prepare(self, plan) if cluster.has_gateway else []
        )
        notices = reconciler.faults + ["When that is mended, run `llamaherd up --retune`."] * bool(reconciler.faults)
        notices += [
            f"{name!r} keeps its plan, although a faster one may exist now: measuring would pause it. "
            "Allow that with `llamaherd up --yes`, or with inference_interrupt=true."
            for name in reconciler.wants_interruption
        ]
        return {"changed": changed, "notices": notices, "wants_interruption": reconciler.wants_interruption}

    def _pods(self, cluster: Cluster) -> dict[str, Any]:
        kubectl = Kubectl.of(self)
        if not kubectl or not self.applied.get("serving"):
            if cluster.runtime == "kubernetes" and not self.check_mode:
                raise HerdError(
                    "The models run under systemd, because there is no k3s yet. Get the tag k3s to succeed."
                )
            return {}
        if cluster.runtime != "kubernetes":
            spare = handover.in_pods(self.applied)  # outside --limit
            return {"changed": kubectl.sync(pods.part(), spare and {*spare, pods.SECRET})}
        move = handover.Handover(cluster, self.applied, kubectl, self.cluster["k3s"]["names"])
        return {"changed": move.run(), "notices": move.notices}

    def _plan(self, cluster: Cluster, entry: dict[str, Any]) -> dict[str, Any]:
        """What `up` would do with this model alone. As there, the inventory's entry for it supplies the rest."""
        wanted = wanted_as_typed(self.setting(self.controller, "llamaherd_models"), entry, self.stored)
        reconciler, request = self._reconciler(cluster, check_mode=True), self._request(cluster, wanted)
        nodes = reconciler.nodes(request)
        if self._is_stored(wanted):  # which costs no network
            plan = preview(
                request, nodes, tuned=reconciler.known_choice(ModelSpec.of(wanted, self.stored, cluster.has_gateway))
            )
        else:
            plan = preview(request, nodes, wanted.source)
        return {"plan": plan, "hardware": hardware_file.dump(nodes)}

    def _bench(self, cluster: Cluster, name: str | None, users: int | None, rounds: int, every: bool) -> dict[str, Any]:
        served = self.applied.get("models", {}) if self.applied.get("serving") == cluster.has_gateway else {}
        wanted = [it for it in self._wanted() if name in (None, it.name) and it.name in served and self._is_stored(it)]
        spec = ModelSpec.of(wanted[0], self.stored, cluster.has_gateway) if wanted else None
        if not spec or served[spec.served.name]["request"] != spec.fingerprint:
            raise Refusal("That model is not being served as the cluster folder describes. Run `llamaherd up` first.")
        if cluster.has_gateway and not self.setting(self.controller, "inference_interrupt"):
            raise Refusal("A benchmark pauses the service. Allow that with --yes, or with inference_interrupt=true.")
        refuse_during_job(cluster.controller.remote)
        reconciler = self._reconciler(self._with_pods(cluster), check_mode=False)
        request = replace(spec.request, users=users or spec.request.users)
        replicas = [Replica.from_dict(spec.served, record) for record in served[spec.served.name]["replicas"]]
        listener = self.state.read(publishing.RECORD)
        url = listener["local_url"] if listener else replicas[0].url(cluster)
        bench = Bench(reconciler.deployer, reconciler.ports, replicas, self.applied["services"], url)
        return {"bench": bench.run(request, reconciler.nodes(request), rounds, every)}
