"""Volcano's gang scheduler, and the queue that our jobs use."""

from collections.abc import Mapping

from llamaherd.errors import HerdError

from .charts import Chart
from .kubectl import Kubectl, Part, resource

_NAMESPACE = "volcano-system"
QUEUE_NAME = "llamaherd"
QUEUE = Part(
    "volcano-queue", ["Queue"], [resource("scheduling.volcano.sh/v1beta1", "Queue", QUEUE_NAME, spec={"weight": 1})]
)


def chart(placement: Mapping[str, str], repo: str, version: str) -> Chart:
    # The chart would always pull, which defeats preloaded images. Its default_ns is a node selector.
    values = {"basic": {"image_pull_policy": "IfNotPresent"}, "custom": {"default_ns": dict(placement)}}
    return Chart("volcano", _NAMESPACE, repo, version, values)


def part(installed: Chart | None) -> Part:
    return Part("volcano", ["HelmChart"], installed.objects() if installed else [])


def queue_trouble(kubectl: Kubectl) -> str:
    """Volcano admits a job only to a queue that its controller has opened."""
    states = [it.get("status", {}).get("state") for it in kubectl.get("queues.scheduling.volcano.sh", QUEUE_NAME)]
    return "" if states == ["Open"] else f"the queue {QUEUE_NAME} is not open"


def open_queue(kubectl: Kubectl) -> bool:
    """The admission webhook turns everything down for a while after its pod has started."""
    changes = []

    def attempt() -> str:
        changes.append(kubectl.sync(QUEUE))
        return "" if kubectl.check_mode else queue_trouble(kubectl)

    if found := kubectl.wait(attempt):
        raise HerdError(f"Volcano is not ready for jobs: {found}\n{kubectl.explain(_NAMESPACE)}")
    return changes[0]
