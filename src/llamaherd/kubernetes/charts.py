"""Add-ons that k3s's own Helm controller installs, so no host needs helm."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import yaml

from llamaherd.errors import HerdError

from .kubectl import Kubectl, Object, is_true, resource
from .membership import Membership
from .release import architecture

_CONTROLLER_NAMESPACE = "kube-system"


@dataclass(frozen=True)
class Chart:
    name: str  # of the chart and of its release
    namespace: str
    repo: str
    version: str
    values: Mapping[str, Any]

    def objects(self) -> list[Object]:
        spec = {
            "repo": self.repo,
            "chart": self.name,
            "version": self.version,
            "targetNamespace": self.namespace,
            "valuesContent": yaml.safe_dump(dict(self.values)),
        }
        return [
            resource("v1", "Namespace", self.namespace),
            resource("helm.cattle.io/v1", "HelmChart", self.name, _CONTROLLER_NAMESPACE, spec=spec),
        ]

    def await_running(self, kubectl: Kubectl) -> None:
        """A HelmChart's own conditions never say that it is ready."""
        job = f"helm-install-{self.name}"

        def trouble() -> str:
            found = kubectl.get("jobs,deployments", "--all-namespaces")
            if any(it["metadata"]["name"] == job and not is_true(it, "Complete") for it in found):
                return "Helm has not finished"
            ours = [it for it in found if it["kind"] == "Deployment" and it["metadata"]["namespace"] == self.namespace]
            absent = [it["metadata"]["name"] for it in ours if not is_true(it, "Available")]
            return f"{', '.join(absent)} is not available" if absent else "" if ours else "Helm has installed nothing"

        if found := kubectl.wait(trouble):
            raise HerdError(
                f"{self.name} {self.version} is not running after {kubectl.wait_seconds:.0f} s: {found}. "
                f"Check that the hosts can reach {self.repo} and the chart's image registry.\n"
                f"{kubectl.explain(_CONTROLLER_NAMESPACE, f'job-name={job}')}\n{kubectl.explain(self.namespace)}"
            )


def placement(membership: Membership, hosts: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    """A node selector: the servers, where plans leave room for add-ons, unless those are 32-bit and have no images."""
    kinds = {name: architecture(name, hosts[name]) for name in membership["names"]}
    if all(kinds[name] != "arm" for name in membership["servers"]):
        return {"node-role.kubernetes.io/control-plane": "true"}
    return {"kubernetes.io/arch": next((kind for kind in kinds.values() if kind != "arm"), "arm64")}
