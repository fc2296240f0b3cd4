"""The groups that a new plan replaces. They go on serving for as long as they fit beside the new ones."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from llamaherd.planning.hardware import Pool
from llamaherd.planning.plan import Group, fit_in, held_by

from .applied import AppliedPlan, ReplicaRecord, Services
from .cluster import Cluster
from .replica import Replica


class ReplacedGroups:
    def __init__(self, cluster: Cluster, applied: AppliedPlan, kept: Collection[str], free: Mapping[Pool, int]) -> None:
        """`free` is the memory that the nodes would have if nothing were served."""
        self._cluster, self._services, self._free = cluster, applied.get("services", {}), free
        models = applied["models"] if applied.get("serving") else {}
        within_reach = {name for name, host in cluster.hosts.items() if host.in_play}
        self._groups = [
            (name, record)
            for name, entry in models.items()
            for record in entry["replicas"]
            if name not in kept and _ports(record).keys() <= within_reach
        ]

    def beside(self, replicas: Sequence[Replica]) -> Services:
        """The services that stay running, by host."""
        reused = {(replica.group.head, replica.head_port) for replica in replicas}
        staying = [it for it in self._groups if (it[1]["group"]["head"], it[1]["head_port"]) not in reused]
        held = held_by(Group.from_dict(record["group"]) for __, record in staying)
        left = {pool: free - held[pool] for pool, free in self._free.items()}
        # Kept groups hold their memory already, however little is free by now.
        left |= {pool: size for pool, size in held_by(it.group for it in replicas).items() if not held[pool]}
        if staying and not fit_in([replica.group for replica in replicas], left):
            self.stop("There is no room for the old plan beside the new")
            return {}
        services: Services = defaultdict(list)
        for host, ports in (pair for __, record in staying for pair in _ports(record).items()):
            services[host] += [it for it in self._services.get(host, []) if it["port"] in ports]
        return services

    def stop(self, reason: str) -> None:
        if names := ", ".join(dict.fromkeys(repr(name) for name, __ in self._groups)):
            self._cluster.progress("", f"{reason}, so {names} is out of service from now until the new plan runs.")
        self._groups = []


def _ports(record: ReplicaRecord) -> dict[str, set[int]]:
    ports = {host: {port} for host, port in record["worker_ports"].items()}
    ports.setdefault(record["group"]["head"], set()).add(record["head_port"])
    return ports
