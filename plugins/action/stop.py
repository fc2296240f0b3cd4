"""Stop serving on every host that can be reached. The plan stays, so the next `up` measures nothing."""

from typing import Any

from llamaherd.errors import HerdError
from llamaherd.kubernetes import pods
from llamaherd.kubernetes.kubectl import Kubectl
from llamaherd.remote import trusted_folders
from llamaherd.remote.host import Remote, in_parallel
from llamaherd.scheduler import reconciler

from ..plugin_utils.action import ClusterAction

_STOP_GATEWAY = """
if systemctl -q is-active llamaherd-gateway || systemctl -q is-enabled llamaherd-gateway 2>/dev/null; then
  echo changed; [ "$1" ] || systemctl -q disable --now llamaherd-gateway
fi
"""


class ActionModule(ClusterAction):
    def execute(self, **_: Any) -> dict[str, Any]:
        self.hold_lock()
        runtime, failures = self.setting(self.controller, "inference_runtime"), []
        applied = self.state.read(reconciler.RECORD) or {}

        def stop(remote: Remote) -> bool:
            try:
                trusted_folders.check(remote)
                is_set_up = remote.shell('[ ! -e "$1" ] || echo yes', remote.node_program)
                return bool(is_set_up and remote.node("stop", runtime=runtime, check=self.check_mode))
            except HerdError as error:
                if remote.name not in applied.get("absent", {}):  # or else it has no part in the plan
                    failures.append(str(error))
                return False

        changed = any(in_parallel(stop, [self.remote(name) for name in self.hosts_in_play]))
        if runtime != "process" and self.controller in self.hosts_in_play:
            changed |= bool(self.remote(self.controller).shell(_STOP_GATEWAY, "check" if self.check_mode else ""))
        if applied and not self.check_mode:
            self.state.write(reconciler.RECORD, {**applied, "serving": False})
        if failures:
            raise HerdError("\n".join([*failures, "The other hosts have stopped. Run this again when these are back."]))
        try:
            return {"changed": self._remove_pods(applied) or changed}
        except HerdError as error:
            return {"changed": changed, "notices": [f"Everything has stopped, but idle pods may be left: {error}"]}

    def _remove_pods(self, applied: dict[str, Any]) -> bool:
        listed = applied.get("services", {})
        spare = {service["name"] for host in listed if host not in self.hosts_in_play for service in listed[host]}
        kubectl = Kubectl.of(self)
        return bool(kubectl and kubectl.sync(pods.part(), spare and {*spare, pods.SECRET}))
