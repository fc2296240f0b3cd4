"""Set power caps and modes. The probe has seen what they are, so a host with nothing to change is not visited."""

from typing import Any

from llamaherd.cluster.power import scripts
from llamaherd.cluster.power.decision import Decision, decide
from llamaherd.cluster.preflight.findings import Findings, refusal_text
from llamaherd.errors import Refusal
from llamaherd.remote.host import in_parallel

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    def execute(self, **_: Any) -> dict[str, Any]:
        decisions, notices = self._decide(), Findings()
        for name, decision in decisions.items():
            notices.add(name, decision.notices)
        due = {name: (self.remote(name), decision) for name, decision in decisions.items() if decision.is_due}
        if not self.check_mode:
            in_parallel(lambda work: scripts.carry_out(*work), due.values())
        switched_mode = any(decision.now.mode for decision in decisions.values())
        return {"changed": bool(due), "switched_mode": switched_mode, "notices": notices.lines()}

    def _decide(self) -> dict[str, Decision]:
        decisions, problems = {}, Findings()
        names = ("power_gpu_watts", "power_gpu_watts_by_card", "power_jetson_mode", "llama_cpp_exclude_gpus")
        for host in self.hosts_in_play:
            try:
                decisions[host] = decide(self.cluster["hosts"][host], *(self.setting(host, name) for name in names))
                if decisions[host].is_due and self.setting(self.controller, "inference_runtime") == "process":
                    raise Refusal("power settings need root and systemd. Make a cluster with `llamaherd init`.")
            except Refusal as refusal:
                problems.add(host, [str(refusal)])
        if problems.lines():
            raise Refusal(refusal_text(problems.lines()))
        return decisions
