"""NVIDIA's device plugin, as one plain DaemonSet per distinct configuration, so it needs no extra privileges."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import yaml

from llamaherd.digest import digest
from llamaherd.errors import HerdError
from llamaherd.node.probe.facts import HostFacts
from llamaherd.versions import version

from .kubectl import Kubectl, Object, resource

GPU = "nvidia.com/gpu"
PRESENT_LABEL, CONFIG_LABEL = "nvidia.com/gpu.present", "llamaherd/gpu-config"
RUNTIME_CLASS = "nvidia"
GPU_TOLERATION = {"key": GPU, "operator": "Exists", "effect": "NoSchedule"}
_NAMESPACE = "kube-system"
_APP = "llamaherd-device-plugin"
_SOCKETS = "/var/lib/kubelet/device-plugins"
_OLDEST_JETSON_TOOLKIT = (1, 11)


@dataclass(frozen=True, order=True)
class Sharing:
    slices: int
    is_jetson: bool = False

    @property
    def name(self) -> str:
        return f"{'jetson' if self.is_jetson else 'cards'}-x{self.slices}"

    def config(self) -> dict[str, Any]:
        config: dict[str, Any] = {"version": "v1"}
        if self.is_jetson:  # its one device has the UUID "tegra", which the toolkit cannot resolve
            config["flags"] = {"deviceDiscoveryStrategy": "tegra", "plugin": {"deviceIDStrategy": "index"}}
        if self.slices > 1:  # the plugin rejects a single replica
            config["sharing"] = {"timeSlicing": {"resources": [{"name": GPU, "replicas": self.slices}]}}
        return config


@dataclass(frozen=True)
class GpuNode:
    host: str
    cards: int
    sharing: Sharing


def cards(facts: HostFacts) -> int:
    """The NVIDIA GPUs that have a working driver."""
    return 1 if facts["jetson"] else sum(bool(gpu["uuid"]) for gpu in facts["gpus"])


def toolkit_problem(host: str, facts: HostFacts) -> str:
    installed = facts["k3s"]["nvidia_toolkit"]
    if facts["jetson"] and installed and version(installed) < _OLDEST_JETSON_TOOLKIT:
        return (
            f"{host}: its nvidia-container-toolkit {installed} is older than 1.11, the first that gives a Jetson's GPU "
            "to pods. Upgrade it, or set nvidia_device_plugin_enabled to false for this host."
        )
    return ""


def plugin_objects(variant: str, sharing: Sharing, image: str, **pod: Any) -> list[Object]:
    """`pod` adds to the pods' spec."""
    name, config = f"{_APP}-{variant}", yaml.safe_dump(sharing.config())
    labels = {"app.kubernetes.io/name": _APP, CONFIG_LABEL: variant}
    variables = {
        "CONFIG_FILE": "/config/config.yaml",
        "NVIDIA_VISIBLE_DEVICES": "all",
        "NVIDIA_DRIVER_CAPABILITIES": "compute,utility",
    }
    container = {
        "name": "plugin",
        "image": image,
        "env": [{"name": key, "value": value} for key, value in variables.items()],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": "sockets", "mountPath": _SOCKETS}, {"name": "config", "mountPath": "/config"}],
    }
    template = {
        # The plugin reads its configuration only when it starts.
        "metadata": {"labels": labels, "annotations": {"llamaherd/config": digest(config)}},
        "spec": {
            "priorityClassName": "system-node-critical",
            "automountServiceAccountToken": False,
            "tolerations": [GPU_TOLERATION],
            "containers": [container],
            "volumes": [
                {"name": "sockets", "hostPath": {"path": _SOCKETS}},
                {"name": "config", "configMap": {"name": name}},
            ],
            **pod,
        },
    }
    spec = {"selector": {"matchLabels": labels}, "template": template}
    return [
        resource("v1", "ConfigMap", name, _NAMESPACE, data={"config.yaml": config}),
        resource("apps/v1", "DaemonSet", name, _NAMESPACE, spec=spec),
    ]


def objects(nodes: Iterable[GpuNode], image: str) -> list[Object]:
    found = [resource("node.k8s.io/v1", "RuntimeClass", RUNTIME_CLASS, handler=RUNTIME_CLASS)]
    for sharing in sorted({node.sharing for node in nodes}):
        selector = {CONFIG_LABEL: sharing.name}
        found += plugin_objects(sharing.name, sharing, image, runtimeClassName=RUNTIME_CLASS, nodeSelector=selector)
    return found


def advertised(node: Object) -> int:
    return int(node.get("status", {}).get("allocatable", {}).get(GPU, 0))


def relabelling(nodes: Mapping[str, Object], wanted: Mapping[str, GpuNode]) -> dict[str, list[str]]:
    """The arguments of `kubectl label` for each node that needs it. Both mappings are by node name."""
    configs = {name: wanted[name].sharing.name if name in wanted else None for name in nodes}
    return {
        name: [f"{CONFIG_LABEL}={config}", f"{PRESENT_LABEL}=true"] if config else [f"{CONFIG_LABEL}-"]
        for name, config in configs.items()
        if nodes[name]["metadata"]["labels"].get(CONFIG_LABEL) != config
    }


def await_slices(kubectl: Kubectl, wanted: Mapping[str, GpuNode]) -> None:
    """Until each node that is present offers its cards times its slices."""

    def trouble() -> str:
        nodes = kubectl.nodes()
        return "\n".join(
            f"{it.host}: it advertises {count} of {GPU}, not {it.cards * it.sharing.slices} "
            f"({it.cards} x {it.sharing.slices} slices). Check nvidia-smi there, and the plugin's log."
            for name, it in wanted.items()
            if name not in kubectl.away and (count := advertised(nodes.get(name, {}))) != it.cards * it.sharing.slices
        )

    if wanted and (found := kubectl.wait(trouble)):
        raise HerdError(f"{found}\n{kubectl.explain(_NAMESPACE, f'app.kubernetes.io/name={_APP}')}")
