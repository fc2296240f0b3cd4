"""A lab's life: up, commands on its hosts, down."""

import hashlib
import json
import re
import shlex
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

from llamaherd.errors import HerdError, Refusal
from llamaherd.remote.host import Become, Remote, Unreachable, in_parallel
from llamaherd.settings import defaults

from . import cluster_folder, containers, delay, machine, network, vms
from .machine import note
from .spec import WARM, Host, Spec

_PROGRAMS = {
    "podman": "podman",
    "runc": "runc",
    "/usr/lib/podman/netavark": "netavark",
    "iptables": "iptables",
    "ip": "iproute2",
    "ssh": "openssh-client",
}
_BOOT_SECONDS = 600


class Lab:
    """The lab that belongs to one cluster folder. Any number of them can run at once."""

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder).resolve()
        self.name = f"llamaherd-{hashlib.sha256(bytes(self.folder)).hexdigest()[:8]}"
        # Hidden, because Ansible reads every other file in the folder as an inventory.
        self._private = self.folder / ".lab"
        self._record = self._private / "lab.json"
        self.key = self._private / "key"
        self.known_hosts = self._private / "known_hosts"

    def up(self, spec: Spec) -> None:
        """Start fresh hosts, unless this very lab is running already."""
        machine.require_root()
        self._claim_folder()
        machine.install(_PROGRAMS)
        running = [*containers.names(self.name, running=True), *vms.running(self.name)]
        if running and self._record.exists():
            if json.loads(self._record.read_text())["spec"] == repr(spec) and len(running) == len(spec.hosts):
                return
            down = shlex.join(["llamaherd", "lab", "down", str(self.folder)])
            raise Refusal(f"A different lab, or part of one, is running in {self.folder}. Remove it first: {down}")
        self.down()
        try:
            self._start(spec)
        except BaseException:
            self.down()
            raise

    def down(self) -> bool:
        """Remove the hosts and their network, and say whether there were any. The folder stays, and need not exist."""
        machine.require_root()
        if self._builder.exists:
            self._builder.down()
        found = bool(shutil.which("podman")) and network.exists(self.name)
        if found:
            net = network.inspect(self.name)
            for pid in vms.running(self.name).values():
                vms.stop(pid)
            net.remove_taps()
            containers.remove(self.name)
            net.remove()
        if self.exists:
            for made in (".lab/hosts", ".lab/store", ".llamaherd"):
                shutil.rmtree(self.folder / made, ignore_errors=True)
        return found

    @property
    def exists(self) -> bool:
        return self._private.is_dir()

    @property
    def addresses(self) -> dict[str, str]:
        return dict(json.loads(self._record.read_text())["addresses"])

    def remote(self, host: str) -> Remote:
        """Commands as root on any host, in the inventory or not."""
        options = [
            f'UserKnownHostsFile="{self.known_hosts}"',
            "IdentitiesOnly=yes",
            "BatchMode=yes",
            "ConnectTimeout=30",
        ]
        ssh = ["ssh", "-F", "none", "-i", str(self.key), *(f"-o{option}" for option in options)]
        password = (self._seed(host) / "password").read_text() or None
        return Remote(host, [*ssh, f"{cluster_folder.USER}@{self.addresses[host]}"], become=Become.sudo(password))

    def exec(self, host: str, script: str, timeout: float | None = None) -> subprocess.CompletedProcess[str]:
        """Run a shell script as root, and return its status and output whether it fails or not."""
        process = self.remote(host).start(["sh", "-c", script])
        try:
            output, errors = process.communicate(timeout=timeout)
        finally:
            process.kill()
        return subprocess.CompletedProcess(script, process.returncode, output.decode(), errors.decode())

    def output(self, host: str, script: str) -> str:
        """As `exec`, but a script that could not do its work raises. Status 1 alone is how grep finds nothing."""
        result = self.exec(host, script)
        if result.returncode not in (0, 1) or result.stderr:
            raise HerdError(f"{host}: {script!r} exited with status {result.returncode}: {result.stderr}")
        return result.stdout

    def stop(self, host: str) -> None:
        """Pull a host's plug; its disk stays."""
        if vms.is_one(self._seed(host)):
            vms.stop(vms.running(self.name)[host])
        else:
            machine.podman("stop", "--time=0", f"{self.name}-{host}")

    def start(self, host: str) -> None:
        self._power_on(host)
        self._await_login(host)
        self._add_delay(host)

    def reboot(self, host: str) -> None:
        self.remote(host).run(["sync"])
        self.stop(host)
        self.start(host)

    def move(self, host: str, address: str) -> None:
        """Give a running container another address, as a new lease would, and bring the cluster folder up to date."""
        old, net = self.addresses[host], network.inspect(self.name)
        script = 'ip -4 address flush dev eth0; ip address add "$1" dev eth0; ip route add default via "$2"'
        arguments = (f"{address}/{net.subnet.prefixlen}", net.gateway)
        machine.podman("exec", f"{self.name}-{host}", "sh", "-ec", script, "sh", *arguments)
        for file in (self._record, self.known_hosts, self.folder / "hosts.yml"):
            file.write_text(re.sub(rf"\b{re.escape(old)}\b", address, file.read_text()))

    @property
    def _builder(self) -> "Lab":
        return Lab(self._private / "builder")

    def _seed(self, host: str) -> Path:
        return self._private / "hosts" / host

    def _claim_folder(self) -> None:
        if special := re.search(r"[^\w /.@+=~()-]", str(self.folder)):
            raise Refusal(f"A lab cannot have {special[0]!r} in its path, {str(self.folder)!r}. Name another folder.")
        if self.folder.exists() and not self.exists and (self.folder.is_file() or any(self.folder.iterdir())):
            raise Refusal(f"{self.folder} exists and is not a lab's folder. Name a new or empty folder.")
        try:
            self._private.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise Refusal(f"Cannot make {self.folder}: {error.strerror}. Name another folder.") from None
        (self._private / ".gitignore").write_text("*\n")

    def _start(self, spec: Spec) -> None:
        store = machine.cache("store") if spec.shared_store else self._private / "store"
        store.mkdir(exist_ok=True)
        if spec.prebuilt and spec.shared_store:
            self._prebuild()

        net = network.create(self.name)
        addresses = {host.name: net.address(position) for position, host in enumerate(spec.hosts)}
        record = {"format": 1, "spec": repr(spec), "addresses": addresses, "rtt_ms": spec.link.rtt_ms}
        self._record.write_text(json.dumps(record))
        environment = machine.download_settings()
        self._write_folder(spec, environment)

        note(f"Starting {', '.join(addresses)}")
        wheels = {path: path for path in machine.local_paths(environment)}
        # Containers first: they bring up the bridge that virtual machines join.
        for host in sorted(spec.hosts, key=lambda host: host.virtual_machine):
            address, seed = addresses[host.name], self._seed(host.name)
            if host.virtual_machine:
                vms.create(host, address, net, spec.link, seed)
            else:
                volumes = {defaults()["llamaherd_store_dir"]: str(store)} if "controller" in host.groups else {}
                containers.create(
                    replace(host, mounts={**wheels, **host.mounts}), address, net, spec.link, seed, volumes
                )
            self._power_on(host.name)
        in_parallel(self._await_login, addresses)
        for host in spec.hosts:
            self._add_delay(host.name)

    def _prebuild(self) -> None:
        """Build in a lab of its own, so that this one's hosts stay fresh and keep their limits."""
        note("Making sure that the shared store holds a build; the first one takes up to 15 minutes")
        try:
            self._builder.up(Spec([Host("builder", ["controller", "nodes"], WARM)]))
            build = [sys.executable, "-m", "llamaherd", "up", "--tags=llama_cpp", "-i", str(self._builder.folder)]
            if subprocess.run(build, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=False).returncode:
                raise HerdError("The lab's build of llama.cpp failed, as said above.")
        finally:
            self._builder.down()

    def _power_on(self, host: str) -> None:
        if vms.is_one(self._seed(host)):
            vms.start(self._seed(host))
        else:
            machine.podman("start", f"{self.name}-{host}")

    def _add_delay(self, host: str) -> None:
        rtt_ms = json.loads(self._record.read_text())["rtt_ms"]
        if rtt_ms and not vms.is_one(self._seed(host)):
            delay.add(f"{self.name}-{host}", network.inspect(self.name), rtt_ms)

    def _write_folder(self, spec: Spec, environment: dict[str, str]) -> None:
        addresses, public_key, host_keys = self.addresses, cluster_folder.make_key(self.key), []
        for host in spec.hosts:
            seed = self._seed(host.name)
            cluster_folder.write_seed(seed, host, addresses, public_key, environment)
            host_keys.append(f"{addresses[host.name]} {cluster_folder.make_key(seed / 'host_key')}")
        self.known_hosts.write_text("".join(host_keys))
        cluster_folder.write_inventory(self.folder / "hosts.yml", spec.hosts, addresses, self.key, self.known_hosts)

    def _await_login(self, host: str) -> None:
        deadline = time.monotonic() + _BOOT_SECONDS
        while True:
            try:
                self.remote(host).run(["true"])
                return
            except Unreachable as error:
                if time.monotonic() > deadline:
                    raise HerdError(f"{host} did not boot within {_BOOT_SECONDS} s: {error}") from None
                time.sleep(0.5)
