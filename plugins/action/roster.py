"""Record which nodes are absent, and remove what the cluster still holds of hosts that have left it."""

from typing import Any

from llamaherd.batch.follow import refuse_during_job
from llamaherd.cluster.preflight import roster
from llamaherd.cluster.reset.departed import withdraw
from llamaherd.errors import HerdError
from llamaherd.kubernetes.kubectl import Kubectl
from llamaherd.kubernetes.removal import remove_nodes
from llamaherd.remote.connections import Connections
from llamaherd.remote.host import Remote
from llamaherd.scheduler import reconciler
from llamaherd.scheduler.deployer import stored_api_key

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    def execute(self, **_: Any) -> dict[str, Any]:
        applied, departed = reconciler.applied_plan(self.state), self.cluster["departed"]
        is_outdated = applied.get("absent", {}) != self.cluster["absent"]  # only if this run has made no plan
        if is_outdated and not self.check_mode:
            refuse_during_job(self.remote(self.controller))  # which would go on using a paused node
            self.state.write(reconciler.RECORD, {**applied, "absent": self.cluster["absent"]})
        if not self.check_mode and self.state.read(roster.ABSENT_RECORD) != (
            note := {"absent": self.cluster["absent"]}
        ):
            self.state.write(roster.ABSENT_RECORD, note)
        notices = self._forget(departed) if departed and not self.check_mode else []
        return {"changed": is_outdated or bool(departed), "notices": notices}

    def _forget(self, departed: list[str]) -> list[str]:
        recorded = (self.state.read(roster.RECORD) or {}).get("hosts", {})
        notices = [self._withdraw(name, recorded.get(name, {})) for name in departed if name not in self.group("nodes")]
        try:
            remove_nodes(Kubectl.of(self), departed, staying=self.cluster["hosts"])
        except HerdError as error:
            return [*notices, f"Kubernetes still lists {', '.join(departed)}; the next run tries again. {error}"]
        self.state.write(roster.RECORD, {"hosts": self.cluster["hosts"]})
        return notices

    def _withdraw(self, name: str, facts: dict[str, Any]) -> str:
        gone = f"{name} is no longer in the inventory, so the cluster has forgotten it."
        rest = f"To remove all, list it again and run `llamaherd reset --limit {name}`."
        connections = Connections.load(self.cache_dir, newer_than=0)
        try:
            if not (login := connections and connections.last_login(name)):
                raise HerdError("this control machine has never reached it")
            host = Remote(name, *login, sudo=facts["login"]["user"] != "root")
            was_withdrawn = withdraw(host, self.cluster["hosts"].values(), stored_api_key(self.state) or "")
        except HerdError as error:
            return f"{gone} It may still run a model and hold the API key, as it was not reached ({error}). {rest}"
        return (
            f"{gone} It runs nothing for this cluster now, and does not have its key. {rest}" if was_withdrawn else gone
        )
