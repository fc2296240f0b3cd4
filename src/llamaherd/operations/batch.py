"""Run a file of prompts as an MPI job. `begin` comes before any host is changed, and `run` when all is installed."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from llamaherd.batch import launch
from llamaherd.batch.capacity import JobPlan, NeedsPause, plan_job
from llamaherd.batch.description import describe_job
from llamaherd.batch.follow import JobWatcher, in_lines, refuse_during_job, running_batch
from llamaherd.batch.task import Task
from llamaherd.cluster.play import Play, Result
from llamaherd.errors import HerdError, Refusal
from llamaherd.kubernetes.kubectl import Kubectl
from llamaherd.kubernetes.volcano_job import Volcano
from llamaherd.node.job import window
from llamaherd.node.job.job import Job
from llamaherd.scheduler import calibrate
from llamaherd.scheduler.applied import replicas_of
from llamaherd.scheduler.deployer import Deployer
from llamaherd.scheduler.replica import Allocator, Replica
from llamaherd.scheduler.spec import ModelSpec
from llamaherd.scheduler.survey import survey
from llamaherd.scheduler.synthetic import weight_type

from .models import runs_services, wanted_models
from .serving import Serving

_SECONDS_BETWEEN_REPORTS = 10


def batch(play: Play, task: dict[str, Any] | None = None, kubernetes_error: str = "") -> Result:
    return _run(play, Task(**task), kubernetes_error) if task else _begin(play)


def _window(play: Play) -> str:
    given = play.setting("inference_batch_window")
    if (hours := given and window.normalized(given)) is None:
        raise Refusal(
            f"The window {given!r} will not do. Give --window or inference_batch_window two different times of a "
            "24-hour day, such as 23:00-06:00."
        )
    return str(hours)


def _begin(play: Play) -> Result:
    def file(name: str) -> Path:
        if not (path := play.setting(f"inference_batch_{name}")):
            raise Refusal(f"inference_mode is mpi, which needs the job's {name} file. Set inference_batch_{name}.")
        return Path(path).expanduser().absolute()

    _window(play)
    if play.controller not in play.hosts:
        raise Refusal(f"{play.controller}: a job's first rank runs on the controller. Add it to --limit.")
    task = Task.read(file("input"), file("output"), play.setting("inference_batch_max_tokens"), wanted_models(play)[0])
    return {"task": asdict(task), "is_done": task.is_done()}


def _run(play: Play, task: Task, kubernetes_error: str) -> Result:
    if play.check_mode:
        return {"changed": True, "msg": f"A job would answer {task.prompts} prompts."}
    controller, notices = play.remote(play.controller), []
    watcher = JobWatcher(controller, task)
    if running_batch(controller) == task.batch:
        if watcher.window != _window(play):
            hours = watcher.window or "all day"
            notices.append(f"The job is running already, and keeps its hours ({hours}) until it is stopped.")
    elif not watcher.has_finished:
        refuse_during_job(controller)
        try:
            notices = _Launch(play).start(task, kubernetes_error)
        except NeedsPause as refusal:
            fix = "Let it pause the service until it ends with --yes, or with inference_interrupt=true."
            return {"failed": True, "refused": True, "msg": f"{refusal} {fix}", "needs_pause": str(refusal)}
    if not play.setting("inference_batch_wait"):
        return {"changed": True, "notices": notices}
    show = in_lines(lambda text: play.progress(play.controller, text), _SECONDS_BETWEEN_REPORTS)
    return {"changed": True, "notices": notices, "job": watcher.collect(watcher.wait(show))}


class _Launch(Serving):
    def __init__(self, play: Play) -> None:
        super().__init__(play)
        hosts = {name: host for name, host in self.cluster.hosts.items() if host.in_play}
        self.cluster = replace(
            self.cluster, hosts=hosts, node_names=[it for it in self.cluster.node_names if it in hosts]
        )
        self.notices: list[str] = []

    def start(self, task: Task, kubernetes_error: str) -> list[str]:
        play, cluster, (wanted,) = self.play, self.cluster, wanted_models(self.play)
        if not self.is_stored(wanted) or not all(host.engine for host in cluster.nodes):
            raise HerdError("llama.cpp or the model is still missing. Run the roles or tags llama_cpp and model first.")
        launch.check_hosts(cluster)
        spec = self.spec(wanted)
        task.check_model(spec.served)
        layout, pauses, pausing_would_pay = self._plan_job(spec, task)
        if pausing_would_pay and cluster.has_gateway:
            self.notices.append("The job has only the memory that the service leaves. With --yes it would be faster.")
        launch.store_batch(cluster, task, spec.served.files[0].sha256)

        ports = Allocator(cluster, replicas_of(self.applied.get("models", {})))
        # A job's folder is made anew for each launch, so a worker's cache would never be read.
        replicas = [replace(ports.replica(spec.served, group), caching=[]) for group in layout]
        services = Deployer(cluster, self.applied.get("services", {})).services(replicas)
        for group in layout:
            play.progress(group.head, f"planned: {group.describe()}, {group.slots} prompts at once")
        channels = {name: play.setting("llama_cpp_conda_channel", name) for name in cluster.hosts}
        job = describe_job(cluster, task, replicas, services, pauses, _window(play))
        volcano = self._volcano(job, replicas, kubernetes_error) if cluster.runtime == "kubernetes" else None
        launch.launch(cluster, {**job, "in_pods": bool(volcano)}, volcano or launch.Mpirun(), channels)
        return self.notices

    def _volcano(self, job: Job, replicas: list[Replica], kubernetes_error: str) -> Volcano | None:
        """As with serving, what cannot be a pod runs under systemd."""
        kubectl, volcano = Kubectl.of(self.play), None
        if not self.play.setting("volcano_enabled"):
            obstacles = ["volcano_enabled is false"]
        elif kubernetes_error or not kubectl:
            obstacles = [kubernetes_error or "there is no k3s"]
        else:
            volcano = Volcano(kubectl, self.play.cluster["k3s"]["names"], replicas)
            obstacles = volcano.obstacles(job, launch.hosts_of(self.cluster, job))
        self.notices += [f"The job runs under systemd and not Volcano: {obstacle}" for obstacle in obstacles]
        return None if obstacles else volcano

    def _plan_job(self, spec: ModelSpec, task: Task) -> JobPlan:
        cluster = self.cluster
        nodes = survey(cluster, cluster.state.read(calibrate.RECORD) or {}, weight_type(spec.request.model))
        is_serving = self.applied.get("serving") if cluster.has_gateway else runs_services(cluster.controller.remote)
        served = self.applied.get("models", {}) if is_serving else {}
        try:
            return plan_job(
                spec.request,
                nodes,
                task.prompts,
                served,
                cluster.has_gateway and self.play.setting("inference_interrupt"),
            )
        except NeedsPause as refusal:
            if cluster.has_gateway:
                raise
            # One machine alone serves from a terminal, which is its user's to stop.
            raise Refusal(f"{refusal} Stop `llamaherd up` first.") from None
