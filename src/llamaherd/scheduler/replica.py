"""A planned group with all that starting it takes: the model's files and its ports."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from llamaherd.errors import HerdError
from llamaherd.models.model import Kind
from llamaherd.planning.plan import Group
from llamaherd.remote.store import StoredFile
from llamaherd.units import GIB

from .applied import ReplicaRecord
from .cluster import Cluster

HEAD_PORTS = range(18100, 18400)
WORKER_PORTS = range(19000, 19300)
# A worker also uses its port + 1000, which llama.cpp opens for a tensor split, and + 2000 for its supervisor.
EXCHANGE_OFFSET, CONTROL_OFFSET = 1000, 2000
_SPARE_DISK = 2 * GIB


@dataclass(frozen=True)
class Served:
    name: str
    context: int
    files: Sequence[StoredFile]
    draft_files: Sequence[StoredFile] = ()
    extra_args: Sequence[str] = ()
    prompt_cache_mib: int = 0
    in_store: bool = True  # false for calibration models, which are made on the head
    kind: Kind = "chat"  # the last file of a vision model is its projector


@dataclass(frozen=True)
class Replica:
    served: Served
    group: Group
    head_port: int
    worker_ports: dict[str, int]  # by node, in the order in which the head lists them
    caching: list[str]  # the workers with disk to spare for their weights

    def to_dict(self) -> ReplicaRecord:
        return ReplicaRecord(
            group=self.group.to_dict(), head_port=self.head_port, worker_ports=self.worker_ports, caching=self.caching
        )

    @classmethod
    def from_dict(cls, served: Served, record: ReplicaRecord) -> "Replica":
        return cls(
            served, Group.from_dict(record["group"]), record["head_port"], record["worker_ports"], record["caching"]
        )

    def url(self, cluster: Cluster) -> str:
        return f"http://{cluster.hosts[self.group.head].address}:{self.head_port}"


class Allocator:
    """Assigns ports. The gateway still points at the applied plan's, so a new replica must never take one of those."""

    def __init__(self, cluster: Cluster, applied: Iterable[ReplicaRecord]) -> None:
        self._cluster = cluster
        self._taken = {name: set(host.facts["ports"]) for name, host in cluster.hosts.items()}
        self._known: dict[tuple[str, Group], Replica] = {}
        for record in applied:
            for node, port in [(record["group"]["head"], record["head_port"]), *record["worker_ports"].items()]:
                self._taken.setdefault(node, set()).add(port)

    def replica(self, served: Served, group: Group) -> Replica:
        """The same group gets the same ports again, so a trial that wins just keeps running."""
        if (served.name, group) not in self._known:
            weights: Counter[str] = Counter()
            for share in filter(group.is_remote, group.shares):
                weights[share.node] += share.weights
            disk = {node: self._cluster.hosts[node].facts["disk"]["data_free"] - _SPARE_DISK for node in weights}
            self._known[served.name, group] = Replica(
                served,
                group,
                head_port=self._take(group.head, HEAD_PORTS, (0,)),
                worker_ports={
                    node: self._take(node, WORKER_PORTS, (0, EXCHANGE_OFFSET, CONTROL_OFFSET)) for node in weights
                },
                caching=[
                    it for it in weights if served.in_store and it != group.head and 0 < 2 * weights[it] < disk[it]
                ],
            )
        return self._known[served.name, group]

    def _take(self, node: str, ports: range, offsets: Sequence[int]) -> int:
        taken = self._taken[node]
        port = next((port for port in ports if not any(port + offset in taken for offset in offsets)), None)
        if port is None:
            raise HerdError(f"{node}: no port from {ports[0]} to {ports[-1]} is free. Stop what is using them.")
        taken.add(port)
        return port
