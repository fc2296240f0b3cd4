"""The dashboard. Its own pods may read nothing: each visitor acts with a token of the account `llamaherd-login`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from llamaherd.errors import Refusal

from .charts import Chart
from .kubectl import NAMESPACE, Kubectl, Object, Part, resource

ACCOUNT = "llamaherd-login"
_KINDS = ("HelmChart", "ServiceAccount", "ClusterRole", "ClusterRoleBinding")
_RBAC = "rbac.authorization.k8s.io"


@dataclass(frozen=True)
class Product:
    repo: str
    version: str
    service: str
    scheme: str
    local_port: int


PRODUCTS = {
    "headlamp": Product("https://kubernetes-sigs.github.io/headlamp/", "0.45.0", "headlamp", "http", 4466),
    # The archived project's old address is dead.
    "kubernetes-dashboard": Product(
        "https://kubernetes-retired.github.io/dashboard/", "7.13.0", "kubernetes-dashboard-kong-proxy", "https", 8443
    ),
}


def chart(kind: str, placement: Mapping[str, str], repo: str = "", version: str = "") -> Chart:
    values: dict[str, Any] = {"app": {"scheduling": {"nodeSelector": dict(placement)}}}
    if kind == "headlamp":
        values = {
            "clusterRoleBinding": {"create": False},  # it would make the pod cluster-admin
            "config": {"unsafeUseServiceAccountToken": False},
            "service": {"type": "ClusterIP"},
            "nodeSelector": dict(placement),
        }
    return Chart(kind, kind, repo or PRODUCTS[kind].repo, version or PRODUCTS[kind].version, values)


def part(installed: Chart | None, access: str) -> Part:
    if not installed:
        return Part("dashboard", _KINDS)
    # The built-in role `view` leaves out what belongs to no namespace.
    rules = [
        {"apiGroups": [group], "resources": kinds, "verbs": ["get", "list", "watch"]}
        for group, kinds in [
            ("", ["nodes", "persistentvolumes"]),
            ("metrics.k8s.io", ["nodes"]),
            ("apiextensions.k8s.io", ["customresourcedefinitions"]),
        ]
    ]
    objects = [
        *installed.objects(),
        resource("v1", "Namespace", NAMESPACE),
        resource("v1", "ServiceAccount", ACCOUNT, NAMESPACE, automountServiceAccountToken=False),
        resource(f"{_RBAC}/v1", "ClusterRole", "llamaherd-view-nodes", rules=rules),
        *map(_binding, ["cluster-admin"] if access == "admin" else ["view", "llamaherd-view-nodes"]),
    ]
    return Part("dashboard", _KINDS, objects)


def _binding(role: str) -> Object:
    return resource(
        f"{_RBAC}/v1",
        "ClusterRoleBinding",
        f"{ACCOUNT}-{role}",
        roleRef={"apiGroup": _RBAC, "kind": "ClusterRole", "name": role},
        subjects=[{"kind": "ServiceAccount", "name": ACCOUNT, "namespace": NAMESPACE}],
    )


def login(kubectl: Kubectl | None, kind: str, minutes: int) -> dict[str, Any]:
    """Where a server reaches the dashboard, and a fresh token."""
    product = PRODUCTS.get(kind)
    services = kubectl.get("service", product.service, f"--namespace={kind}") if kubectl and product else []
    if not (kubectl and product and services):
        raise Refusal("This cluster has no dashboard. Set k3s_enabled and dashboard_kind, then run `llamaherd up`.")
    return {
        "server": kubectl.server.name,
        "address": services[0]["spec"]["clusterIP"],
        "port": services[0]["spec"]["ports"][0]["port"],
        "scheme": product.scheme,
        "local_port": product.local_port,
        "token": kubectl.run("create", "token", ACCOUNT, f"--namespace={NAMESPACE}", f"--duration={minutes}m").strip(),
    }
