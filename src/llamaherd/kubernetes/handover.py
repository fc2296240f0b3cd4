"""Move the applied plan's services from systemd into pods.

A plan is always proven and committed under systemd first. So whatever goes wrong here, the model stays served.
"""

import contextlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from llamaherd.cluster.api_key import stored_api_key
from llamaherd.errors import HerdError
from llamaherd.node.service import Service
from llamaherd.planning.plan import Group
from llamaherd.remote.host import in_parallel
from llamaherd.scheduler import reconciler
from llamaherd.scheduler.applied import AppliedPlan, Services, hosted_services
from llamaherd.scheduler.cluster import Cluster, Host
from llamaherd.scheduler.deployer import Deployer

from . import device_plugin, pods
from .kubectl import DIGEST, NAMESPACE, Kubectl, Object, is_true
from .pods import Needs, Site

_IN_THE_IMAGE = {"cuda", "vulkan"}


def running(kubectl: Kubectl) -> dict[str, str]:
    """The digest of each running pod's spec, by service."""
    return {
        pod["metadata"]["labels"][pods.SERVICE_LABEL]: pod["metadata"]["annotations"][DIGEST]
        for pod in kubectl.get("pods", f"--namespace={NAMESPACE}", f"--selector={pods.SERVICE_LABEL}")
        if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]
    }


def in_pods(applied: AppliedPlan) -> set[str]:
    return {it["name"] for __, it in hosted_services(applied) if applied.get("serving") and it.get("in_pod")}


def still_in_pods(applied: AppliedPlan, kubectl: Kubectl | None, in_play: Collection[str]) -> set[str]:
    """The others go back to systemd, as all do if the API does not answer."""
    alive = {service["name"] for host, service in hosted_services(applied) if host not in in_play}
    with contextlib.suppress(HerdError):
        alive.update(running(kubectl) if kubectl and in_pods(applied) else ())
    return in_pods(applied) & alive


def obstacle(node: Object | None, needs: Sequence[Needs]) -> str:
    """Why a host's services cannot be pods."""
    if not node:
        return "it is not in k3s"
    if not is_true(node, "Ready") or node["spec"].get("unschedulable"):
        return "its node is not Ready, or is cordoned"
    if others := {backend for it in needs for backend in it.backends} - _IN_THE_IMAGE:
        return f"pods lack what the back end {', '.join(sorted(others))} needs"
    slices, offered = sum(it.nvidia_cards for it in needs), device_plugin.advertised(node)
    if slices > offered:
        return (
            f"they need {slices} of {device_plugin.GPU} and it offers {offered}; see nvidia_device_plugin_time_slices"
        )
    return ""


@dataclass
class Handover:
    cluster: Cluster
    applied: AppliedPlan
    kubectl: Kubectl
    names: Mapping[str, str]  # of the hosts in Kubernetes
    notices: list[str] = field(default_factory=list)

    def run(self) -> bool:
        applied = self.applied["services"]
        services = {host.name: applied.get(host.name, []) for host in self.cluster.hosts.values() if host.in_play}
        beyond_limit = {it["name"] for name in applied.keys() - services.keys() for it in applied[name]}
        deployments = self.deployments(services)
        part = pods.part(deployments, stored_api_key(self.cluster.state))
        names = {it["metadata"]["name"] for it in deployments}
        wanted: Services = {
            name: [{**it, "in_pod": it["name"] in names} for it in listed] for name, listed in services.items()
        }
        if self.kubectl.check_mode:
            return self.kubectl.sync(part, beyond_limit) or wanted != services
        moving = names - in_pods(self.applied)
        # A pod from an earlier life of a service still has that life's folder mounted.
        if moving and (stale := [it for it in self.kubectl.existing(part) if it["metadata"]["name"] in moving]):
            self.kubectl.delete(stale)
        changed = self.kubectl.sync(part, beyond_limit)
        if not changed and wanted == services:
            return False
        self._await_pods(deployments)
        deployer, record = Deployer(self.cluster, applied), {**self.applied, "services": {**applied, **wanted}}
        with deployer.trial():
            deployer.run(wanted)
            deployer.commit(wanted, [self.cluster.state.prepare(reconciler.RECORD, record)])
        return True

    def deployments(self, services: Services) -> list[Object]:
        nodes = self.kubectl.nodes()

        def on(host: Host) -> list[Object]:
            listed = services[host.name]
            needs = [Needs.of(service, self._group_of(service, host), host) for service in listed]
            if reason := obstacle(nodes.get(self.names.get(host.name, "")), needs):
                self.notices.append(f"{host.name}: its services run under systemd, because {reason}.")
                return []
            site = Site(host, self.names[host.name], host.remote.node("image", check=self.kubectl.check_mode))
            return list(map(site.deployment, listed, needs))

        hosts = [self.cluster.hosts[name] for name, listed in services.items() if listed]
        return [deployment for found in in_parallel(on, hosts) for deployment in found]

    def _group_of(self, service: Service, host: Host) -> Group:
        for replica in self.applied["models"][service["model"]]["replicas"]:
            ports = {replica["group"]["head"]: replica["head_port"]}
            if (ports if service["role"] == "head" else replica["worker_ports"]).get(host.name) == service["port"]:
                return Group.from_dict(replica["group"])
        raise AssertionError(f"{service['name']} belongs to no replica")

    def _await_pods(self, deployments: Sequence[Object]) -> None:
        wanted = {
            it["metadata"]["name"]: it["spec"]["template"]["metadata"]["annotations"][DIGEST] for it in deployments
        }
        self.cluster.progress(self.kubectl.server.name, f"starting {len(wanted)} pods")
        if found := self.kubectl.wait(
            lambda: ", ".join(name for name, __ in wanted.items() - running(self.kubectl).items())
        ):
            raise HerdError(
                f"After {self.kubectl.wait_seconds:.0f} s, no pod runs for {found}. New services stay under systemd.\n"
                f"{self.kubectl.explain(NAMESPACE, pods.SERVICE_LABEL)}"
            )
