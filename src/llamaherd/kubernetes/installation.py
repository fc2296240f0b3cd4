"""k3s on one host: what is there, its tokens, and waiting for it."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from llamaherd.errors import HerdError
from llamaherd.node.probe.k3s import BINARY, UNITS
from llamaherd.remote.host import Remote

from .config import API_PORT, CONFIG, Layout, Tokens
from .kubectl import Kubectl, is_true

_DATA = "/var/lib/rancher/k3s"
_LOOK = f"""
show() {{ "$@" 2> /dev/null || :; printf '\\0'; }}
show {BINARY} --version; show cat {CONFIG}; show ls {_DATA}/agent/images; show ls /etc/systemd/system
ip -o -4 address show dynamic
"""
_CONNECT = "import socket, sys; socket.create_connection((sys.argv[1], int(sys.argv[2])), 10)"
_TROUBLE = 'systemctl -q is-active "$1" || echo k3s is not up'


@dataclass(frozen=True)
class Installed:
    version: str
    config_text: str
    has_images: bool
    roles: list[str]  # for which it has a unit
    leased: list[str]  # addresses

    @property
    def config(self) -> dict[str, Any]:
        return yaml.safe_load(self.config_text) or {}


def look(host: Remote) -> Installed:
    banner, config, images, units, leases = host.shell(_LOOK).split("\0")
    return Installed(
        version="".join(banner.split()[2:3]),
        config_text=config,
        has_images=any(it.startswith("llamaherd-k3s-") and not it.endswith(".part") for it in images.split()),
        roles=[role for role, unit in UNITS.items() if unit in units.split()],
        leased=[word.partition("/")[0] for word in leases.split()],
    )


def own_tokens(first_server: Installed) -> Tokens:
    return Tokens(*(first_server.config.get(key) or secrets.token_hex(24) for key in ("token", "agent-token")))


def join_tokens(first_server: Remote, may_be_missing: bool) -> Tokens:
    """In this form they carry the hash of the server's CA, so a joining host can tell an impostor."""
    script = 'cat "$1/token" "$1/agent-token"' + " || echo to come" * may_be_missing
    return Tokens(*first_server.shell(script, f"{_DATA}/server").split()[:2])


def advice(layout: Layout, name: str, installed: Installed) -> list[str]:
    address, registered, found = layout.hosts[name]["address"], installed.config.get("node-ip"), []
    if registered not in (None, address):
        found.append(f"its address is now {address}, but k3s knew it as {registered}. k3s is moved to the new one.")
    if registered != address and address in installed.leased:
        found.append(f"its address {address} is leased. Reserve it in your DHCP server: k3s breaks if it changes.")
    if layout.needs_cgroup_opt_out(name):
        found.append("it has cgroup v1, which Kubernetes is dropping. k3s runs with fail-cgroupv1=false.")
    return [f"{name}: {sentence}" for sentence in found]


def await_service(layout: Layout, host: Remote, kubectl: Kubectl) -> None:
    server, address = layout.servers[0], layout.hosts[layout.servers[0]]["address"]
    try:
        if host.name != server:
            host.run([layout.hosts[host.name]["python"], "-c", _CONNECT, address, str(API_PORT)])
    except HerdError as error:
        raise HerdError(
            f"{host.name}: it cannot reach the k3s server {server} at {address}, port {API_PORT} "
            f"({str(error).splitlines()[-1]}). Open that port in the server's firewall."
        ) from None
    if found := kubectl.wait(lambda: host.shell(_TROUBLE, layout.unit(host.name))):
        raise HerdError(_failure(layout, host, kubectl, found.strip()))


def await_nodes(layout: Layout, hosts: Sequence[Remote], kubectl: Kubectl) -> None:
    absent = list(hosts)

    def trouble() -> str:
        nodes = kubectl.nodes()
        late = (it for it in hosts if not is_true(nodes.get(layout.names[it.name], {}), "Ready"))
        absent[:] = [it for it in late if not it.shell(_TROUBLE, layout.unit(it.name))]  # the others have failed before
        return "its node is not Ready" if absent else ""

    if found := kubectl.wait(trouble):
        raise HerdError("\n".join(_failure(layout, host, kubectl, found) for host in absent))


def _failure(layout: Layout, host: Remote, kubectl: Kubectl, what: str) -> str:
    log = host.run(["journalctl", "-q", "-o", "cat", "-n", "15", "-u", layout.unit(host.name)])
    return failure_text(layout, host.name, f"after {kubectl.wait_seconds:.0f} s, {what}", log.decode())


def failure_text(layout: Layout, name: str, what: str, log: str) -> str:
    lines = [f"{name}: {what}. The end of `journalctl -u {layout.unit(name)}`:", log.rstrip()]
    if "Node password rejected" in log:
        node = layout.names[name]
        lines.append(
            f"The server remembers an earlier {node}. Run this on {layout.servers[0]}, then `llamaherd up`:\n"
            f"  sudo k3s kubectl -n kube-system delete --ignore-not-found node/{node} secret/{node}.node-password.k3s"
        )
    return "\n".join(lines)


def kubeconfig(server: Remote, url: str) -> str:
    """The administrator's, under a name that cannot clash with the user's other contexts."""
    config = yaml.safe_load(server.run(["cat", "/etc/rancher/k3s/k3s.yaml"]))
    config["clusters"][0]["cluster"]["server"] = url
    config["contexts"][0]["context"] = {"cluster": "llamaherd", "user": "llamaherd"}
    for kind in ("clusters", "contexts", "users"):
        config[kind][0]["name"] = "llamaherd"
    return yaml.safe_dump({**config, "current-context": "llamaherd"})
