"""Open the endpoint for the applied plan."""

from typing import Any

from ..plugin_utils import gateway
from ..plugin_utils.action import ClusterAction
from ..plugin_utils.serving import converge


class ActionModule(ClusterAction):
    def execute(self, **_: Any) -> dict[str, Any]:
        plan = self.state.read(converge.RECORD) or {}
        changed = gateway.publish(self, plan)
        if not self.check_mode:
            gateway.prove(self, plan, changed)
        return {"changed": changed}
