"""Record which nodes are absent, and remove what the cluster still holds of hosts that have left it."""

from typing import Any

from ..module_utils.errors import HerdError
from ..plugin_utils.action import ClusterAction
from ..plugin_utils.batch.follow import refuse_during_job
from ..plugin_utils.kubernetes.kubectl import Kubectl
from ..plugin_utils.kubernetes.removal import remove_nodes
from ..plugin_utils.preflight import roster
from ..plugin_utils.serving import converge


class ActionModule(ClusterAction):
    def execute(self, **_: Any) -> dict[str, Any]:
        applied, departed = self.state.read(converge.RECORD) or {}, self.cluster["departed"]
        is_outdated = applied.get("absent", {}) != self.cluster["absent"]  # only if this run has made no plan
        if is_outdated and not self.check_mode:
            refuse_during_job(self.remote(self.controller))  # which would go on using a paused node
            self.state.write(converge.RECORD, {**applied, "absent": self.cluster["absent"]})
        notices = self._forget(departed) if departed and not self.check_mode else []
        return {"changed": is_outdated or bool(departed), "notices": notices}

    def _forget(self, departed: list[str]) -> list[str]:
        try:
            remove_nodes(Kubectl.of(self), departed, staying=self.cluster["hosts"])
        except HerdError as error:
            return [f"Kubernetes still lists {', '.join(departed)}; the next run tries again. {error}"]
        self.state.write(roster.RECORD, {"hosts": self.cluster["hosts"]})
        return [
            f"{name} is no longer in the inventory, so the cluster has forgotten it. Nothing was removed from the "
            f"machine itself; for that, list it again and run `llamaherd reset --limit {name}`."
            for name in departed
            if name not in self.group("nodes")
        ]
