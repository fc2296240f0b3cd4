"""The base of our action plugins, and the only file in plugin_utils that imports Ansible."""

import json
import os
import signal
import threading
import time
from functools import cached_property
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.plugins.action import ActionBase
from ansible.plugins.loader import become_loader, connection_loader
from ansible.utils.display import Display

from llamaherd.errors import HerdError, Refusal
from llamaherd.llama_cpp.source import Source
from llamaherd.progress import progress_line
from llamaherd.remote import lock
from llamaherd.remote.host import KEEP_ALIVE, Remote
from llamaherd.remote.store import Records, Store
from llamaherd.settings import defaults, specs

# ssh also asks it whether to trust an unknown host key.
_ASKPASS = """#!/bin/sh
case "$1" in *yes/no*) echo no ;; *) printf '%s\\n' "$LLAMAHERD_SSH_PASSWORD" ;; esac
"""


class ClusterAction(ActionBase):
    """Gives `execute` the whole inventory: each host's settings, its probe, and a way to run commands on it."""

    _requires_connection = False

    def execute(self, **arguments: Any) -> dict[str, Any]:
        raise NotImplementedError

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        self.task_vars = task_vars or {}
        self._remotes: dict[str, Remote] = {}
        self._hostvars: dict[str, Any] = {}
        threading.Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()
        try:
            result = self.execute(**plain(self._task.args))
        except HerdError as error:
            return {"failed": True, "msg": str(error), "refused": isinstance(error, Refusal)}
        for notice in result.get("notices", []):
            Display().warning(notice)
        return result

    @property
    def check_mode(self) -> bool:
        return bool(self._task.check_mode)

    @property
    def host(self) -> str:
        """The host that this task runs for."""
        return str(self.task_vars["inventory_hostname"])

    @property
    def hosts_in_play(self) -> list[str]:
        """The hosts that --limit leaves us free to change."""
        # Not ansible_play_hosts: when a run_once task fails and is rescued, that loses every host but one.
        away = self.hosts_away
        return [str(name) for name in self.task_vars["ansible_play_hosts_all"] if name not in away]

    @property
    def hosts_away(self) -> list[str]:
        """The hosts that preflight, if it has run, has told this run to go without."""
        cluster = self.task_vars.get("ansible_facts", {}).get("llamaherd_cluster", {})
        return [str(name) for name in (*cluster.get("untouched", []), *cluster.get("departed", []))]

    def group(self, name: str) -> list[str]:
        return [str(host) for host in self.task_vars["groups"].get(name, [])]

    @property
    def controller(self) -> str:
        return self.group("controller")[0]

    @cached_property
    def cluster(self) -> dict[str, Any]:
        """What preflight found out about every host."""
        return dict(plain(self.task_vars["ansible_facts"]["llamaherd_cluster"]))

    def variables(self, host: str) -> Any:
        if host not in self._hostvars:
            self._hostvars[host] = self.task_vars["hostvars"][host]
        return self._hostvars[host]

    def setting(self, host: str, name: str) -> Any:
        """A role variable as the inventory sets it for any host."""
        return typed(name, plain(self.variables(host).get(name, defaults()[name])))

    def settings(self, host: str, prefix: str) -> dict[str, Any]:
        return {name: self.setting(host, name) for name in defaults() if name.startswith(prefix)}

    @cached_property
    def store(self) -> Store:
        return Store(self.remote(self.controller), self.setting(self.controller, "llamaherd_store_dir"))

    @cached_property
    def state(self) -> Records:
        controller = self.remote(self.controller)
        return Records(controller, f"{controller.data_dir}/state")

    @property
    def cache_dir(self) -> Path:
        """The control machine's disposable files about this cluster."""
        given = self.setting(self.controller, "inference_contacts_dir")
        return Path(given or f"{self.task_vars['inventory_dir']}/.llamaherd")

    @cached_property
    def source(self) -> Source:
        names = ("llama_cpp_source", "llama_cpp_git_url", "llama_cpp_source_sha256")
        return Source(*(self.setting(self.group("nodes")[0], name) for name in names))

    def hold_lock(self) -> None:
        """Keep other runs out until this ansible-playbook ends."""
        if not self.check_mode:
            lock.hold(self.remote(self.controller), os.getppid())

    def mount_dir(self, host: str) -> str | None:
        """Where `host` reads the store over NFS, if it does."""
        uses_nfs = self.cluster["hosts"][host]["route"] == "nfs"
        return str(self.setting(host, "llamaherd_mount_dir")) if uses_nfs else None

    def progress(self, host: str, text: str) -> None:
        """Tell the user what a long task is doing; the CLI shows it on that host's row."""
        Display().display(progress_line(host, text))

    def remote(self, host: str) -> Remote:
        """Reach any host as Ansible would, sharing its SSH connection. Call this outside of threads."""
        if host not in self._remotes:
            ssh, env = self._ssh_command(host)
            sudo = become_loader.get("sudo")
            sudo.set_options(var_options=self._options(host, "become", "sudo"))
            self._remotes[host] = Remote(
                name=host,
                ssh=ssh,
                data_dir=self.setting(host, "llamaherd_data_dir"),
                sudo=self._becomes(host, ssh),
                sudo_password=sudo.get_option("become_pass") or self._play_context.become_pass,
                env=env,
                has_own_users=self.setting(host, "inference_runtime") != "process",
            )
        return self._remotes[host]

    def _becomes(self, host: str, ssh: list[str]) -> bool:
        is_root = 'User="root"' in ssh if ssh else os.geteuid() == 0
        wanted = self.variables(host).get("ansible_become", self._task.become)
        return not is_root and str(wanted).lower() in ("true", "yes", "1")

    def _options(self, host: str, plugin_type: str, plugin: str) -> dict[str, Any]:
        variables = self.variables(host)
        names = constants.config.get_plugin_vars(plugin_type, plugin)
        return {name: plain(variables[name]) for name in names if name in variables}

    def ssh_extra_args(self, host: str) -> str:
        """For Ansible's own connections. Our keep-alives come last, since SSH takes an option's first value."""
        ours, given = " ".join(KEEP_ALIVE), str(self._ssh_connection(host).get_option("ssh_extra_args") or "")
        return f"{given.removesuffix(ours)} {ours}".strip()

    def _ssh_connection(self, host: str) -> Any:
        connection = connection_loader.get("ssh", self._play_context)
        connection.set_options(var_options=self._options(host, "connection", "ssh"))
        return connection

    def _ssh_command(self, host: str) -> tuple[list[str], dict[str, str]]:
        variables = self.variables(host)
        if variables.get("ansible_connection") in ("local", "ansible.builtin.local"):
            return [], {}
        connection = self._ssh_connection(host)
        connection.set_option("password_mechanism", "ssh_askpass")
        connection.set_option("verbosity", 0)
        connection.host = connection.get_option("host")
        # The play context describes the task's own host, so only a password typed at the prompt may come from it.
        typed = None if "ansible_password" in self.variables(self.host) else self._play_context.password
        password = connection.get_option("password") or typed
        connection._play_context = self._play_context.copy()
        connection._play_context.password = password
        ssh = [part.decode() for part in connection._build_command("ssh", "ssh", "-T", connection.host)]
        return ssh, _askpass(password) if password else {}


