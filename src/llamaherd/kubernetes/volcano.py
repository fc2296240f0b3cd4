"""Volcano's gang scheduler, and the queue that our jobs use."""

from llamaherd.errors import HerdError

from .kubectl import Kubectl

_NAMESPACE = "volcano-system"
QUEUE_NAME = "llamaherd"


def queue_trouble(kubectl: Kubectl) -> str:
    """Volcano admits a job only to a queue that its controller has opened."""
    states = [it.get("status", {}).get("state") for it in kubectl.get("queues.scheduling.volcano.sh", QUEUE_NAME)]
    return "" if states == ["Open"] else f"the queue {QUEUE_NAME} is not open"


def await_queue(kubectl: Kubectl) -> None:
    if found := kubectl.wait(lambda: queue_trouble(kubectl)):
        raise HerdError(f"Volcano is not ready for jobs: {found}\n{kubectl.explain(_NAMESPACE)}")
