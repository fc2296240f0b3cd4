"""The base of our action plugins: it hands the task's play to an operation of the package `llamaherd`."""

import inspect
import json
import os
import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from llamaherd.cluster.play import NEEDS_PREFLIGHT, Play, Result
from llamaherd.errors import HerdError, Refusal
from llamaherd.progress import progress_line


class ClusterAction(ActionBase):
    _requires_connection = False
    operation: Callable[..., Result]

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> Result:
        super().run(tmp, task_vars)
        threading.Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()
        try:
            call = inspect.signature(self.operation).bind(self._play(task_vars or {}), **plain(self._task.args))
        except TypeError as error:
            return {"failed": True, "msg": f"{error}. See `ansible-doc {self._task.action}`."}
        try:
            result = self.operation(*call.args, **call.kwargs)
        except HerdError as error:
            return {"failed": True, "msg": str(error), "refused": isinstance(error, Refusal)}
        for notice in result.get("notices", []):
            Display().warning(notice)
        return {"changed": False, **result}

    def _play(self, task_vars: dict[str, Any]) -> Play:
        def registered(host: str, name: str) -> Any:
            if name not in (variables := task_vars["hostvars"][host]):
                raise Refusal(NEEDS_PREFLIGHT)
            return plain(variables[name])

        return Play(
            host=str(task_vars["inventory_hostname"]),
            groups=plain(task_vars["groups"]),
            registered=registered,
            facts=plain(task_vars["ansible_facts"].get("llamaherd_cluster")),
            folder=Path(task_vars.get("__llamaherd_folder") or task_vars.get("inventory_dir") or ""),
            check_mode=bool(self._task.check_mode),
            diff_mode=bool(self._task.diff),
            progress=lambda host, text: Display().display(progress_line(host, text)),
        )


def _end_with_parent(parent: int) -> None:
    """A task outlives an ansible-playbook that is killed, and would go on changing the cluster unseen."""
    while os.getppid() == parent:
        time.sleep(0.5)
    if os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGTERM)
    os._exit(1)


def plain(value: Any) -> Any:
    """Ansible's lazy, tagged values as ordinary data."""
    return json.loads(json.dumps(value, default=str))
