"""Put one add-on into k3s, or take it out, and wait until it works."""

import json
from typing import Any

from llamaherd.errors import HerdError
from llamaherd.kubernetes import charts, dashboard, device_plugin, volcano
from llamaherd.kubernetes.kubectl import Kubectl, Part
from llamaherd.remote.connections import make_cache_folder, write_secret

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    def execute(self, name: str = "", **arguments: Any) -> dict[str, Any]:
        if name == "verdict":
            message = "Kubernetes is not complete, as said above. Serving does not depend on it."
            return {"failed": True, "refused": False, "only_add_ons": True, "msg": message}
        if name == "nvidia_toolkit":
            return {"changed": False, "hosts": self._without_toolkit()}
        kubectl = Kubectl.of(self)
        if name == "dashboard_login":
            login = dashboard.login(kubectl, self._setting("dashboard_kind"), arguments["minutes"])
            # Not as a result, which Ansible may print.
            write_secret(make_cache_folder(self.cache_dir) / "dashboard.json", json.dumps(login))
            return {"changed": False}
        if not kubectl:
            if self.check_mode:
                return {"changed": True, "msg": "This will be installed once k3s is."}
            raise HerdError(f"There is no k3s yet to put {name} in. Get the tag k3s to succeed first.")
        installers = {"dashboard": self._dashboard, "volcano": self._volcano, "device_plugin": self._device_plugin}
        return {"changed": installers[name](kubectl)}

    def _setting(self, name: str) -> Any:
        return self.setting(self.controller, name)

    def _placement(self) -> dict[str, str]:
        return charts.placement(self.cluster["k3s"], self.cluster["hosts"])

    def _install(self, kubectl: Kubectl, part: Part, chart: charts.Chart | None) -> bool:
        changed = kubectl.sync(part)
        if chart and not self.check_mode:
            self.progress(kubectl.server.name, f"waiting for {chart.name}")
            chart.await_running(kubectl)
        return changed

    def _dashboard(self, kubectl: Kubectl) -> bool:
        kind, repo, version = (self._setting(f"dashboard_{it}") for it in ("kind", "chart_repo", "chart_version"))
        chart = dashboard.chart(kind, self._placement(), repo, version) if kind != "none" else None
        return self._install(kubectl, dashboard.part(chart, self._setting("dashboard_access")), chart)

    def _volcano(self, kubectl: Kubectl) -> bool:
        repo, version = self._setting("volcano_chart_repo"), self._setting("volcano_chart_version")
        chart = volcano.chart(self._placement(), repo, version) if self._setting("volcano_enabled") else None
        changed = self._install(kubectl, volcano.part(chart), chart)
        if chart and not (changed and self.check_mode):
            changed |= volcano.open_queue(kubectl)
        return changed

    def _gpu_hosts(self) -> dict[str, Any]:
        members = {name: self.cluster["hosts"][name] for name in self.cluster["k3s"]["names"]}
        return {
            name: facts
            for name, facts in members.items()
            if device_plugin.cards(facts) and self.setting(name, "nvidia_device_plugin_enabled")
        }

    def _without_toolkit(self) -> list[str]:
        return [name for name, facts in self._gpu_hosts().items() if not facts["k3s"]["nvidia_toolkit"]]

    def _device_plugin(self, kubectl: Kubectl) -> bool:
        hosts = self._gpu_hosts()
        problems = {name: device_plugin.toolkit_problem(name, facts) for name, facts in hosts.items()}
        wanted = {
            self.cluster["k3s"]["names"][name]: device_plugin.GpuNode(
                name,
                device_plugin.cards(facts),
                device_plugin.Sharing(self.setting(name, "nvidia_device_plugin_time_slices"), bool(facts["jetson"])),
            )
            for name, facts in hosts.items()
            if not problems[name]
        }
        changed = device_plugin.converge(kubectl, wanted, self._setting("nvidia_device_plugin_image"))
        if any(problems.values()):
            raise HerdError("\n".join(filter(None, problems.values())))
        return changed
