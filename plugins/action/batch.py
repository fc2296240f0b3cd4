"""Run a file of prompts as an MPI job. `begin` comes before any host is changed, and `run` when all is installed."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from llamaherd.batch import launch
from llamaherd.batch.capacity import JobPlan, NeedsPause, plan_job
from llamaherd.batch.description import describe_job
from llamaherd.batch.follow import JobWatcher, in_lines, refuse_during_job, running_batch
from llamaherd.batch.task import Task, job_entry
from llamaherd.errors import HerdError, Refusal
from llamaherd.kubernetes.kubectl import Kubectl
from llamaherd.kubernetes.volcano_job import Volcano
from llamaherd.models import catalog
from llamaherd.node.job import window
from llamaherd.node.job.job import Job
from llamaherd.scheduler import calibrate, reconciler
from llamaherd.scheduler.cluster import Cluster
from llamaherd.scheduler.deployer import Deployer
from llamaherd.scheduler.replica import Allocator, Replica
from llamaherd.scheduler.spec import ModelSpec
from llamaherd.scheduler.survey import survey
from llamaherd.scheduler.synthetic import weight_type

from ..action.inference import ActionModule as Inference

_SECONDS_BETWEEN_REPORTS = 10


class ActionModule(Inference):
    def execute(self, operation: str = "run", **arguments: Any) -> dict[str, Any]:
        self._kubernetes_error = arguments.get("kubernetes_error")
        return self._begin() if operation == "begin" else self._run(Task(**arguments["task"]))

    def _option(self, name: str) -> Any:
        value = self.setting(self.host, f"inference_batch_{name}")
        if value == "" and name in ("input", "output"):
            raise Refusal(f"inference_mode is mpi, which needs the job's {name} file. Set inference_batch_{name}.")
        if isinstance(value, int) and value < 0:
            raise Refusal(f"inference_batch_{name} is {value}. Give 0 or more.")
        return value

    def _window(self) -> str:
        given = self._option("window")
        if (hours := given and window.normalized(given)) is None:
            raise Refusal(
                f"The window {given!r} will not do. Give --window or inference_batch_window two different times of a "
                "24-hour day, such as 23:00-06:00."
            )
        return str(hours)

    def _model(self) -> catalog.WantedModel:
        entry = job_entry(self.setting(self.host, "llamaherd_models"), self._option("model"), self._option("context"))
        return catalog.wanted_models([entry])[0]

    def _begin(self) -> dict[str, Any]:
        self._window()
        if set(self.group("controller")) - set(self.hosts_in_play):
            raise Refusal(f"{self.controller}: a job's first rank runs on the controller. Add it to --limit.")
        input_file, output_file = (Path(self._option(name)).expanduser().absolute() for name in ("input", "output"))
        task = Task.read(input_file, output_file, self._option("max_tokens"), self._model())
        return {"changed": False, "task": asdict(task), "is_done": task.is_done()}

    def _run(self, task: Task) -> dict[str, Any]:
        if self.check_mode:
            return {"changed": True, "msg": f"A job would answer {task.prompts} prompts."}
        controller = self.remote(self.controller)
        watcher = JobWatcher(controller, task)
        self._notices: list[str] = []
        if running_batch(controller) == task.batch:
            if watcher.window != self._window():
                hours = watcher.window or "all day"
                self._notices.append(f"The job is running already, and keeps its hours ({hours}) until it is stopped.")
        elif not watcher.has_finished:
            refuse_during_job(controller)
            try:
                self._launch(task)
            except NeedsPause as refusal:
                fix = "Let it pause the service until it ends with --yes, or with inference_interrupt=true."
                return {"failed": True, "refused": True, "msg": f"{refusal} {fix}", "needs_pause": str(refusal)}
        if not self._option("wait"):
            return {"changed": True, "notices": self._notices}
        show = in_lines(lambda text: self.progress(self.controller, text), _SECONDS_BETWEEN_REPORTS)
        return {"changed": True, "notices": self._notices, "job": watcher.collect(watcher.wait(show))}

    def _launch(self, task: Task) -> None:
        self.applied, self.stored = reconciler.applied_plan(self.state), catalog.stored_models(self.store)
        cluster, wanted = self._present_cluster(), self._model()
        if not self._is_stored(wanted) or not all(host.engine for host in cluster.nodes):
            raise HerdError("llama.cpp or the model is still missing. Run the tags llama_cpp and model first.")
        launch.check_hosts(cluster)
        spec = ModelSpec.of(wanted, self.stored, cluster.has_gateway)
        task.check_model(spec.served)
        layout, pauses, pausing_would_pay = self._plan_job(cluster, spec, task)
        if pausing_would_pay and cluster.has_gateway:
            self._notices.append("The job has only the memory that the service leaves. With --yes it would be faster.")
        launch.store_batch(cluster, task, spec.served.files[0].sha256)
        ports = Allocator(
            cluster, [it for entry in self.applied.get("models", {}).values() for it in entry["replicas"]]
        )
        # A job's folder is made anew for each launch, so a worker's cache would never be read.
        replicas = [replace(ports.replica(spec.served, group), caching=[]) for group in layout]
        services = Deployer(cluster, self.applied.get("services", {})).services(replicas)
        for group in layout:
            self.progress(group.head, f"planned: {group.describe()}, {group.slots} prompts at once")
        channels = {name: self.setting(name, "llama_cpp_conda_channel") for name in cluster.hosts}
        job = describe_job(cluster, task, replicas, services, pauses, self._window())
        volcano = self._volcano(cluster, job, replicas) if cluster.runtime == "kubernetes" else None
        launch.launch(cluster, {**job, "in_pods": bool(volcano)}, volcano or launch.Mpirun(), channels)

    def _volcano(self, cluster: Cluster, job: Job, replicas: list[Replica]) -> Volcano | None:
        """As with serving, what cannot be a pod runs under systemd."""
        kubectl, volcano = Kubectl.of(self), None
        if not self.setting(self.controller, "volcano_enabled"):
            obstacles = ["volcano_enabled is false"]
        elif self._kubernetes_error or not kubectl:
            obstacles = [self._kubernetes_error or "there is no k3s"]
        else:
            volcano = Volcano(kubectl, self.cluster["k3s"]["names"], replicas)
            obstacles = volcano.obstacles(job, launch.hosts_of(cluster, job))
        self._notices += [f"The job runs under systemd and not Volcano: {obstacle}" for obstacle in obstacles]
        return None if obstacles else volcano

    def _present_cluster(self) -> Cluster:
        cluster = self._cluster()
        hosts = {name: host for name, host in cluster.hosts.items() if host.in_play}
        return replace(cluster, hosts=hosts, node_names=[name for name in cluster.node_names if name in hosts])

    def _plan_job(self, cluster: Cluster, spec: ModelSpec, task: Task) -> JobPlan:
        nodes = survey(cluster, self.state.read(calibrate.RECORD) or {}, weight_type(spec.request.model))
        if cluster.has_gateway:
            served = self.applied["models"] if self.applied.get("serving") else {}
            may_pause = self.setting(self.controller, "inference_interrupt")
            return plan_job(spec.request, nodes, task.prompts, served, may_pause)
        # One machine alone serves from a terminal, which is its user's to stop.
        is_serving = any(it["pid"] for it in cluster.controller.remote.node("status")["services"].values())
        try:
            return plan_job(
                spec.request, nodes, task.prompts, self.applied.get("models", {}) if is_serving else {}, False
            )
        except NeedsPause as refusal:
            raise Refusal(f"{refusal} Stop `llamaherd up` first.") from None
