"""The cluster as one task of a play sees it, in plain data. The collection's action plugins fill this in."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypedDict

from llamaherd.errors import Refusal
from llamaherd.node.probe.facts import HostFacts
from llamaherd.remote import lock
from llamaherd.remote.host import Remote
from llamaherd.remote.store import Records, Store

from .preflight.variables import Variables

Result = dict[str, Any]  # what a task returns to Ansible
NEEDS_PREFLIGHT = "This task needs the role llamaherd.cluster.preflight to run before it."


class Membership(TypedDict):
    servers: list[str]  # empty if there is no k3s
    names: dict[str, str]  # every member's name in Kubernetes
    boot_files: dict[str, str]  # Raspberry Pis that join once this file has the cgroup flags and they have rebooted


class ClusterFacts(TypedDict):
    """The fact llamaherd_cluster, which preflight sets."""

    controller: str | None
    nodes: list[str]  # in service
    hosts: dict[str, HostFacts]
    k3s: Membership
    absent: dict[str, str]  # why each is
    untouched: list[str]  # no task runs on these
    without_python: list[str]
    vacating: list[str]  # absent, but still running services
    departed: list[str]


class Diff(TypedDict):
    before_header: str
    after_header: str
    before: str
    after: str


@dataclass
class Play:
    host: str  # that this task runs for
    groups: Mapping[str, list[str]]
    registered: Callable[[str, str], Any]  # a host's variable of this name
    facts: ClusterFacts | None
    folder: Path  # where relative paths start
    check_mode: bool
    diff_mode: bool
    progress: Callable[[str, str], None]  # takes a host, and what is being done there
    forgives: bool = False  # a bad variable counts as its default

    def __post_init__(self) -> None:
        self._variables: dict[str, Variables] = {}

    def group(self, name: str) -> list[str]:
        return self.groups.get(name, [])

    @property
    def controller(self) -> str:
        if not self.group("controller"):
            raise Refusal("The group controller is empty or missing. List one host in it.")
        return self.group("controller")[0]

    @property
    def members(self) -> list[str]:
        return list(dict.fromkeys(self.group("controller") + self.group("nodes")))

    @cached_property
    def hosts(self) -> list[str]:
        """Those that the play and --limit leave us free to change."""
        return [name for name in self.members if self.variables(name)["in_play"] and name not in self.hosts_away]

    @property
    def hosts_away(self) -> list[str]:
        """Those that preflight, if it has run, has told this run to go without."""
        return [*self.facts["untouched"], *self.facts["departed"]] if self.facts else []

    @property
    def cluster(self) -> ClusterFacts:
        if not self.facts:
            raise Refusal(NEEDS_PREFLIGHT)
        return self.facts

    def variables(self, host: str) -> Variables:
        if host not in self._variables:
            self._variables[host] = self.registered(host, "__preflight_host")
        return self._variables[host]

    def setting(self, name: str, host: str | None = None) -> Any:
        """A role's variable, by default as the controller has it."""
        variables = self.variables(host or self.controller)
        if name in variables["invalid"] and not self.forgives:
            raise Refusal(f"{host or self.controller}: {variables['invalid'][name]}")
        return variables["settings"].get(name)

    def remote(self, host: str) -> Remote:
        for name in ("ansible_connection", "llamaherd_data_dir"):
            self.setting(name, host)
        return Remote.from_dict(self.variables(host)["remote"])

    @property
    def manages_hosts(self) -> bool:
        return bool(self.setting("inference_runtime") != "process")

    @cached_property
    def store(self) -> Store:
        return Store(self.remote(self.controller), self.setting("llamaherd_store_dir"))

    @cached_property
    def state(self) -> Records:
        controller = self.remote(self.controller)
        return Records(controller, f"{controller.data_dir}/state")

    @property
    def cache_dir(self) -> Path:
        """The control machine's disposable files about this cluster."""
        return Path(self.setting("inference_contacts_dir") or self.folder / ".llamaherd")

    def mount_dir(self, host: str) -> str | None:
        """Where `host` reads the store over NFS, if it does."""
        return self.setting("llamaherd_mount_dir", host) if self.cluster["hosts"][host]["route"] == "nfs" else None

    def hold_lock(self) -> None:
        """Keep other runs out until this ansible-playbook ends."""
        if not self.check_mode:
            lock.hold(self.remote(self.controller), os.getppid())


def diffs(host: str, before: Mapping[str, str], after: Mapping[str, str]) -> list[Diff]:
    """For --diff. Both map a path to its text."""
    sides = ((f"{host}:{path}", before.get(path, ""), after.get(path, "")) for path in sorted({*before, *after}))
    return [Diff(before_header=at, after_header=at, before=old, after=new) for at, old, new in sides if old != new]
