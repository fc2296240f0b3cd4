"""Add-ons that k3s's own Helm controller installs, so no host needs helm."""

from llamaherd.cluster.play import ClusterFacts
from llamaherd.errors import HerdError

from .kubectl import Kubectl, is_true
from .release import architecture


def await_running(kubectl: Kubectl, name: str, namespace: str, repo: str) -> None:
    """A HelmChart's own conditions never say that it is ready."""
    job = f"helm-install-{name}"

    def trouble() -> str:
        found = kubectl.get("jobs,deployments", "--all-namespaces")
        if any(it["metadata"]["name"] == job and not is_true(it, "Complete") for it in found):
            return "Helm has not finished"
        ours = [it for it in found if it["kind"] == "Deployment" and it["metadata"]["namespace"] == namespace]
        absent = [it["metadata"]["name"] for it in ours if not is_true(it, "Available")]
        return f"{', '.join(absent)} is not available" if absent else "" if ours else "Helm has installed nothing"

    if found := kubectl.wait(trouble):
        raise HerdError(
            f"{name} is not running after {kubectl.wait_seconds:.0f} s: {found}. "
            f"Check that the hosts can reach {repo} and the chart's image registry.\n"
            f"{kubectl.explain('kube-system', f'job-name={job}')}\n{kubectl.explain(namespace)}"
        )


def node_selector(cluster: ClusterFacts) -> dict[str, str]:
    """The servers, where plans leave memory for add-ons, unless those are 32-bit and have no images."""
    kinds = {name: architecture(name, cluster["hosts"][name]) for name in cluster["k3s"]["names"]}
    if all(kinds[name] != "arm" for name in cluster["k3s"]["servers"]):
        return {"node-role.kubernetes.io/control-plane": "true"}
    return {"kubernetes.io/arch": next((kind for kind in kinds.values() if kind != "arm"), "arm64")}
