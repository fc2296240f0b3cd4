"""Open the endpoint for the applied plan."""

from functools import partial
from typing import Any

from llamaherd.errors import HerdError
from llamaherd.gateway import publishing, web_chat
from llamaherd.scheduler import reconciler

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    def execute(self, **_: Any) -> dict[str, Any]:
        plan = reconciler.applied_plan(self.state)
        changed = publishing.publish(self, plan)
        if self.check_mode:
            return {"changed": changed}
        publishing.prove(self, plan, changed)
        if not self.setting(self.controller, "gateway_web_chat") or web_chat.installed(self.store.host):
            return {"changed": changed}
        try:
            channel = self.setting(self.controller, "llama_cpp_conda_channel")
            web_chat.install(self.store, channel, partial(self.progress, self.controller))
        except (HerdError, OSError) as error:
            advice = "The API is served. The next `up` tries again, unless you set gateway_web_chat: false."
            return {"changed": changed, "notices": [f"There is no web chat. {error}\n{advice}"]}
        publishing.prove(self, plan, publishing.publish(self, plan))
        return {"changed": True}
