"""What Volcano 1.15 would do with a Job, as read from its source, for a cluster that has only its CRDs."""

import json
import re

import yaml

from llamaherd.kubernetes import volcano
from llamaherd.kubernetes.kubectl import resource
from llamaherd.settings import ROLES

from .k3s_lab import add_crd, web_server

QUEUE = yaml.safe_load((ROLES / "volcano/files/queue.yml").read_text())
EVENTS = {"PodFailed", "PodEvicted", "PodPending", "TaskCompleted", "TaskFailed", "JobUpdated", "Unknown"}
ACTIONS = {"CompleteJob", "AbortJob", "TerminateJob", "ResumeJob", "RestartJob", "RestartTask", "RestartPod"}


def install(kubectl, schemas):
    """Enough for role volcano to find it running. Returns the Deployment that stands for the chart's."""
    for name in ("batch.volcano.sh_jobs", "scheduling.volcano.sh_queues"):
        add_crd(kubectl, schemas, name)
    deployment = web_server("volcano", "volcano-system")
    kubectl.apply([resource("v1", "Namespace", "volcano-system"), deployment, QUEUE])
    opened = json.dumps({"status": {"state": "Open"}})
    kubectl.run("patch", "queue", volcano.QUEUE_NAME, "--subresource=status", "--type=merge", f"--patch={opened}")
    return deployment


def check_admission(job):
    """The webhook's rules that the CRD lacks. It also validates the pod templates, which creating the pods does."""
    spec, names = job["spec"], [task["name"] for task in job["spec"]["tasks"]]
    assert spec["queue"] == volcano.QUEUE_NAME
    assert spec["minAvailable"] <= sum(task["replicas"] for task in spec["tasks"])
    assert len(set(names)) == len(names)
    for index, name in enumerate(names):
        assert re.fullmatch(r"[a-z0-9][a-z0-9-]{0,62}", f"{job['metadata']['name']}-{name}-{index}")
    for owner in (spec, *spec["tasks"]):
        policies = owner.get("policies", [])
        events = [event for it in policies for event in it.get("events") or [it["event"]]]
        assert len(events) == len(EVENTS.intersection(events))
        assert all(it["action"] in ACTIONS and "exitCode" not in it for it in policies)
        assert not owner.keys() & {"plugins", "volumes", "dependsOn"}, "these have rules that are not checked here"


def pods_of(job):
    """The default scheduler places them, one by one."""
    name, namespace, uid = (job["metadata"][key] for key in ("name", "namespace", "uid"))
    owner = {"apiVersion": job["apiVersion"], "kind": "Job", "name": name, "uid": uid}

    def pod(task):
        labels = {**task["template"]["metadata"]["labels"], "volcano.sh/job-name": name}
        pod = resource("v1", "Pod", f"{name}-{task['name']}-0", namespace, spec=task["template"]["spec"])
        return {**pod, "metadata": {**pod["metadata"], "labels": labels, "ownerReferences": [owner]}}

    return list(map(pod, job["spec"]["tasks"]))
