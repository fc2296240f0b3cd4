"""Look at a cluster over plain SSH, with the settings that `up` cached."""

import contextlib
import os
import socket
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, cast
from urllib.parse import urlsplit

from llamaherd.cluster.folder import Folder
from llamaherd.errors import Damaged, HerdError
from llamaherd.node import seals
from llamaherd.node.records import NodeStatus, ServiceStatus
from llamaherd.node.service import Home, Service, supervisor_pid, url_of
from llamaherd.remote.connections import Connections, api_key_file
from llamaherd.remote.host import Remote, Unreachable, in_parallel
from llamaherd.scheduler.applied import AppliedPlan, ModelEntry, hosted_services

from .tunnel import open_tunnel

if TYPE_CHECKING:
    from .runner import Runner

_PATIENCE_SECONDS = 15


def cached_connections(folder: Folder) -> Connections | None:
    """None if there are none, or if the inventory has been edited since."""
    return Connections.load(folder.cache, newer_than=max((file.stat().st_mtime for file in folder.files), default=0))


def _fresh_connections(folder: Folder, runner: "Runner | None") -> Connections:
    from .runner import Runner

    (runner or Runner(folder)).run("connections")
    connections = Connections.load(folder.cache)
    assert connections
    return connections


class View:
    def __init__(self, folder: Folder, runner: "Runner | None" = None) -> None:
        """A verb that runs playbooks anyway passes its `runner`, which has asked for the passwords already."""
        self.folder, self.connections = folder, cached_connections(folder) or _fresh_connections(folder, runner)
        self.controller = self.connections.remote(self.connections.controller)
        if not api_key_file(folder.cache).exists() and self.overview.get("plan"):
            _fresh_connections(folder, runner)

    @cached_property
    def overview(self) -> NodeStatus:
        """The controller's report, which has the applied plan."""
        return _report(self.controller)

    @property
    def plan(self) -> AppliedPlan:
        for path in self.overview.get("damaged", []):
            if path.endswith("/plan.json"):
                raise Damaged(f"{self.controller.name}: {path} is damaged. Run `llamaherd up`, which plans anew.")
        return cast(AppliedPlan, self.overview.get("plan", {}))

    @property
    def models(self) -> dict[str, ModelEntry]:
        return self.plan.get("models", {})

    @property
    def is_in_place(self) -> bool:
        """Whether the applied plan can answer without a playbook."""
        if not self.folder.is_local:
            return bool(self.plan.get("serving"))
        files = [path for __, service in self.services() for path in (service["argv"][0], *service["files"])]
        return bool(self.overview["committed"]) and all(map(os.path.exists, files))

    @property
    def has_unchecked_model(self) -> bool:
        """On one machine alone, a playbook must read such a file before it is loaded. A cluster's heads run already."""
        files = [path for __, service in self.services() for path in service["files"]] if self.folder.is_local else []
        return not all(map(seals.is_unbroken, files))

    def find_model(self, model: str) -> str | None:
        """The served name for a model as it was typed."""
        if model in self.models:
            return model
        from .library import Library

        return next(iter(Library(self).served_names(model)), None)

    @property
    def api_key(self) -> str:
        return api_key_file(self.folder.cache).read_text()

    def services(self) -> list[tuple[str, Service]]:
        return hosted_services(self.plan)

    def reports(self, hosts: Collection[str] | None = None) -> dict[str, NodeStatus]:
        """Each host's state, or its `error`. Nodes that the plan goes without may well be off, and are not asked."""
        if hosts is None:
            hosts = [
                it for it in self.connections.ssh if it == self.controller.name or it not in self.plan.get("absent", {})
            ]

        def report(host: str) -> NodeStatus:
            try:
                return self.overview if host == self.controller.name else _report(self.connections.remote(host))
            except HerdError as error:
                return {"error": str(error)}

        return dict(zip(hosts, in_parallel(report, hosts), strict=True))

    def endpoint(self) -> str | None:
        """The base URL for clients on this machine."""
        gateway = self.overview.get("gateway")
        if not gateway:
            heads = [service for __, service in self.services() if service["role"] == "head"]
            return f"{url_of(heads[0])}/v1" if heads and self.folder.is_local else None
        if not gateway["tunnel"] and (not gateway["up"] or _can_connect(gateway["url"])):
            return f"{gateway['url']}/v1"
        return self._tunnelled() if gateway["up"] else None

    def private_endpoint(self) -> str | None:
        """Where the CLI may send the key just now. Once a port of ours has closed, any program may have taken it.

        It reaches a TLS gateway over SSH, and so needs no trust in its certificate.
        """
        if self.folder.is_local:
            home, names = Home(Path(self.controller.data_dir)), [service["name"] for __, service in self.services()]
            is_ready = all(supervisor_pid(home, name) and home.state(name)["state"] == "ready" for name in names)
            return self.endpoint() if is_ready else None
        endpoint = self.endpoint() if self.overview.get("gateway", {}).get("up") else None
        return self._tunnelled() if endpoint and endpoint.startswith("https") else endpoint

    def _tunnelled(self) -> str:
        gateway = self.overview["gateway"]
        port = open_tunnel(self.controller, gateway["port"]) if self.controller.ssh else gateway["port"]
        return f"{urlsplit(gateway['local_url']).scheme}://127.0.0.1:{port}/v1"


def _report(remote: Remote) -> NodeStatus:
    try:
        return cast(NodeStatus, remote.node("status", timeout=_PATIENCE_SECONDS))
    except (HerdError, FileNotFoundError) as error:
        if isinstance(error, Unreachable) or remote.exists(remote.node_program):
            raise
        return {}  # nothing is installed yet


def status_of(service: Service, report: NodeStatus) -> ServiceStatus:
    """Also of a service that its host does not know, or whose host did not answer."""
    unknown = ServiceStatus(state="unreachable" if "error" in report else "stopped", error=report.get("error"))
    return report.get("services", {}).get(service["name"], unknown)


def _can_connect(url: str) -> bool:
    parts = urlsplit(url)
    with contextlib.suppress(OSError), socket.create_connection((parts.hostname, parts.port or 0), timeout=2):
        return True
    return False