def _end_with_parent(parent: int) -> None:
    """A task outlives an ansible-playbook that is killed, and would go on changing the cluster unseen."""
    while os.getppid() == parent:
        time.sleep(0.5)
    if os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGTERM)
    os._exit(1)


def _askpass(password: str) -> dict[str, str]:
    script = Path(constants.DEFAULT_LOCAL_TMP, f"askpass-{os.getpid()}")
    script.write_text(_ASKPASS)
    script.chmod(0o700)
    return {"SSH_ASKPASS": str(script), "SSH_ASKPASS_REQUIRE": "force", "LLAMAHERD_SSH_PASSWORD": str(password)}


def plain(value: Any) -> Any:
    """Ansible's lazy, tagged values as ordinary data."""
    return json.loads(json.dumps(value, default=str))


def typed(name: str, value: Any) -> Any:
    """`value` as its role's argument spec reads it: in an INI file, false and 1.5 may be text."""
    if name == "llamaherd_models":  # the catalog's own check says more
        return value
    spec = specs()[name]
    # As a path it would have ~ expanded on the wrong machine.
    spec = {**spec, "type": "str"} if spec["type"] == "path" else spec
    result = ArgumentSpecValidator({name: spec}).validate({name: value})
    if result.error_messages:
        expected = f"one of {', '.join(map(str, spec['choices']))}" if "choices" in spec else f"a {spec['type']}"
        raise HerdError(f"{value!r} will not do. Give {expected}.")
    return result.validated_parameters[name]
