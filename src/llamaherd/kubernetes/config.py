"""What goes into each member's config.yaml."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from llamaherd.node.probe.facts import HostFacts
from llamaherd.node.probe.k3s import MARK, POLICY_MODULE, UNITS
from llamaherd.scheduler.replica import CONTROL_OFFSET, EXCHANGE_OFFSET, HEAD_PORTS, WORKER_PORTS
from llamaherd.versions import version

API_PORT = 6443
CONFIG = "/etc/rancher/k3s/config.yaml"
FENCED_PORTS = [
    (HEAD_PORTS[0], HEAD_PORTS[-1]),
    *((WORKER_PORTS[0] + it, WORKER_PORTS[-1] + it) for it in (0, EXCHANGE_OFFSET, CONTROL_OFFSET)),
]
_SECRET = re.compile(r"(?i)token|secret|passw|auth|-key|datastore-endpoint|://\S*@")
_REFUSES_CGROUP_V1 = (1, 35)


@dataclass(frozen=True)
class Tokens:
    server: str
    agent: str


@dataclass(frozen=True)
class Layout:
    hosts: Mapping[str, HostFacts]  # the members
    names: Mapping[str, str]
    servers: Sequence[str]  # the first one started the cluster
    version: str
    server_config: Mapping[str, Any]  # the user's own keys

    def role(self, host: str) -> str:
        return "server" if host in self.servers else "agent"

    def unit(self, host: str) -> str:
        return UNITS[self.role(host)]

    @property
    def url(self) -> str:
        return f"https://{self.hosts[self.servers[0]]['address']}:{API_PORT}"

    def needs_cgroup_opt_out(self, host: str) -> bool:
        return self.hosts[host]["k3s"]["cgroup_version"] == 1 and version(self.version) >= _REFUSES_CGROUP_V1

    def text(self, host: str, tokens: Tokens, own_keys: Mapping[str, Any]) -> str:
        return f"{MARK}\n{yaml.safe_dump(self.config(host, tokens, own_keys))}"

    def config(self, host: str, tokens: Tokens, own_keys: Mapping[str, Any]) -> dict[str, Any]:
        facts, is_server = self.hosts[host], host in self.servers
        config: dict[str, Any] = {
            "node-name": self.names[host],
            "node-ip": facts["address"],
            "flannel-iface": facts["interface"],
        }
        config["token"] = tokens.server if is_server else tokens.agent
        if host != self.servers[0]:
            config["server"] = self.url
        elif len(self.servers) > 1:
            config["cluster-init"] = True
        if is_server:
            config["agent-token"] = tokens.agent.rpartition(":")[2]  # the password, without the CA's hash
            config["disable"] = ["traefik", "servicelb"]  # they would take ports 80 and 443 of every host
            if any(POLICY_MODULE in other["k3s"]["missing_modules"] for other in self.hosts.values()):
                config["disable-network-policy"] = True  # its controller crashes without ipset
            config |= self.server_config
        if (facts["os"]["id"], facts["os"]["version"]) == ("ubuntu", "20.04"):
            config["prefer-bundled-bin"] = True  # its iptables piles up duplicate rules
        config |= own_keys
        if self.needs_cgroup_opt_out(host):
            config["kubelet-arg"] = [*config.get("kubelet-arg", []), "fail-cgroupv1=false"]
        return config


def masked(text: str) -> str:
    """A configuration as --diff may show it."""
    config = yaml.safe_load(text) or {}
    return yaml.safe_dump(
        {key: "(hidden)" if _SECRET.search(f"{key}: {it}") else it for key, it in config.items()}
    ) * bool(config)
