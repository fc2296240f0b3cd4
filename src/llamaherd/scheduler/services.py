"""Describe a replica's processes to llamaherd-node: what to run, whom to admit, and what to prove."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, cast

from llamaherd.digest import digest
from llamaherd.node.service import Service, Worker
from llamaherd.planning.hardware import CPU
from llamaherd.planning.plan import Share

from .cluster import Cluster, Host
from .commands import device_names, environment, head_command, remote_shares, worker_command
from .replica import CONTROL_OFFSET, EXCHANGE_OFFSET, Replica

_START_SECONDS = 120
_SLOWEST_LOAD_BYTES_PER_S = 4e6  # a tired SD card, or Wi-Fi
_LOADED_FRACTION = 0.8


def services_of(
    cluster: Cluster, replica: Replica, model_paths: Sequence[str], draft_paths: Sequence[str]
) -> Iterator[tuple[str, Service]]:
    """Each service with the name of its host."""
    group, head = replica.group, cluster.hosts[replica.group.head]
    members = {cluster.hosts[node].address for node in group.nodes}
    targets = [
        f"{cluster.hosts[node].address}:{port}"
        for node, first in replica.worker_ports.items()
        for port in _worker_ports(first)
    ]
    group_ports = {"group_ports": targets} if targets else {}
    for node, port in replica.worker_ports.items():
        host = cluster.hosts[node]
        yield (
            node,
            _service(
                replica,
                host,
                role="worker",
                argv=worker_command(replica, host),
                port=port,
                control_port=port + CONTROL_OFFSET,
                guarded_ports=_worker_ports(port),
                **group_ports,
                admitted=sorted(members),
                peers=sorted(members),
                uses_gpu=any(share.device != CPU for share in remote_shares(group, node)),
            ),
        )
    yield (
        head.name,
        _service(
            replica,
            head,
            role="head",
            argv=head_command(replica, cluster.hosts, model_paths[0], next(iter(draft_paths), None)),
            files=[*model_paths, *draft_paths],
            port=replica.head_port,
            guarded_ports=[replica.head_port],
            **group_ports,
            admitted=sorted({cluster.controller.address, head.address}),
            peers=sorted({cluster.controller.address, *members}),
            uses_gpu=any(share.device != CPU and not group.is_remote(share) for share in group.shares),
            workers=[_worker(cluster, replica, node) for node in replica.worker_ports],
            proofs={share.id: _proof(cluster, replica, share, name) for share, name in device_names(replica).items()},
        ),
    )


def _worker_ports(port: int) -> list[int]:
    return [port, port + EXCHANGE_OFFSET, port + CONTROL_OFFSET]


def _service(replica: Replica, host: Host, **fields: Any) -> Service:
    size = sum(file.size for file in replica.served.files)
    service: dict[str, Any] = {
        "model": replica.served.name,
        "revision": host.engine["revision"],
        "env": environment(replica, host),
        "address": host.address,
        "start_seconds": round(_START_SECONDS + size / _SLOWEST_LOAD_BYTES_PER_S),
        "files": [],
        "control_port": 0,
        "workers": [],
        "proofs": {},
        **fields,
    }
    label = "-".join(re.findall("[a-z0-9]+", replica.served.name.lower()))[:32].strip("-") or "model"
    return cast(Service, {"name": f"{label}-{service['role']}-{digest(service)}", **service, "in_pod": False})


def _worker(cluster: Cluster, replica: Replica, node: str) -> Worker:
    in_memory = sum(share.weights for share in remote_shares(replica.group, node) if share.device == CPU)
    url = f"http://{cluster.hosts[node].address}:{replica.worker_ports[node] + CONTROL_OFFSET}"
    return Worker(node=node, url=url, min_resident=int(_LOADED_FRACTION * in_memory))


def _proof(cluster: Cluster, replica: Replica, share: Share, name: str) -> str:
    if replica.group.split == "tensor":
        return rf"- device \d+: {name}\b"
    if replica.group.split == "stock":  # llama.cpp may well give a small device nothing
        return rf"using device {name}\b"
    if replica.group.is_remote(share):
        # A buffer carries the device's number within its own worker.
        index = remote_shares(replica.group, share.node).index(share)
        name = re.escape(f"RPC{index}[{cluster.hosts[share.node].address}:{replica.worker_ports[share.node]}]")
    return rf"\s{name} model buffer size"
