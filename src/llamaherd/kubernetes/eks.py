"""Manifests for one model on EKS, in three parts that share only standard labels, so each can be applied alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

from llamaherd.models import hub
from llamaherd.models.origin import SourceFile
from llamaherd.node.probe.facts import HostFacts
from llamaherd.planning.hardware import CPU
from llamaherd.planning.plan import Group, Request, held_by
from llamaherd.remote.host import Remote
from llamaherd.scheduler.cluster import Host
from llamaherd.scheduler.commands import head_command
from llamaherd.scheduler.replica import Replica, Served
from llamaherd.units import GIB, MIB

from . import device_plugin
from .eks_instances import INSTANCES, Instance
from .kubectl import NAMESPACE, Object, resource
from .membership import node_name

KEY_SECRET, TOKEN_SECRET, QUERY_SECRET = "llamaherd-api-key", "llamaherd-hf-token", "llamaherd-url-query"
_PORT = 8080
_USER = 65532
_SYSTEM_DISK_GIB = 60  # the AMI, CUDA images and logs
_INSTANCE_TYPE = "node.kubernetes.io/instance-type"
# Takes a name, a URL and a checksum or "-" for each file. The token reaches curl through its input.
_FETCH = """cd /models
while [ $# -gt 0 ]; do
  [ -e "$1" ] || {
    { [ -z "$HF_TOKEN" ] || echo "Authorization: Bearer $HF_TOKEN"; } |
      curl --header @- --fail --location --retry 5 --continue-at - --no-progress-meter --output "$1.part" \\
        "$2${URL_QUERY:+?$URL_QUERY}"
    [ "$3" = - ] || echo "$3  $1.part" | sha256sum --check || { rm "$1.part"; exit 1; }
    mv "$1.part" "$1"
  }
  shift 3
done
"""


@dataclass(frozen=True)
class Export:
    request: Request
    files: Sequence[SourceFile]
    instance: Instance
    group: Group

    @cached_property
    def name(self) -> str:
        return node_name(f"llamaherd-{self.request.name}")

    @cached_property
    def _instance_types(self) -> Object:
        return {
            "key": _INSTANCE_TYPE,
            "operator": "In",
            "values": [it.name for it in INSTANCES if it.covers(self.instance)],
        }

    @cached_property
    def _model_gib(self) -> int:
        return math.ceil(sum(file.size for file in self.files) / GIB) + 1

    @property
    def has_query(self) -> bool:
        """A URL's query may be a token, so it comes from a Secret and never stands in a manifest."""
        return "?" in self.files[0].location

    def pool(self, cluster: str) -> list[Object]:
        discovered = [{"tags": {"karpenter.sh/discovery": cluster}}]
        disk = {
            "volumeSize": f"{_SYSTEM_DISK_GIB + self._model_gib * 5 // 4}Gi",
            "volumeType": "gp3",
            "encrypted": True,
        }
        node_class = {
            "role": f"KarpenterNodeRole-{cluster}",
            "amiSelectorTerms": [{"alias": "al2023@latest"}],  # only an alias picks the image with NVIDIA's driver
            "subnetSelectorTerms": discovered,
            "securityGroupSelectorTerms": discovered,
            "blockDeviceMappings": [{"deviceName": "/dev/xvda", "ebs": disk}],
        }
        nodes = {
            "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": self.name},
            "requirements": [
                self._instance_types,
                {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]},
            ],
            "taints": [{"key": device_plugin.GPU, "effect": "NoSchedule"}],
        }
        pool = {
            "template": {"metadata": {"labels": {device_plugin.PRESENT_LABEL: "true"}}, "spec": nodes},
            # Two instances, so that one can replace the other. In processors, since slices inflate a count of GPUs.
            "limits": {"cpu": 2 * max(it.vcpus for it in INSTANCES if it.covers(self.instance))},
            "disruption": {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "5m"},
        }
        return [
            resource("karpenter.k8s.aws/v1", "EC2NodeClass", self.name, spec=node_class),
            resource("karpenter.sh/v1", "NodePool", self.name, spec=pool),
        ]

    def plugin(self, slices: int, image: str) -> list[Object]:
        """Under one name whatever the slices, so that applying another number replaces the first."""
        selector = {device_plugin.PRESENT_LABEL: "true"}
        return device_plugin.plugin_objects("eks", device_plugin.Sharing(slices), image, nodeSelector=selector)

    def model(self, image: str) -> list[Object]:
        labels = {"app.kubernetes.io/name": self.name}
        shared = {
            "image": image,
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        }
        terms = {"nodeSelectorTerms": [{"matchExpressions": [self._instance_types]}]}
        pod = {
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}},
            "tolerations": [device_plugin.GPU_TOLERATION],
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "securityContext": {"runAsNonRoot": True, "runAsUser": _USER, "fsGroup": _USER},
            "initContainers": [{**shared, **self._fetcher()}],
            "containers": [{**shared, **self._server()}],
            "volumes": [
                {"name": "models", "emptyDir": {}},
                {"name": "key", "secret": {"secretName": KEY_SECRET, "defaultMode": 0o440}},
            ],
        }
        deployment = {
            "strategy": {"type": "Recreate"},  # slices share one card's memory, which holds the model once
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        }
        service = {"selector": labels, "ports": [{"name": "api", "port": _PORT}]}
        return [
            resource("v1", "Namespace", NAMESPACE),
            resource("apps/v1", "Deployment", self.name, NAMESPACE, spec=deployment),
            resource("v1", "Service", self.name, NAMESPACE, spec=service),
        ]

    def _fetcher(self) -> Object:
        token = {
            "name": "HF_TOKEN",
            "valueFrom": {"secretKeyRef": {"name": TOKEN_SECRET, "key": "token", "optional": True}},
        }
        query = {"name": "URL_QUERY", "valueFrom": {"secretKeyRef": {"name": QUERY_SECRET, "key": "query"}}}
        arguments = [word for it in self.files for word in (it.name, it.location.partition("?")[0], it.sha256 or "-")]
        return {
            "name": "fetch",
            "command": ["sh", "-ec", _FETCH, "sh", *_verbatim(arguments)],
            "env": [token] * self.files[0].location.startswith(f"{hub.endpoint()}/") + [query] * self.has_query,
            "volumeMounts": [{"name": "models", "mountPath": "/models"}],
        }

    def _server(self) -> Object:
        facts = cast(HostFacts, {"address": "0.0.0.0"})  # all that a command line needs of a host
        host = Host(Remote(self.group.head, data_dir="/llamaherd"), facts, {"dir": "/app"})
        served = Served(self.request.name, self.request.context, (), kind=self.request.model.kind)
        replica = Replica(served, self.group, _PORT, {}, [])
        memory, health = held_by([self.group])[self.group.head, CPU], {"httpGet": {"path": "/health", "port": _PORT}}
        return {
            "name": "server",
            "command": _verbatim(head_command(replica, {host.name: host}, f"/models/{self.files[0].name}", None)),
            "ports": [{"containerPort": _PORT}],
            "resources": {
                "requests": {"memory": f"{memory // MIB}Mi", "ephemeral-storage": f"{self._model_gib}Gi"},
                "limits": {"memory": f"{(2 * memory + 2 * GIB) // MIB}Mi", device_plugin.GPU: self.instance.cards},
            },
            "startupProbe": {**health, "periodSeconds": 10, "failureThreshold": 30 + self._model_gib},
            "readinessProbe": {**health, "timeoutSeconds": 5},
            "volumeMounts": [
                {"name": "models", "mountPath": "/models", "readOnly": True},
                {"name": "key", "mountPath": "/llamaherd/secrets", "readOnly": True},
            ],
        }


def _verbatim(words: Sequence[str]) -> list[str]:
    """Kubernetes expands $(NAME) in a command."""
    return [word.replace("$", "$$") for word in words]
