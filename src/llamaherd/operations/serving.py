"""Plan, calibrate, tune, serve and benchmark: everything that acts on the llama.cpp processes of all hosts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from llamaherd.batch.follow import refuse_during_job
from llamaherd.choices import check_choice
from llamaherd.cluster.play import Play, Result, diffs
from llamaherd.errors import DoesNotFit, HerdError, Refusal
from llamaherd.gateway import publishing
from llamaherd.kubernetes import handover, pods
from llamaherd.kubernetes.kubectl import Kubectl
from llamaherd.models import catalog
from llamaherd.node.records import EngineRecord
from llamaherd.node.service import Service
from llamaherd.planning import hardware_file
from llamaherd.planning.plan import Request
from llamaherd.remote.host import in_parallel
from llamaherd.remote.store import Records
from llamaherd.scheduler.bench import Bench
from llamaherd.scheduler.cluster import Cluster, Host
from llamaherd.scheduler.preview import preview
from llamaherd.scheduler.reconciler import Permissions, Reconciler, applied_plan
from llamaherd.scheduler.replica import Replica
from llamaherd.scheduler.spec import ModelSpec, request_for, wanted_as_typed
from llamaherd.scheduler.survey import knows_gpu_memory
from llamaherd.units import GIB

from .models import wanted_models


def inference(play: Play, operation: str = "serve", **arguments: Any) -> Result:
    serving = Serving(play)
    operations: dict[str, Any] = {
        it.__name__: it for it in (serving.check, serving.serve, serving.pods, serving.plan, serving.bench)
    }
    check_choice(operation, operations, "There is no operation")
    try:
        return dict(operations[operation](**arguments))
    except DoesNotFit as refusal:
        away = [*play.cluster["absent"], *play.cluster["departed"]]
        message = f"Without {', '.join(away)}: {refusal}" if away else str(refusal)
        return {"failed": True, "refused": True, "lacks_nodes": bool(away), "msg": message}


class Serving:
    def __init__(self, play: Play) -> None:
        self.play, self.applied, self.stored = play, applied_plan(play.state), catalog.stored_models(play.store)
        self.cluster = self._cluster()

    def check(self) -> Result:
        cluster, wanted = self.cluster, wanted_models(self.play)
        if len(wanted) > 1 and not cluster.has_gateway:
            raise Refusal(
                "This machine alone serves one model at a time. For more, make a cluster with `llamaherd init`."
            )
        publishing.listener_of(self.play)
        if wanted and not cluster.nodes:
            raise DoesNotFit("No node is left to serve on.")
        requests = list(map(self._request, wanted))
        if not all(map(knows_gpu_memory, cluster.nodes)):
            return {}
        if not all(map(self.is_stored, wanted)):
            self._reconciler(check_mode=True).candidates(requests[0], requests[1:])
        elif self.play.cluster["departed"] and all(host.engine for host in cluster.nodes):  # before they lose the store
            self._reconciler(check_mode=True).pending(list(map(self.spec, wanted)))
        return {}

    def serve(self, program_is_current: bool = True) -> Result:
        play, cluster, wanted = self.play, self.cluster, wanted_models(self.play)
        missing = [f"llama.cpp on {host.name} (llama_cpp)" for host in cluster.nodes if not host.engine]
        missing += [f"the model {model.name!r} (model)" for model in wanted if not self.is_stored(model)]
        if play.check_mode and (missing or not program_is_current):
            return {"changed": True, "msg": "The models will be planned once they and llama.cpp are in place."}
        if missing:
            raise HerdError(f"Still missing: {', '.join(missing)}. Run those roles or tags first.")

        play.hold_lock()  # again, as it does not outlast a laptop's sleep during the builds
        refuse_during_job(cluster.controller.remote)
        reconciler, specs = self._reconciler(play.check_mode, with_pods=True), list(map(self.spec, wanted))
        before, gateway = self._service_files({}), publishing.Gateway(play)
        changed = reconciler.run(specs, lambda plan: gateway.prepare(plan) if cluster.has_gateway else [])
        after = self._service_files(reconciler.foreseen(specs) if before and play.check_mode else {})
        notices = reconciler.faults + ["When that is mended, run `llamaherd up --retune`."] * bool(reconciler.faults)
        notices += [
            f"{name!r} keeps its plan, although a faster one may exist now: measuring would pause it. "
            "Allow that with `llamaherd up --yes`, or with inference_interrupt=true."
            for name in reconciler.wants_interruption
        ]
        return {
            "changed": changed,
            "diff": [it for name in before for it in diffs(name, before[name], after[name])] + gateway.diffs,
            "notices": notices,
            "wants_interruption": reconciler.wants_interruption,
        }

    def pods(self) -> Result:
        kubectl, wants_pods = Kubectl.of(self.play), self.cluster.runtime == "kubernetes"
        if not kubectl or not self.applied.get("serving"):
            if wants_pods and not self.play.check_mode:
                raise HerdError(
                    "The models run under systemd, because there is no k3s yet. Get the role k3s to succeed."
                )
            return {}
        if not wants_pods:
            spare = handover.in_pods(self.applied)  # outside --limit
            return {"changed": kubectl.sync(pods.part(), spare and {*spare, pods.SECRET})}
        move = handover.Handover(self.cluster, self.applied, kubectl, self.play.cluster["k3s"]["names"])
        return {"changed": move.run(), "notices": move.notices}

    def plan(self, entry: dict[str, Any]) -> Result:
        """What `up` would do with this model alone. As there, the inventory's entry for it supplies the rest."""
        wanted = wanted_as_typed(self.play.setting("llamaherd_models"), entry, self.stored)
        reconciler, request = self._reconciler(check_mode=True), self._request(wanted)
        nodes = reconciler.nodes(request)
        if self.is_stored(wanted):  # which costs no network
            plan = preview(request, nodes, tuned=reconciler.known_choice(self.spec(wanted)))
        else:
            plan = preview(request, nodes, wanted.source)
        return {"plan": plan, "hardware": hardware_file.dump(nodes)}

    def bench(self, name: str | None, users: int | None, rounds: int, every: bool) -> Result:
        cluster, listed = self.cluster, catalog.wanted_models(self.play.setting("llamaherd_models"))
        served = self.applied.get("models", {}) if self.applied.get("serving") == cluster.has_gateway else {}
        wanted = [it for it in listed if name in (None, it.name) and it.name in served and self.is_stored(it)]
        spec = self.spec(wanted[0]) if wanted else None
        if not spec or served[spec.served.name]["request"] != spec.fingerprint:
            raise Refusal("That model is not being served as the cluster folder describes. Run `llamaherd up` first.")
        if cluster.has_gateway and not self.play.setting("inference_interrupt"):
            raise Refusal("A benchmark pauses the service. Allow that with --yes, or with inference_interrupt=true.")
        if self.play.check_mode:
            raise Refusal("A benchmark starts and stops the model, so it has no check mode.")
        refuse_during_job(cluster.controller.remote)

        reconciler = self._reconciler(check_mode=False, with_pods=True)
        request = replace(spec.request, users=users or spec.request.users)
        replicas = [Replica.from_dict(spec.served, record) for record in served[spec.served.name]["replicas"]]
        listener = cluster.state.read(publishing.RECORD)
        url = listener["local_url"] if listener else replicas[0].url(cluster)
        bench = Bench(reconciler.deployer, reconciler.ports, replicas, self.applied["services"], url)
        return {"bench": bench.run(request, reconciler.nodes(request), rounds, every)}

    def is_stored(self, wanted: catalog.WantedModel) -> bool:
        return all(catalog.source_key(source) in self.stored for source in wanted.sources)

    def spec(self, wanted: catalog.WantedModel) -> ModelSpec:
        return ModelSpec.of(wanted, self.stored, self.cluster.has_gateway)

    def _request(self, wanted: catalog.WantedModel) -> Request:
        """From the headers alone, if the model is not in the store."""
        if self.is_stored(wanted):
            return self.spec(wanted).request
        models = [catalog.describe(source, self.play.folder) for source in wanted.sources]
        return request_for(wanted, *models, has_gateway=self.cluster.has_gateway)

    def _cluster(self) -> Cluster:
        play, facts, nodes = self.play, self.play.cluster["hosts"], self.play.cluster["nodes"]
        remotes = {name: play.remote(name) for name in nodes if name in play.hosts}
        installed: list[Any] = in_parallel(
            lambda it: Records(it, it.data_dir).read("llama.cpp/current/engine.json"), remotes.values()
        )
        engines: dict[str, EngineRecord] = {
            **self.applied.get("engines", {}),
            **dict(zip(remotes, installed, strict=True)),
        }
        changeable = {*play.hosts, *play.cluster["vacating"]}
        hosts = {
            name: Host(
                remote=play.remote(name),
                facts=facts[name],
                engine=engines.get(name) or {},
                mount_dir=play.mount_dir(name),
                reserve=int(play.setting("llamaherd_reserve_gib", name) * GIB),
                in_play=name in changeable,
            )
            for name in facts
            if name in changeable
            or (facts[name]["probed"] and (name == play.controller or (name in engines and name in nodes)))
        }
        if play.controller not in hosts:
            raise Refusal(f"{play.controller}: the controller has never been set up. Run once without --limit.")
        known = [name for name in nodes if name in hosts and (hosts[name].in_play or hosts[name].engine)]
        runtime, absent = play.setting("inference_runtime"), play.cluster["absent"]
        return Cluster(hosts, known, hosts[play.controller], play.store, play.state, runtime, play.progress, absent)

    def _reconciler(self, check_mode: bool, with_pods: bool = False) -> Reconciler:
        cluster, setting = self.cluster, self.play.setting
        if with_pods:
            kubectl = Kubectl.of(self.play) if cluster.runtime == "kubernetes" else None
            cluster = replace(cluster, in_pods=handover.still_in_pods(self.applied, kubectl, self.play.hosts))
        may = Permissions(
            60 * setting("inference_tune_minutes"), setting("inference_interrupt"), setting("inference_retune")
        )
        return Reconciler(cluster, self.applied, may, check_mode)

    def _service_files(self, services: Mapping[str, list[Service]]) -> dict[str, dict[str, str]]:
        """For --diff: each host's units as they are, or as these `services` would have them."""
        hosts = [
            it for it in self.cluster.hosts.values() if it.in_play and self.play.diff_mode and self.cluster.has_gateway
        ]
        return dict(in_parallel(lambda it: (it.name, it.remote.node("files", services=services.get(it.name))), hosts))
