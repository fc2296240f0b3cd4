"""Install, join and upgrade k3s on the hosts that preflight chose."""

from pathlib import Path
from typing import Any

from llamaherd.errors import HerdError
from llamaherd.kubernetes.files import Layout, with_boot_flags
from llamaherd.kubernetes.kubectl import RECORD, Kubectl, recorded_servers
from llamaherd.kubernetes.release import Release
from llamaherd.kubernetes.rollout import Rollout, kubeconfig
from llamaherd.models.origin import is_url
from llamaherd.remote.connections import make_cache_folder, write_secret

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    def execute(self, operation: str = "install", **_: Any) -> dict[str, Any]:
        return self._boot_flags() if operation == "boot_flags" else self._install()

    def _boot_flags(self) -> dict[str, Any]:
        remote, path = self.remote(self.host), self.cluster["k3s"]["boot_files"][self.host]
        before = remote.run(["cat", path]).decode()
        after = with_boot_flags(before)
        if after != before and not self.check_mode:
            remote.write(path, after.encode())
        # The machine that runs this play cannot be rebooted by it.
        may_reboot = bool(remote.ssh) and self.setting(self.host, "k3s_reboot")
        notice = (
            f"{self.host}: k3s needs the memory cgroup, which {path} now turns on, and skips this host until it has "
            f"rebooted. Run `sudo reboot` there, then `llamaherd up`{' (or set k3s_reboot)' * bool(remote.ssh)}."
        )
        return {"changed": after != before, "may_reboot": may_reboot, "notices": [notice] * (not may_reboot)}

    def _install(self) -> dict[str, Any]:
        recorded = recorded_servers(self.state)
        rollout = self._rollout(self._layout(recorded))
        try:
            changed = rollout.servers()
            if not self.check_mode:
                self._note_servers(rollout, recorded)
            changed |= rollout.agents()
            if not self.check_mode:
                rollout.await_nodes()
        except HerdError as error:  # a changed address may well be the cause
            raise HerdError("\n".join([str(error), *rollout.notices])) from None
        return {"changed": changed, "notices": rollout.notices}

    def _note_servers(self, rollout: Rollout, recorded: list[str]) -> None:
        if recorded != rollout.layout.servers:
            self.state.write(RECORD, {"servers": rollout.layout.servers})
        text = kubeconfig(rollout.kubectl.server, rollout.layout.url)
        write_secret(make_cache_folder(self.cache_dir) / "kubeconfig", text)

    def _layout(self, recorded: list[str]) -> Layout:
        membership, hosts = self.cluster["k3s"], self.cluster["hosts"]
        if moved := [name for name in recorded if name in hosts and name not in membership["servers"]]:
            raise HerdError(f"{moved[0]} is this cluster's k3s server. List it in the group k3s_servers.")
        # The server that started the cluster stays the one that the others join, in whatever order they are listed.
        servers = sorted(membership["servers"], key=lambda it: (it not in recorded[:1], not hosts[it]["k3s"]["role"]))
        return Layout(
            hosts={name: hosts[name] for name in membership["names"]},
            names=membership["names"],
            servers=servers,
            version=self.setting(self.controller, "k3s_version"),
            server_config=self.setting(self.controller, "k3s_server_config"),
            node_configs={name: self.setting(name, "k3s_node_config") for name in membership["names"]},
        )

    def _rollout(self, layout: Layout) -> Rollout:
        controller, mirror = self.controller, self.setting(self.controller, "k3s_mirror")
        release = Release(
            mirror if is_url(mirror) else str(Path(self.task_vars["inventory_dir"], Path(mirror).expanduser())),
            layout.version,
            self.store,
            self.cluster["hosts"][controller]["python"],
            lambda text: self.progress(controller, text),
        )
        return Rollout(
            layout,
            remotes={name: self.remote(name) for name in layout.hosts},
            in_play=[name for name in layout.hosts if name in self.hosts_in_play],
            mount_dirs={name: self.mount_dir(name) for name in layout.hosts},
            release=release,
            preload_images=self.setting(controller, "k3s_preload_images"),
            kubectl=Kubectl(
                self.remote(layout.servers[0]), self.setting(controller, "k3s_wait_seconds"), self.check_mode
            ),
            progress=self.progress,
        )
