"""Look at one host. Trouble becomes a fact and not a failure, so that preflight can report every host's at once."""

from dataclasses import replace
from typing import Any

from ansible.errors import AnsibleError
from ansible.release import __version__ as ansible_core

from ..module_utils.errors import HerdError, Refusal
from ..plugin_utils.action import ClusterAction
from ..plugin_utils.preflight import access, inventory
from ..plugin_utils.versions import version


class ActionModule(ClusterAction):
    def execute(self, **_: Any) -> dict[str, Any]:
        sight, probe, problem, answers = None, None, "", True
        try:
            sight = self._look()
            access.check_sudo(self.remote(self.host))
            if sight["python"] and sight["os"]["id"]:
                probe = self._probe(sight["python"])
        except (HerdError, AnsibleError) as error:
            problem, answers = str(error), not isinstance(error, access.Silence)
        needs_python = bool(sight and not sight["python"])
        visit = {"sight": sight, "problem": problem, "answers": answers, "needs_python": needs_python}
        return {"changed": False, "ansible_facts": {"llamaherd_visit": visit, "llamaherd_probe": probe}}

    def _look(self) -> access.Sight:
        variables = self.variables(self.host)
        if problem := next(inventory.connection_problems(variables), None):
            raise Refusal(problem)
        remote = self.remote(self.host)
        pythons = [*access.PYTHONS, f"{remote.data_dir}/python/bin/python3"]
        named = str(variables.get("ansible_python_interpreter", "auto"))
        if not named.startswith("auto"):
            pythons.insert(0, named)
        return access.look(replace(remote, sudo=False), pythons, version(ansible_core))

    def _probe(self, python: str) -> Any:
        arguments = {"data_dir": self.setting(self.host, "llamaherd_data_dir")}
        if self.host in self.group("controller"):
            arguments["store_dir"] = self.setting(self.host, "llamaherd_store_dir")
        task_vars = {**self.task_vars, "ansible_python_interpreter": python}
        result = self._execute_module("llamaherd.cluster.probe", arguments, task_vars=task_vars)
        if result.get("failed"):
            raise HerdError(f"the probe failed: {result.get('msg')} {result.get('module_stderr', '')}".strip())
        return result["ansible_facts"]["llamaherd_probe"]
