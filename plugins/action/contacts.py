"""Cache the hosts' SSH command lines and the API key on the control machine."""

from typing import Any

from llamaherd.remote.connections import Connections
from llamaherd.scheduler.deployer import stored_api_key

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    def execute(self, **_: Any) -> dict[str, Any]:
        remotes = [self.remote(name) for name in dict.fromkeys(self.group("controller") + self.group("nodes"))]
        if not self.check_mode:
            ssh, data_dirs = {it.name: list(it.ssh) for it in remotes}, {it.name: it.data_dir for it in remotes}
            connections = Connections(self.controller, ssh, data_dirs, self.store.folder)
            connections.save(self.cache_dir, stored_api_key(self.state))
        return {"changed": False}  # a disposable cache is no change to the cluster
