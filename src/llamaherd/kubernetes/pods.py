"""A service as a pod: the same program, description, addresses and paths as under systemd."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from llamaherd.digest import digest
from llamaherd.node import permits
from llamaherd.node.records import PodImage
from llamaherd.node.service import Service
from llamaherd.planning.hardware import CPU
from llamaherd.planning.plan import Group, held_by
from llamaherd.scheduler.cluster import Host
from llamaherd.units import GIB, MIB

from . import device_plugin
from .kubectl import DIGEST, NAMESPACE, Object, Part, resource

SERVICE_LABEL = "llamaherd/service"
SECRET = "api-key"
_KINDS = ("Deployment", "Secret")
# The limit is there to stop a runaway, not to test the plan's arithmetic. A GPU driver keeps host memory of its own.
_LIMIT_FACTOR, _LIMIT_EXTRA, _GPU_LIMIT_EXTRA = 1.25, 256 * MIB, 1 * GIB

Volume = tuple[str, bool, Object]  # its path, whether it is read-only, and its source


@dataclass(frozen=True)
class Needs:
    memory: int  # this service's part of what its group holds on the node
    memory_limit: int
    backends: frozenset[str]
    nvidia_cards: int

    @classmethod
    def of(cls, service: Service, group: Group, host: Host) -> "Needs":
        here = [share for share in group.shares if share.node == host.name]
        own = [it for it in here if group.is_remote(it) == (service["role"] == "worker") and it.device != CPU]
        titles = {device["name"]: device["description"].lower() for device in host.engine["devices"]}
        cards = sum(it.backend == "cuda" or "nvidia" in titles[it.device] for it in own)
        held = held_by([group])[host.name, CPU]
        services_here = (group.head == host.name) + any(map(group.is_remote, here))
        limit = int(held * _LIMIT_FACTOR) + (_GPU_LIMIT_EXTRA if own else _LIMIT_EXTRA)
        return cls(held // services_here, limit, frozenset(it.backend for it in own), cards)


@dataclass(frozen=True)
class Site:
    """A host as the place of pods."""

    host: Host
    node_name: str
    prepared: PodImage  # from `llamaherd-node image`

    def pod_spec(self, service: Service, needs: Needs) -> Object:
        data = self.host.remote.data_dir
        command = [self.prepared["python"], "-IS", self.host.remote.node_program, "pod", service["name"]]
        key = {"secret": {"secretName": SECRET, "defaultMode": 0o440}}
        own = [
            from_host(f"{data}/run/{service['name']}", read_only=False),
            (f"{data}/secrets", True, key if service["role"] == "head" else {"emptyDir": {}}),
            from_host(str(permits.FOLDER), kind="DirectoryOrCreate"),
        ]
        spec = self.sandbox(service["role"], command, needs, service["files"], own)
        spec["containers"][0]["readinessProbe"] = _probe(service)
        return {**spec, "hostPID": True}  # `status` reads the processes' state from the host

    def sandbox(self, name: str, command: list[str], needs: Needs, files: list[str], own: list[Volume]) -> Object:
        """The spec of a pod that can run this host's llama.cpp on the model `files`."""
        volumes = self._volumes(needs, files, own)
        container = {
            "name": name,
            "image": self.prepared["image"],
            "imagePullPolicy": "Never",
            "command": [part.replace("$", "$$") for part in command],
            "resources": _resources(needs),
            "securityContext": self._privileges(needs),
            "volumeMounts": [
                {"name": f"volume-{index}", "mountPath": path, "readOnly": read_only}
                for index, (path, read_only, __) in enumerate(volumes)
            ],
        }
        spec = {
            "nodeSelector": {"kubernetes.io/hostname": self.node_name},
            # There is nowhere else to go, so a node that the API has lost sight of keeps its pods.
            "tolerations": [
                device_plugin.GPU_TOLERATION,
                *({"key": f"node.kubernetes.io/{it}", "operator": "Exists"} for it in ("not-ready", "unreachable")),
            ],
            "hostNetwork": True,  # no overlay on the path of every token, and the host's firewall rules apply
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "terminationGracePeriodSeconds": 20,
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": self.prepared["uid"],
                "runAsGroup": self.prepared["gid"],
                "fsGroup": self.prepared["gid"],
                "supplementalGroups": self.prepared["gpu_groups"] if needs.backends else [],
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [container],
            "volumes": [{"name": f"volume-{index}", **source} for index, (*__, source) in enumerate(volumes)],
        }
        if needs.nvidia_cards or ("vulkan" in needs.backends and device_plugin.cards(self.host.facts)):
            # Two slices may be the same card, and a plan names cards by their number on the host. So the pod sees all.
            capabilities = "compute,utility" + ",graphics" * ("vulkan" in needs.backends)
            variables = {"NVIDIA_VISIBLE_DEVICES": "all", "NVIDIA_DRIVER_CAPABILITIES": capabilities}
            container["env"] = [{"name": name, "value": value} for name, value in variables.items()]
            spec["runtimeClassName"] = device_plugin.RUNTIME_CLASS
        return spec

    def deployment(self, service: Service, needs: Needs) -> Object:
        labels, spec = {SERVICE_LABEL: service["name"]}, self.pod_spec(service, needs)
        template = {"metadata": {"labels": labels, "annotations": {DIGEST: digest(spec)}}, "spec": spec}
        fields = {"replicas": 1, "strategy": {"type": "Recreate"}, "selector": {"matchLabels": labels}}
        return resource("apps/v1", "Deployment", service["name"], NAMESPACE, spec={**fields, "template": template})

    def _needs_dri(self, needs: Needs) -> bool:
        others = [gpu for gpu in self.host.facts["gpus"] if gpu["vendor"] != "nvidia" and gpu["driver"]]
        return "vulkan" in needs.backends and bool(others)

    def _privileges(self, needs: Needs) -> Object:
        if self._needs_dri(needs):  # without a device plugin, nothing less opens the device cgroup
            return {"readOnlyRootFilesystem": True, "privileged": True}
        return {"readOnlyRootFilesystem": True, "allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}

    def _volumes(self, needs: Needs, files: list[str], own: list[Volume]) -> list[Volume]:
        data, folders = self.host.remote.data_dir, {PurePosixPath(file).parent for file in files}
        return [
            from_host(data),
            *own,
            ("/tmp", False, {"emptyDir": {}}),
            *(from_host(str(folder)) for folder in sorted(folders) if not folder.is_relative_to(data)),
            *[from_host("/dev/dri", read_only=False)] * self._needs_dri(needs),
        ]


def from_host(path: str, read_only: bool = True, kind: str = "Directory") -> Volume:
    return path, read_only, {"hostPath": {"path": path, "type": kind}}


def _resources(needs: Needs) -> Object:
    # No CPU limit: a quota stalls all of llama.cpp's threads at once.
    requests = {"memory": f"{needs.memory // MIB}Mi", "cpu": "100m"}
    cards = {device_plugin.GPU: str(needs.nvidia_cards)} if needs.nvidia_cards else {}
    return {"requests": requests, "limits": {"memory": f"{needs.memory_limit // MIB}Mi", **cards}}


def _probe(service: Service) -> Object:
    """A worker's own port serves one head at a time, so its supervisor answers. That also restarts what is stuck."""
    path, port = ("/health", service["port"]) if service["role"] == "head" else ("/", service["control_port"])
    return {
        "httpGet": {"host": service["address"], "port": port, "path": path},
        "periodSeconds": 5,
        "timeoutSeconds": 5,
    }


def part(deployments: Sequence[Object] = (), key: str | None = None) -> Part:
    secret = resource("v1", "Secret", SECRET, NAMESPACE, data={"api_key": b64encode(f"{key}\n".encode()).decode()})
    return Part("services", _KINDS, [resource("v1", "Namespace", NAMESPACE), secret, *deployments] if key else [])
