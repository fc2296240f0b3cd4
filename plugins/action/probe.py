"""Look at one host. Trouble becomes a fact and not a failure, so that preflight can report every host's at once."""

from dataclasses import replace
from typing import Any

from ansible.errors import AnsibleError
from ansible.release import __version__ as ansible_core

from ..module_utils.errors import HerdError, Refusal
from ..plugin_utils import ownership, trusted_folders
from ..plugin_utils.action import ClusterAction
from ..plugin_utils.preflight import access, inventory
from ..plugin_utils.versions import version


class ActionModule(ClusterAction):
    def execute(self, **_: Any) -> dict[str, Any]:
        sight, probe, problem, answers = None, None, "", True
        try:
            sight = self._look(self._pythons())
            self._check_folders()
            if not sight["python"]:
                sight = self._look([self._private_python()])
            if sight["python"] and sight["os"]["id"]:
                probe = self._probe(sight["python"])
        except (HerdError, AnsibleError) as error:
            problem, answers = str(error).removeprefix(f"{self.host}: "), not isinstance(error, access.Silence)
        needs_python = bool(sight and not sight["python"])
        visit = {"sight": sight, "problem": problem, "answers": answers, "needs_python": needs_python}
        visit["ssh_extra_args"] = self.ssh_extra_args(self.host)
        return {"changed": False, "ansible_facts": {"llamaherd_visit": visit, "llamaherd_probe": probe}}

    def _look(self, pythons: list[str]) -> access.Sight:
        if problem := next(inventory.connection_problems(self.variables(self.host)), None):
            raise Refusal(problem)
        return access.look(replace(self.remote(self.host), sudo=False), pythons, version(ansible_core))

    def _pythons(self) -> list[str]:
        named = str(self.variables(self.host).get("ansible_python_interpreter", "auto"))
        return access.PYTHONS if named.startswith("auto") else [named, *access.PYTHONS]

    def _private_python(self) -> str:
        remote = self.remote(self.host)
        ownership.refuse_strangers(remote, ownership.PYTHON)
        trusted_folders.check(remote, None, f"{remote.data_dir}/python")
        return f"{remote.data_dir}/python/bin/python3"

    def _check_folders(self) -> None:
        remote, is_controller = self.remote(self.host), self.host in self.group("controller")
        access.check_sudo(remote)
        folders = {name: self.setting(self.host, name) for name in ("llamaherd_data_dir", "llamaherd_store_dir")}
        if not any(map(inventory.folder_problem, folders.values())):  # or else preflight says what is wrong
            trusted_folders.check(remote, folders["llamaherd_store_dir"] if is_controller else None)
            ownership.refuse_strangers(remote)

    def _probe(self, python: str) -> Any:
        arguments = {"data_dir": self.setting(self.host, "llamaherd_data_dir")}
        if self.host in self.group("controller"):
            arguments["store_dir"] = self.setting(self.host, "llamaherd_store_dir")
        task_vars = {**self.task_vars, "ansible_python_interpreter": python}
        result = self._execute_module("llamaherd.cluster.probe", arguments, task_vars=task_vars)
        if result.get("failed"):
            raise HerdError(f"the probe failed: {result.get('msg')} {result.get('module_stderr', '')}".strip())
        return result["ansible_facts"]["llamaherd_probe"]
