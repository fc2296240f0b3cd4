"""The second launcher: the same job as a gang of pods, which Volcano places all at once or not at all."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from llamaherd.batch.capacity import OWN_MEMORY
from llamaherd.batch.launch import has_started, places, start_units, stop_units
from llamaherd.errors import HerdError
from llamaherd.node.job.job import NAME, Job, services_on
from llamaherd.node.job.openmpi import GATHER_SECONDS
from llamaherd.remote.host import in_parallel
from llamaherd.scheduler.cluster import Host
from llamaherd.scheduler.replica import Replica
from llamaherd.units import MIB

from .device_plugin import GPU
from .handover import obstacle
from .kubectl import NAMESPACE, PART_LABEL, Kubectl, Object, resource
from .pods import SERVICE_LABEL, Needs, Site, from_host
from .volcano import QUEUE_NAME, queue_trouble

KIND = "jobs.batch.volcano.sh"
_OURS = f"{PART_LABEL}=batch"
_KEPT_SECONDS = 3600
_OWN_MEMORY_LIMIT = 512 * MIB


@dataclass(frozen=True)
class Volcano:
    kubectl: Kubectl
    node_names: Mapping[str, str]
    replicas: Sequence[Replica]

    def obstacles(self, job: Job, hosts: Sequence[Host]) -> list[str]:
        """Why this job cannot be pods."""
        try:
            if trouble := queue_trouble(self.kubectl):
                return [trouble]
            nodes = self.kubectl.nodes()
            served = self.kubectl.get("pods", f"--namespace={NAMESPACE}", f"--selector={SERVICE_LABEL}")
        except HerdError as error:
            return [str(error)]

        def on(host: Host) -> str:
            name = self.node_names.get(host.name, "")
            held = [_slices_of(pod) for pod in served if pod["spec"].get("nodeName") == name]
            return obstacle(nodes.get(name), [self._needs(job, host), *held])

        return [f"on {host.name} there can be no pods, because {reason}" for host in hosts if (reason := on(host))]

    def start(self, job: Job, hosts: list[Host]) -> None:
        self._delete_jobs()
        sites = in_parallel(lambda it: Site(it, self.node_names[it.name], it.remote.node("image", check=False)), hosts)
        start_units(hosts)
        self.kubectl.apply([resource("v1", "Namespace", NAMESPACE), self.manifest(job, sites)])
        if not has_started(job, hosts[0], GATHER_SECONDS):
            raise HerdError(
                f"Volcano did not start the job's pods within {GATHER_SECONDS} s.\n"
                f"{self.kubectl.explain(NAMESPACE, _OURS)}"
            )

    def stop(self, hosts: list[Host]) -> None:
        stop_units(hosts)
        self._delete_jobs()

    def _delete_jobs(self) -> None:
        # Without waiting, which a pod on a lost node would make endless. Its unit has gone, so it can do nothing.
        self.kubectl.run("delete", KIND, f"--namespace={NAMESPACE}", f"--selector={_OURS}", "--wait=false")

    def manifest(self, job: Job, sites: Sequence[Site]) -> Object:
        """`sites` begin with the controller. Each has a task of its own, since a task's pods are all alike."""
        labels = {PART_LABEL: "batch"}
        tasks: list[Object] = [
            {
                "name": f"worker-{number}" if number else "master",
                "replicas": 1,
                "template": {"metadata": {"labels": labels}, "spec": self._pod_spec(job, site)},
            }
            for number, site in enumerate(sites)
        ]
        tasks[0]["policies"] = [{"event": "TaskCompleted", "action": "CompleteJob"}]
        # No plugins: ranks know each other's addresses, and Volcano's SSH would check no host keys.
        spec = {
            "schedulerName": "volcano",
            "queue": QUEUE_NAME,
            "minAvailable": len(tasks),
            # A restart would find the same node missing. The next `batch` plans for those that are left.
            "policies": [{"events": ["PodFailed", "PodEvicted"], "action": "TerminateJob"}],
            "ttlSecondsAfterFinished": _KEPT_SECONDS,
            "tasks": tasks,
        }
        # A Job cannot be changed, and the pods of the last one may not have gone yet.
        metadata = {"name": f"batch-{job['batch']}-{secrets.token_hex(3)}", "namespace": NAMESPACE, "labels": labels}
        return {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "metadata": metadata, "spec": spec}

    def _needs(self, job: Job, host: Host) -> Needs:
        parts = [
            Needs.of(service, replica.group, host)
            for service in services_on(job, host.name)
            for replica in self.replicas
            if service["port"] == replica.worker_ports.get(host.name)
            or (service["port"], host.name) == (replica.head_port, replica.group.head)
        ]
        # A paused service's pods keep their requests, so asking for the same memory would leave the gang pending.
        planned = 0 if job["pauses_service"] else sum(it.memory for it in parts)
        return Needs(
            memory=planned + OWN_MEMORY,
            memory_limit=sum(it.memory_limit for it in parts) + _OWN_MEMORY_LIMIT,
            backends=frozenset(backend for it in parts for backend in it.backends),
            nvidia_cards=sum(it.nvidia_cards for it in parts),
        )

    def _pod_spec(self, job: Job, site: Site) -> Object:
        here = places(site.host.remote)
        own = [
            from_host(str(here.home.run_dir(NAME).parent), read_only=False),
            (f"{here.data_dir}/secrets", True, {"emptyDir": {}}),  # hides the service's key
            ("/etc/passwd", True, {"hostPath": {"path": f"{here.home.path}/passwd", "type": "File"}}),
        ]
        if site.host.name == job["ranks"][0]["host"]:
            own.append(from_host(str(here.batch(job["batch"]).work), read_only=False))
        files = [file for service in services_on(job, site.host.name) for file in service["files"]]
        command = [f"{here.data_dir}/{job['mpi']}/bin/python", "-IS", str(here.program), "pod"]
        spec = site.sandbox("ranks", command, self._needs(job, site.host), files, own)
        # Volcano would otherwise make the pod depend on the cluster's DNS.
        return {**spec, "restartPolicy": "Never", "dnsPolicy": "Default"}


def _slices_of(pod: Object) -> Needs:
    """A service's pod keeps its GPU slices, also while it is paused."""
    return Needs(0, 0, frozenset(), int(pod["spec"]["containers"][0]["resources"]["limits"].get(GPU, 0)))
