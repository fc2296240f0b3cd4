"""Put replicas on the hosts: on trial, which undoes itself, or for good."""

import contextlib
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from llamaherd.cluster.api_key import api_key, install_key
from llamaherd.errors import Fault, HerdError, Refusal
from llamaherd.node.apply import LEASE_SECONDS
from llamaherd.node.records import ServiceStatus
from llamaherd.node.service import Service
from llamaherd.remote.host import all_or_none, in_parallel
from llamaherd.remote.store import StoredFile
from llamaherd.remote.transfer import DiskFull
from llamaherd.units import size_text

from .applied import Services
from .cluster import Cluster, Host
from .replaced import ReplacedGroups
from .replica import Replica
from .services import services_of

_CRASH_SECONDS = 1  # for a supervisor to notice


def copy_path(host: Host, file: StoredFile) -> str:
    return f"{host.remote.data_dir}/copies/{file.name}"


class Deployer:
    def __init__(self, cluster: Cluster, applied: Mapping[str, list[Service]], check_mode: bool = False) -> None:
        self.cluster = cluster
        self._applied, self._check_mode = applied, check_mode
        self.replaced = ReplacedGroups(cluster, {}, (), {})
        self.was_restored = False
        self._on_trial: dict[str, object] = {}  # what each host was last told
        self._spared: Services = {}
        self._shown: Services = {}
        self._paths: dict[tuple[str, str], str] = {}
        self._key = "" if check_mode else api_key(cluster.state)
        self._with_key: set[str] = set()

    def services(self, replicas: Sequence[Replica]) -> Services:
        """What each host must run. This also brings every head its model and the key."""
        heads = {replica.group.head for replica in replicas}
        in_parallel(
            lambda name: self._prepare(self.cluster.hosts[name], replicas), heads | {self.cluster.controller.name}
        )
        services: Services = {name: [] for name in self.cluster.hosts}
        for replica in replicas:
            paths = ([self._paths[replica.group.head, file.name] for file in files] for files in _files(replica))
            for name, service in services_of(self.cluster, replica, *paths):
                services[name].append({**service, "in_pod": service["name"] in self.cluster.in_pods})
        outside = [name for name, host in self.cluster.hosts.items() if not host.in_play]
        if changing := [name for name in outside if services[name] != self._applied.get(name, [])]:
            raise Refusal(f"The plan changes {', '.join(changing)}, which --limit leaves out. Run without the limit.")
        return {name: wanted for name, wanted in services.items() if name not in outside}

    def differs(self, services: Services) -> bool:
        return self._apply(services, commit=True, check=True)

    def try_out(self, replicas: Sequence[Replica]) -> None:
        """Within `trial`: run these replicas, and return when all are ready. Only replaced groups stay beside them."""
        services = self.services(replicas)
        self._spared = self.replaced.beside(replicas)
        self.run(services)

    def run(self, services: Services) -> None:
        """A model with a service that moves into or out of a pod is stopped first."""
        was_in_pod = {it["name"]: it.get("in_pod", False) for it in chain(*self._applied.values())}
        moving = {it["model"] for it in chain(*services.values()) if was_in_pod.get(it["name"]) == (not it["in_pod"])}
        if moving and self._changing(services):  # or a head could look ready while its worker is being replaced
            self._run({name: [it for it in listed if it["model"] not in moving] for name, listed in services.items()})
        self._run(services)

    def _run(self, services: Services) -> None:
        changing = self._changing(services)
        self._on_trial |= dict.fromkeys(changing)
        self._shown = services
        with self._naming_crashes():
            self._apply(changing, commit=False)
            self.wait(changing)
        self._on_trial |= {name: (wanted, self._spared.get(name)) for name, wanted in changing.items()}

    def _changing(self, services: Services) -> Services:
        return {name: it for name, it in services.items() if self._on_trial.get(name) != (it, self._spared.get(name))}

    def wait(self, services: Services) -> None:
        heads = _heads(services)
        in_parallel(lambda name: self._ask(name, "wait", services=heads[name]), heads)

    def commit(self, services: Services, on_controller: Sequence[Sequence[str]]) -> None:
        """The hosts, and the controller with its own commands, change over as one, even if this run is killed."""
        remotes = {name: self.cluster.hosts[name].remote for name in services}
        all_or_none(
            [(self.cluster.controller.remote, argv, None) for argv in on_controller]
            + [
                (it, [it.node_program, "adopt"], {"runtime": self.cluster.runtime, "services": services[name]})
                for name, it in remotes.items()
            ]
        )
        heads, self._spared = _heads(self._spared), {}
        in_parallel(lambda name: self._ask(name, "drain", heads=heads[name]), heads)
        self._apply(services, commit=True)
        self._on_trial = {}

    def restore(self) -> None:
        """End the trial: each host goes back to what was last committed there."""

        def restore(name: str) -> None:
            # A host that cannot be told does the same by itself when its lease runs out.
            with contextlib.suppress(HerdError):
                self._ask(name, "restore", runtime=self.cluster.runtime)

        self.was_restored |= bool(in_parallel(restore, self._on_trial))
        self._on_trial = {}

    @contextlib.contextmanager
    def trial(self) -> Iterator[None]:
        """Keep the hosts' leases alive. Whatever is not committed by the end is undone."""
        over = threading.Event()

        def renew(name: str) -> None:
            remote = self.cluster.hosts[name].remote
            with contextlib.suppress(HerdError):
                remote.run(["touch", "-c", f"{remote.data_dir}/lease"], timeout=LEASE_SECONDS / 4)

        def keep_renewing() -> None:
            while not over.wait(LEASE_SECONDS / 4):
                in_parallel(renew, list(self._on_trial))

        threading.Thread(target=keep_renewing, daemon=True).start()
        try:
            yield
        finally:
            over.set()
            self.restore()

    def send(self, requests: Sequence[dict[str, Any]], at_once: int = 1, sender: str = "") -> list[dict[str, Any]]:
        """Send HTTP requests from a head, or by default from where the gateway is."""
        with self._naming_crashes():
            return list(self._ask(sender or self.cluster.controller.name, "send", requests=requests, at_once=at_once))

    @contextlib.contextmanager
    def _naming_crashes(self) -> Iterator[None]:
        """A request or a head that fails knows only that the other end has gone."""

        def crashes(host: str) -> list[str]:
            with contextlib.suppress(HerdError):
                states: dict[str, ServiceStatus] = self._ask(host, "status")["services"]
                found = (
                    (it, states.get(it["name"], {}).get("crash"))
                    for it in self._shown[host]
                    if it not in self._applied.get(host, [])
                )
                return [f"{host}: the {it['role']} crashed. {crash}" for it, crash in found if crash]
            return []

        try:
            yield
        except HerdError as error:
            time.sleep(_CRASH_SECONDS)
            if found := [*chain(*in_parallel(crashes, [name for name in self._shown if self._shown[name]]))]:
                raise Fault("\n".join(found)) from error
            raise

    def _apply(self, services: Services, commit: bool, check: bool = False) -> bool:
        def apply(name: str) -> bool:
            spare = [] if commit else [service["name"] for service in self._spared.get(name, [])]
            request = {"runtime": self.cluster.runtime, "commit": commit, "check": check, "spare": spare}
            keeps_key = name == self.cluster.controller.name or name in _heads(services)
            return bool(self._ask(name, "apply", services=services[name], keeps_key=keeps_key, **request))

        return any(in_parallel(apply, services))

    def _ask(self, name: str, verb: str, **request: Any) -> Any:
        return self.cluster.hosts[name].remote.node(verb, **request)

    def _prepare(self, host: Host, replicas: Sequence[Replica]) -> None:
        if host.in_play and not self._check_mode and host.name not in self._with_key:
            install_key(host.remote, self._key)
            self._with_key.add(host.name)
        for replica in (replica for replica in replicas if replica.group.head == host.name):
            for files in _files(replica):
                if any((host.name, file.name) not in self._paths for file in files):
                    paths = self._bring(host, files, replica.served.in_store)
                    self._paths.update({(host.name, file.name): path for file, path in zip(files, paths, strict=True)})

    def _bring(self, host: Host, files: Sequence[StoredFile], in_store: bool) -> list[str]:
        """A head reads its own copy where its disk can hold one, so that it starts without the store."""
        copies, store = [copy_path(host, file) for file in files], self.cluster.store
        mounted = [f"{host.mount_dir}/{file.name}" for file in files]
        if in_store and host is self.cluster.controller:
            return [store.path(file.name) for file in files]
        if not in_store:
            return copies
        applied = {path for service in self._applied.get(host.name, []) for path in service["files"]}
        if self._check_mode or not host.in_play:
            return mounted if mounted[0] in applied else copies
        try:
            for file, path in zip(files, copies, strict=True):
                if path not in applied:
                    self.cluster.progress(host.name, f"copying {size_text(file.size)} of the model from the store")
                store.deliver(file.name, file.size, file.sha256, host.remote, path, host.mount_dir)
        except DiskFull:
            if not host.mount_dir:
                raise
            return mounted
        return copies


def _heads(services: Services) -> Services:
    heads = {name: [it for it in wanted if it["role"] == "head"] for name, wanted in services.items()}
    return {name: found for name, found in heads.items() if found}


def _files(replica: Replica) -> tuple[Sequence[StoredFile], Sequence[StoredFile]]:
    return replica.served.files, replica.served.draft_files if replica.group.speculation == "draft" else ()
