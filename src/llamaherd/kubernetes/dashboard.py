"""Logging in to the dashboard. Its own pods may read nothing: each visitor acts with a token."""

from typing import TypedDict

from llamaherd.errors import Refusal

from .kubectl import NAMESPACE, Kubectl

_ACCOUNT = "llamaherd-login"
# The service, its scheme, and the port for a tunnel to it.
_ENTRANCES = {
    "headlamp": ("headlamp", "http", 4466),
    "kubernetes-dashboard": ("kubernetes-dashboard-kong-proxy", "https", 8443),
}


class Login(TypedDict):
    server: str  # the host that reaches the address
    address: str
    port: int
    scheme: str
    local_port: int
    token: str


def login(kubectl: Kubectl | None, kind: str, minutes: int) -> Login:
    service, scheme, local_port = _ENTRANCES.get(kind, ("", "", 0))
    if not (kubectl and service and (found := kubectl.get("service", service, f"--namespace={kind}"))):
        raise Refusal("This cluster has no dashboard. Set k3s_enabled and dashboard_kind, then run `llamaherd up`.")
    token = kubectl.run("create", "token", _ACCOUNT, f"--namespace={NAMESPACE}", f"--duration={minutes}m").strip()
    address, port = found[0]["spec"]["clusterIP"], found[0]["spec"]["ports"][0]["port"]
    return Login(
        server=kubectl.server.name, address=address, port=port, scheme=scheme, local_port=local_port, token=token
    )
