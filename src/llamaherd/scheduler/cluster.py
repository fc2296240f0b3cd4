"""What the serving code knows of each host, and how it reaches them."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from llamaherd.digest import digest
from llamaherd.node.probe.facts import HostFacts
from llamaherd.node.records import EngineRecord
from llamaherd.remote.host import Remote
from llamaherd.remote.store import Records, Store


@dataclass(frozen=True)
class Host:
    remote: Remote
    facts: HostFacts
    engine: EngineRecord  # empty until llama.cpp is installed
    mount_dir: str | None = None
    reserve: int = 0
    in_play: bool = True  # false outside --limit

    @property
    def name(self) -> str:
        return self.remote.name

    @property
    def address(self) -> str:
        return self.facts["address"]

    @property
    def fingerprint(self) -> str:
        """Changes when earlier measurements of this host stop being true. Free memory and the address do not count."""
        cpu = {key: self.facts["cpu"].get(key) for key in ("model", "threads", "cores")}
        return digest([cpu, self.engine.get("id"), self.engine.get("devices"), self.facts.get("link_mbit")])

    @property
    def machine(self) -> str:
        """The same for containers on one kernel, which compete for its cores and its memory's bandwidth."""
        return self.facts["machine"]["boot_id"]


@dataclass(frozen=True)
class Cluster:
    hosts: Mapping[str, Host]  # the controller, and the nodes that are known
    node_names: list[str]
    controller: Host
    store: Store
    state: Records
    runtime: str
    progress: Callable[[str, str], None]
    absent: Mapping[str, str]  # why each node that is no part of `node_names` is left out
    in_pods: Collection[str] = ()  # the services that have a pod to run in

    @property
    def nodes(self) -> list[Host]:
        return [self.hosts[name] for name in self.node_names]

    @property
    def is_limited(self) -> bool:
        return not all(host.in_play for host in self.nodes)

    @property
    def has_gateway(self) -> bool:
        return self.runtime != "process"
