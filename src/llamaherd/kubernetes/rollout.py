"""Bring k3s on the members in line with the layout: servers one at a time, then the agents together."""

import secrets
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml

from llamaherd.digest import digest
from llamaherd.errors import HerdError
from llamaherd.models.catalog import StoredFile
from llamaherd.node.probe.k3s import BINARY, UNITS
from llamaherd.remote.host import Remote, in_parallel

from .files import API_PORT, CONFIG, Layout, Tokens
from .kubectl import Kubectl, is_true
from .release import Assets, Release, architecture

_DATA = "/var/lib/rancher/k3s"
_IMAGES = f"{_DATA}/agent/images"
# What k3s was last started with, so that a run which was cut short is finished by the next.
_STAMP = f"{_DATA}/llamaherd-started"
_LOOK = f"""
show() {{ "$@" 2> /dev/null || :; printf '\\0'; }}
show {BINARY} --version; show cat {CONFIG}; show cat {_STAMP}; show systemctl is-active "$1"
show command -v nvidia-container-runtime; ip -o -4 address show dynamic
"""
_REPLACE_BINARY = f'chmod 755 "$1"; mv "$1" {BINARY}'
# With a .cache.json, k3s does not import the same archives again at every start.
_KEEP_ARCHIVE = f'cd {_IMAGES}; touch .cache.json; find . -name "llamaherd-k3s-*" ! -name "$1" -delete'
# Starting blocks for ever on a host that cannot join.
_START = """
if [ -e "/etc/systemd/system/$2" ]; then systemctl -q disable --now "$2"; rm "/etc/systemd/system/$2"; fi
systemctl daemon-reload; systemctl -q enable "$1"; systemctl stop "$1"; systemctl start --no-block "$1"
"""
_CONNECT = "import socket, sys; socket.create_connection((sys.argv[1], int(sys.argv[2])), 10)"


@dataclass(frozen=True)
class Seen:
    version: str
    config: Mapping[str, Any]
    stamp: str
    is_active: bool
    has_nvidia_runtime: bool  # k3s looks for it only when it starts
    leased: list[str]


