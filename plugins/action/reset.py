"""Return the hosts of the play to how they were. Those that cannot be reached do not hold up the others."""

import contextlib
from itertools import product
from typing import Any

from llamaherd.batch.follow import refuse_during_job
from llamaherd.cluster import reset
from llamaherd.cluster.preflight import inventory, roster
from llamaherd.errors import HerdError, Refusal
from llamaherd.kubernetes.kubectl import Kubectl
from llamaherd.kubernetes.removal import remove_nodes
from llamaherd.remote import trusted_folders
from llamaherd.remote.host import Remote, Unreachable, in_parallel

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    def execute(self, confirmed: bool = False, models: bool = False, **_: Any) -> dict[str, Any]:
        if not self.group("controller"):
            raise Refusal("The group controller is empty or missing. List one host in it.")
        is_whole = self.controller in self.hosts_in_play
        self._check(confirmed, is_whole)
        manages_hosts = self.setting(self.controller, "inference_runtime") != "process"
        failures: list[str] = []
        notices: list[str] = []

        def undo(remote: Remote) -> list[str]:
            try:
                trusted_folders.check(remote, store_dir if models and remote.name == self.controller else None)
                lines = reset.undo_system(remote, self.check_mode) if manages_hosts else []
                found = [line for line in lines if not line.startswith(reset.NOTICE)]
                notices.extend(f"{remote.name}: {it.removeprefix(reset.NOTICE)}" for it in lines if it not in found)
                if models and remote.name == self.controller:
                    found += reset.empty_store(remote, store_dir, self.check_mode)
                return found + reset.empty_data_folder(remote, models, self.check_mode)
            except HerdError as error:
                failures.append(str(error))
                return []

        store_dir, remotes = self.store.folder, [self.remote(name) for name in self.hosts_in_play]
        removed = dict(zip(self.hosts_in_play, in_parallel(undo, remotes), strict=True))
        if not is_whole and not self.check_mode:  # its agent may have registered once more
            remove_nodes(Kubectl.of(self), self.hosts_in_play)
        if failures:
            raise HerdError("\n".join([*failures, "The rest is done. Run this again when that is mended."]))
        return {"changed": any(removed.values()), "removed": removed, "notices": notices}

    def _check(self, confirmed: bool, is_whole: bool) -> None:
        if not confirmed and not self.check_mode:
            raise Refusal("This removes llamaherd from the hosts. Confirm that with -e reset_confirm=true.")
        for host, name in product(self.hosts_in_play, inventory.FOLDERS):  # never a system's own
            inventory.check_value(host, name, self.setting(host, name))
        if is_whole and set(self.group("nodes")) - set(self.hosts_in_play):
            raise Refusal(f"{self.controller} holds the cluster's state, so it can be reset only with all other hosts.")
        with contextlib.suppress(Unreachable):  # the nodes of a dead controller can be reset too
            self.hold_lock()
            refuse_during_job(self.remote(self.controller))
            members = {} if is_whole else (self.state.read(roster.RECORD) or {}).get("hosts", {})
            if staying := ",".join(name for name in self.hosts_in_play if name in members):
                raise Refusal(f"The cluster still counts on {staying}. First run site.yml -e llamaherd_leave={staying}")
