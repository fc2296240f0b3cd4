"""Look at one host. Trouble becomes a fact and not a failure, so that preflight can report every host's at once."""

from dataclasses import replace
from typing import Any

from ansible.errors import AnsibleError
from ansible.release import __version__ as ansible_core

from llamaherd.cluster.preflight import access, inventory
from llamaherd.errors import HerdError, Refusal
from llamaherd.remote import ownership, programs, trusted_folders
from llamaherd.versions import version

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    def execute(self, **_: Any) -> dict[str, Any]:
        first_look, probe, problem, answers = None, None, "", True
        try:
            first_look = self._look(self._pythons())
            self._check_folders()
            if not first_look["python"]:
                first_look = self._look([self._private_python()])
            if first_look["python"] and first_look["os"]["id"]:
                probe = self._probe(first_look["python"])
        except (HerdError, AnsibleError) as error:
            problem, answers = str(error).removeprefix(f"{self.host}: "), not isinstance(error, access.Silence)
        needs_python = bool(first_look and not first_look["python"])
        visit = {"sight": first_look, "problem": problem, "answers": answers, "needs_python": needs_python}
        visit["ssh_extra_args"] = self.ssh_extra_args(self.host)
        return {"changed": False, "ansible_facts": {"llamaherd_visit": visit, "llamaherd_probe": probe}}

    def _look(self, pythons: list[str]) -> access.FirstLook:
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
        store_dir = self.setting(self.host, "llamaherd_store_dir") if self.host in self.group("controller") else ""
        return programs.probe(self.remote(self.host), python, store_dir)
