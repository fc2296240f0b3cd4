"""The live cluster as the planner's nodes: calibrated speeds where there are any, estimates elsewhere."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal

from llamaherd.llama_cpp.backends import Backends
from llamaherd.node.records import EngineDevice
from llamaherd.planning import estimates
from llamaherd.planning.hardware import CPU, Device, Link, Node, Speed
from llamaherd.planning.hardware_file import DEVICE_PREFIXES

from .cluster import Cluster, Host

MemoryKind = Literal["available", "total"]

_UNKNOWN_GPU_GB_PER_S = 200
_UNKNOWN_LINK_MBIT = 200  # the kernel gives no speed for Wi-Fi


def survey(cluster: Cluster, calibration: Mapping[str, Any], kind: str, memory: MemoryKind = "available") -> list[Node]:
    """Speeds are for weights of the tensor type `kind`."""
    return [_calibrated(_estimated(host, memory), current(calibration, host), kind) for host in cluster.nodes]


def current(calibration: Mapping[str, Any], host: Host) -> dict[str, Any]:
    """What is known of a host, unless its hardware or build has changed since."""
    record = calibration.get(host.name, {})
    return dict(record) if record.get("fingerprint") == host.fingerprint else {"fingerprint": host.fingerprint}


def knows_gpu_memory(host: Host) -> bool:
    """Some cards tell their memory only to a back end, which may not be built yet."""
    return bool(host.engine) or all(gpu["memory"] > 0 or gpu["shared_memory"] for gpu in _expected_gpus(host))


def _estimated(host: Host, memory: MemoryKind) -> Node:
    cpu = host.facts["cpu"]
    devices = [estimates.cpu_device(host.name, cpu["cores"], cpu["gb_per_s"])]
    for gpu in host.engine["devices"] if host.engine else _expected_gpus(host):
        if gpu["name"] != CPU:
            shared = gpu["shared_memory"]
            gb_per_s = gpu["gb_per_s"] or (cpu["gb_per_s"] if shared else _UNKNOWN_GPU_GB_PER_S)
            own_memory = None if shared else gpu["memory"]
            devices.append(estimates.gpu_device(host.name, gpu["name"], gpu["backend"], gb_per_s, own_memory))
    return Node(
        name=host.name,
        memory=estimates.usable_memory(host.facts["memory"][memory] - host.reserve, devices),
        cores=cpu["threads"],
        threads=cpu["threads"],
        devices=tuple(devices),
        link=estimates.link(host.facts["link_mbit"] or _UNKNOWN_LINK_MBIT),
        can_head=host.engine.get("head", True),
        arch=host.facts["arch"],
    )


def _expected_gpus(host: Host) -> Iterator[EngineDevice]:
    """Before llama.cpp is built: the devices that the choice of back ends should lead to."""
    chosen = [gpu for gpu in Backends.from_dict(host.facts["backends"]).devices if gpu.backends]
    for index, gpu in enumerate(chosen):
        backend = gpu.backends[0]
        number = sum(earlier.backends[0] == backend for earlier in chosen[:index])
        name, memory = f"{DEVICE_PREFIXES[backend]}{number}", gpu.memory - gpu.reserve
        yield EngineDevice(
            name=name, backend=backend, memory=memory, shared_memory=gpu.shared_memory, gb_per_s=gpu.gb_per_s
        )


def _calibrated(node: Node, record: Mapping[str, Any], kind: str) -> Node:
    # Another tensor type's measurements are still nearer the truth than an estimate.
    by_kind = record.get("speeds", {})
    speeds: dict[str, Any] = by_kind.get(kind) or next(iter(by_kind.values()), {})

    def measured(device: Device) -> Device:
        figures: dict[str, Any] = {key: Speed(**value) for key, value in speeds.get(device.name, {}).items()}
        return replace(device, **figures)

    link = Link(**record["link"]) if "link" in record else node.link
    return replace(
        node, devices=tuple(map(measured, node.devices)), link=link, threads=record.get("threads", node.threads)
    )
