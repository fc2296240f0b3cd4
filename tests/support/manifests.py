"""Kubernetes objects for machines that the lab does not have."""

from types import SimpleNamespace

import yaml

from llamaherd.batch.description import describe_job
from llamaherd.batch.launch import hosts_of
from llamaherd.kubernetes import eks_instances
from llamaherd.kubernetes.eks import Export
from llamaherd.kubernetes.pods import Needs, Site
from llamaherd.kubernetes.volcano_job import Volcano
from llamaherd.models.origin import SourceFile
from llamaherd.planning import hardware_file
from llamaherd.planning.options import Options
from llamaherd.planning.plan import Request
from llamaherd.planning.planner import candidates
from llamaherd.remote.host import Remote
from llamaherd.remote.store import StoredFile
from llamaherd.scheduler.cluster import Host
from llamaherd.scheduler.replica import Allocator, Served
from llamaherd.scheduler.services import services_of
from llamaherd.settings import defaults

from .shapes import DENSE_8B
from .templates import render

CHARTS = ("headlamp", "kubernetes-dashboard", "volcano")
_CLUSTER = {"k3s": {"names": {"boss": "boss"}, "servers": ["boss"]}, "hosts": {"boss": {"arch": "x86_64"}}}
_NODES = hardware_file.parse(
    b"""
nodes:
  - name: nvidia
    memory_gib: 32
    memory_gb_per_s: 40
    gpus: [&card {backend: cuda, memory_gib: 8, memory_gb_per_s: 300}, *card]
  - {name: amd, memory_gib: 32, memory_gb_per_s: 40, gpus: [{<<: *card, backend: vulkan}]}
  - {name: plain, memory_gib: 32, memory_gb_per_s: 40}
""",
    "hardware.yml",
)
_PREPARED = {"image": "localhost/node:1", "python": "/usr/bin/python3.11", "uid": 999, "gid": 998, "gpu_groups": [44]}


def _host(number, node):
    gpus = [
        {"vendor": node.name, "driver": "bound", "uuid": "GPU-1" * (node.name == "nvidia")} for __ in node.devices[1:]
    ]
    facts = {"address": f"10.0.0.{number}", "ports": [], "disk": {"data_free": 2**40}, "gpus": gpus, "jetson": None}
    facts["interface"] = "eth0"
    devices = [{"name": device.name, "description": node.name} for device in node.devices]
    engine = {"dir": "/data/engine", "revision": "abc", "env": {}, "devices": devices}
    return Host(Remote(node.name, data_dir="/data"), facts, engine)


def _gpu_plan():
    """One model over two NVIDIA cards, an AMD card and a CPU: the cluster, the replica and each host's service."""
    hosts = {node.name: _host(number, node) for number, node in enumerate(_NODES, 1)}
    cluster = SimpleNamespace(hosts=hosts, node_names=list(hosts), controller=hosts["plain"], runtime="kubernetes")
    devices = ("nvidia/CUDA0", "nvidia/CUDA1", "amd/Vulkan0", "plain/CPU")
    (group,) = candidates(Request("chat", DENSE_8B, 4096, options=Options("nvidia", "layer", devices)), _NODES)[0]
    replica = Allocator(cluster, []).replica(Served("chat", 4096, [StoredFile("m.gguf", 1, "")]), group)
    return cluster, replica, dict(services_of(cluster, replica, ["/mnt/store/models/1/m.gguf"], []))


def gpu_deployments():
    cluster, replica, services = _gpu_plan()
    return {
        name: Site(host, name, _PREPARED).deployment(services[name], Needs.of(services[name], replica.group, host))
        for name, host in cluster.hosts.items()
    }


def gpu_launch(kubectl=None, pauses=False):
    """The same plan as a batch job: its launcher, its description and its hosts."""
    cluster, replica, services = _gpu_plan()
    task, listed = SimpleNamespace(batch="0123456789ab", prompts=9), {name: [it] for name, it in services.items()}
    job = describe_job(cluster, task, [replica], listed, pauses, "")
    return Volcano(kubectl, {name: name for name in cluster.hosts}, [replica]), job, hosts_of(cluster, job)


def gpu_job(pauses=False):
    launcher, job, hosts = gpu_launch(pauses=pauses)
    return launcher.manifest(job, [Site(host, host.name, _PREPARED) for host in hosts])


def eks_export(model):
    request = Request("Chat $(HOME)", model, 4096)
    file = SourceFile("model.gguf", "https://models.invalid/model.gguf", sum(model.layer_bytes), "0" * 64)
    return Export(request, [file], *eks_instances.smallest_fit(request))


def add_on(chart, **settings):
    """The objects that its role applies."""
    role, template = ("volcano", "chart.yml.j2") if chart == "volcano" else ("dashboard", "dashboard.yml.j2")
    settings = defaults() | {"dashboard_kind": chart} | settings
    return list(yaml.safe_load_all(render(role, template, __cluster_facts=_CLUSTER, __cluster_settings=settings)))
