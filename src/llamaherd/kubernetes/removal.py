"""Take hosts out of Kubernetes."""

from collections.abc import Collection

from .kubectl import Kubectl
from .membership import node_name


def remove_nodes(kubectl: Kubectl | None, hosts: Collection[str], staying: Collection[str] = ()) -> None:
    """With the password that k3s keeps for each, so that the name can join again."""
    names = set(map(node_name, hosts)) - set(map(node_name, staying))
    if kubectl and names:
        objects = [it for name in sorted(names) for it in (f"node/{name}", f"secret/{name}.node-password.k3s")]
        kubectl.run("delete", "--namespace=kube-system", "--ignore-not-found", *objects)
