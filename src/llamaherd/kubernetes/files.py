"""What k3s is started from on one host: its configuration, its unit, and the fence around its pods."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Network
from typing import Any

import yaml

from llamaherd.errors import Refusal
from llamaherd.node.probe.k3s import BINARY, MARK, MEMORY_FLAG, POLICY_MODULE, UNITS
from llamaherd.scheduler.replica import CONTROL_OFFSET, EXCHANGE_OFFSET, HEAD_PORTS, WORKER_PORTS
from llamaherd.versions import version

API_PORT = 6443
CONFIG = "/etc/rancher/k3s/config.yaml"
FENCE = "/etc/rancher/k3s/llamaherd-fence"
_POD_NETWORK = "10.42.0.0/16"
_BOOT_FLAGS = ("cgroup_memory=1", MEMORY_FLAG, "cgroup_enable=cpuset")
_OUR_KEYS = ("server", "token", "token-file", "agent-token", "agent-token-file", "node-name", "node-ip", "data-dir")
_REFUSES_CGROUP_V1 = (1, 35)


@dataclass(frozen=True)
class Tokens:
    server: str
    agent: str


@dataclass(frozen=True)
class Layout:
    hosts: Mapping[str, Mapping[str, Any]]  # the members' facts
    names: Mapping[str, str]
    servers: Sequence[str]  # the first one started the cluster
    version: str
    server_config: Mapping[str, Any]  # the user's own keys
    node_configs: Mapping[str, Mapping[str, Any]]

    def role(self, host: str) -> str:
        return "server" if host in self.servers else "agent"

    def unit(self, host: str) -> str:
        return UNITS[self.role(host)]

    @property
    def url(self) -> str:
        return f"https://{self.hosts[self.servers[0]]['address']}:{API_PORT}"

    def needs_cgroup_opt_out(self, host: str) -> bool:
        return self.hosts[host]["k3s"]["cgroup_version"] == 1 and version(self.version) >= _REFUSES_CGROUP_V1

    def files(self, host: str, tokens: Tokens) -> dict[str, str]:
        pod_network = self.server_config.get("cluster-cidr", _POD_NETWORK)
        return {
            CONFIG: f"{MARK}\n{yaml.safe_dump(self.config(host, tokens))}",
            FENCE: fence(pod_network, self.hosts[host]["kernel"]["nftables"]),
            f"/etc/systemd/system/{self.unit(host)}": _unit_text(self.role(host)),
        }

    def config(self, host: str, tokens: Tokens) -> dict[str, Any]:
        facts, is_server = self.hosts[host], host in self.servers
        config = {"node-name": self.names[host], "node-ip": facts["address"], "flannel-iface": facts["interface"]}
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
        config |= self.node_configs[host]
        if self.needs_cgroup_opt_out(host):
            config["kubelet-arg"] = [*config.get("kubelet-arg", []), "fail-cgroupv1=false"]
        return config


def check_config(name: str, config: Mapping[str, Any]) -> None:
    for key in config:
        if key in _OUR_KEYS:
            raise Refusal(f"{name} has {key}, which llamaherd sets itself. Remove it.")
    if not isinstance(config.get("kubelet-arg", []), list):
        raise Refusal(f"{name} has the kubelet-arg {config['kubelet-arg']!r}. Make it a list.")
    try:
        IPv4Network(str(config.get("cluster-cidr", _POD_NETWORK)))
    except ValueError:
        raise Refusal(f"{name} has the cluster-cidr {config['cluster-cidr']!r}. Give one IPv4 network.") from None


def fence(pod_network: str, has_nftables: bool) -> str:
    """A pod's packets leave with its node's address, which the workers of that node's groups would admit."""
    offsets = (0, EXCHANGE_OFFSET, CONTROL_OFFSET)
    ports = [(HEAD_PORTS[0], HEAD_PORTS[-1]), *((WORKER_PORTS[0] + it, WORKER_PORTS[-1] + it) for it in offsets)]
    if has_nftables:
        ranges = ", ".join(f"{first}-{last}" for first, last in ports)
        return f"""{MARK}
nft -f - <<END
table inet llamaherd_pods
delete table inet llamaherd_pods
table inet llamaherd_pods {{
  chain forward {{
    type filter hook forward priority -10; policy accept;
    iifname "cni0" ip daddr != {pod_network} tcp dport {{ {ranges} }} drop
  }}
}}
END
"""
    # In the filter table, k3s puts rules that accept pods' packets ahead of any of ours.
    return f"""{MARK}
for chain in INPUT FORWARD; do
  for ports in {" ".join(f"{first}:{last}" for first, last in ports)}; do
    set -- $chain -t mangle -i cni0 ! -d {pod_network} -p tcp --dport $ports -j DROP
    iptables -w -C "$@" 2> /dev/null || iptables -w -I "$@"
  done
done
"""


def _unit_text(role: str) -> str:
    # KillMode leaves the pods running while k3s restarts.
    return f"""{MARK}
[Unit]
Description=k3s {role}
Wants=network-online.target
After=network-online.target nftables.service
ReloadPropagatedFrom=nftables.service

[Service]
Type=notify
EnvironmentFile=-/etc/default/%N
ExecStartPre=-/sbin/modprobe -a br_netfilter overlay
ExecStartPre=/bin/sh -e {FENCE}
ExecStart={BINARY} {role}
ExecReload=/bin/sh -e {FENCE}
KillMode=process
Delegate=yes
LimitNOFILE=1048576
LimitNPROC=infinity
TasksMax=infinity
TimeoutStartSec=0
Restart=always
RestartSec=5

[Install]
WantedBy=multi-user.target
"""


def with_boot_flags(command_line: str) -> str:
    """The firmware reads only the first line."""
    words = [word for word in command_line.split() if word not in _BOOT_FLAGS]
    return " ".join([*words, *_BOOT_FLAGS]) + "\n"