@dataclass
class Rollout:
    layout: Layout
    remotes: Mapping[str, Remote]
    in_play: list[str]
    mount_dirs: Mapping[str, str | None]
    release: Release
    preload_images: bool
    kubectl: Kubectl
    progress: Callable[[str, str], None]
    notices: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._assets: dict[str, Assets] = {}
        self._fetching = threading.Lock()
        hosts = list(dict.fromkeys([self.layout.servers[0], *self.in_play]))
        self.seen = dict(zip(hosts, in_parallel(self._look, hosts), strict=True))

    def servers(self) -> bool:
        first, *others = self.layout.servers
        config = self.seen[first].config
        tokens = Tokens(*(config.get(key) or secrets.token_hex(24) for key in ("token", "agent-token")))
        if first not in self.in_play and self.seen[first].version != self.layout.version:
            raise HerdError(f"{first}: the k3s server needs {self.layout.version} first. Run without --limit.")
        changed = first in self.in_play and self._converge(first, tokens)
        self._join_tokens = tokens if changed and self.kubectl.check_mode else self._secure_tokens()
        for name in others:
            changed |= name in self.in_play and self._converge(name, self._join_tokens)
        return changed

    def agents(self) -> bool:
        """One that fails does not hold up the others."""
        failures = []

        def converge(name: str) -> bool:
            try:
                return self._converge(name, self._join_tokens)
            except HerdError as error:
                failures.append(str(error))
                return True

        changed = any(in_parallel(converge, [name for name in self.in_play if name not in self.layout.servers]))
        if failures:
            raise HerdError("\n".join(failures))
        return changed

    def await_nodes(self) -> None:
        absent = list(self.in_play)

        def trouble() -> str:
            nodes = self.kubectl.nodes()
            absent[:] = [name for name in self.in_play if not is_true(nodes.get(self.layout.names[name], {}), "Ready")]
            return "its node is not Ready" if absent else ""

        if found := self.kubectl.wait(trouble):
            raise HerdError("\n".join(self._failure(name, found) for name in absent))

    def _look(self, name: str) -> Seen:
        answers = self.remotes[name].shell(_LOOK, self.layout.unit(name)).split("\0")
        banner, config, stamp, state, runtime, leases = answers
        return Seen(
            version="".join(banner.split()[2:3]),
            config=yaml.safe_load(config) or {},
            stamp=stamp,
            is_active=state.strip() == "active",
            has_nvidia_runtime=bool(runtime),
            leased=[word.partition("/")[0] for word in leases.split()],
        )

    def _secure_tokens(self) -> Tokens:
        """In this form they carry the hash of the server's CA, so a joining host can tell an impostor."""
        server = self.remotes[self.layout.servers[0]]
        return Tokens(*server.run(["cat", f"{_DATA}/server/token", f"{_DATA}/server/agent-token"]).decode().split())

    def _converge(self, name: str, tokens: Tokens) -> bool:
        remote, seen, layout = self.remotes[name], self.seen[name], self.layout
        files = layout.files(name, tokens)
        stamp = digest([files, layout.version, seen.has_nvidia_runtime, self.preload_images])
        wanted = (stamp, layout.version, layout.config(name, tokens))
        if seen.is_active and (seen.stamp, seen.version, seen.config) == wanted:
            return False
        self.notices += self._advice(name)
        if self.kubectl.check_mode:
            return True
        if name != layout.servers[0]:
            self._check_route(name)
        self._install(name)
        for path, text in files.items():
            remote.write(path, text.encode(), 0o600 if path == CONFIG else 0o644)
        self.progress(name, f"starting the k3s {layout.role(name)}")
        unit = layout.unit(name)
        remote.shell(_START, unit, next(other for other in UNITS.values() if other != unit))
        if found := self.kubectl.wait(lambda: remote.shell('systemctl -q is-active "$1" || echo k3s is not up', unit)):
            raise HerdError(self._failure(name, found.strip()))
        remote.write(_STAMP, stamp.encode(), 0o600)
        return True

    def _advice(self, name: str) -> list[str]:
        address, seen = self.layout.hosts[name]["address"], self.seen[name]
        registered, advice = seen.config.get("node-ip"), []
        if registered not in (None, address):
            advice.append(
                f"its address is now {address}, but k3s knew it as {registered}. k3s is moved to the new one."
            )
        if registered != address and address in seen.leased:
            advice.append(f"its address {address} is leased. Reserve it in your DHCP server: k3s breaks if it changes.")
        if self.layout.needs_cgroup_opt_out(name):
            advice.append("it has cgroup v1, which Kubernetes is dropping. k3s runs with fail-cgroupv1=false.")
        return [f"{name}: {sentence}" for sentence in advice]

    def _check_route(self, name: str) -> None:
        server = self.layout.servers[0]
        address = self.layout.hosts[server]["address"]
        try:
            self.remotes[name].run([self.layout.hosts[name]["python"], "-c", _CONNECT, address, str(API_PORT)])
        except HerdError as error:
            raise HerdError(
                f"{name}: it cannot reach the k3s server {server} at {address}, port {API_PORT} "
                f"({str(error).splitlines()[-1]}). Open that port in the server's firewall."
            ) from None

    def _install(self, name: str) -> None:
        remote, arch = self.remotes[name], architecture(name, self.layout.hosts[name])
        with self._fetching:
            if arch not in self._assets:
                self._assets[arch] = self.release.fetch(arch, self.preload_images)
        assets = self._assets[arch]

        def deliver(file: StoredFile, path: str) -> None:
            self.release.store.deliver(file.name, file.size, file.sha256, remote, path, self.mount_dirs[name])

        self.progress(name, f"installing k3s {self.layout.version}")
        if self.seen[name].version != self.layout.version:
            deliver(assets.binary, staged := f"{BINARY}.{assets.binary.sha256[:12]}")
            remote.shell(_REPLACE_BINARY, staged)
        if assets.images:
            archive = f"llamaherd-k3s-{assets.images.sha256[:12]}.{assets.images.name.partition('.')[2]}"
            deliver(assets.images, f"{_IMAGES}/{archive}")
            remote.shell(_KEEP_ARCHIVE, archive)

    def _failure(self, name: str, what: str) -> str:
        log = self.remotes[name].run(["journalctl", "-q", "-o", "cat", "-n", "15", "-u", self.layout.unit(name)])
        return failure_text(self.layout, name, f"after {self.kubectl.wait_seconds:.0f} s, {what}", log.decode())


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
