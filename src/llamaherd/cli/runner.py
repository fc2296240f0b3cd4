"""The one place that runs a playbook."""

import contextlib
import json
import os
import re
import shlex
import signal
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ansible_runner
import typer

from llamaherd.cluster.folder import Folder, user_cache
from llamaherd.errors import AddOnsFailed, HerdError, Refusal
from llamaherd.settings import COLLECTION

from .output import err, note
from .progress import Progress

_COLLECTIONS = Path(__file__).resolve().parents[2]
_FAILURES = ("runner_on_failed", "runner_on_unreachable")
# ansible-runner has the playbook ignore the hang-up that tells it that this process was killed.
_END_WITH_US = (
    "import os, signal, sys; signal.signal(signal.SIGHUP, signal.SIG_DFL); os.execvp(sys.argv[1], sys.argv[1:])"
)


@dataclass
class Outcome:
    """What the tasks returned, by task name, for the tasks that ran to a result."""

    results: dict[str, dict[str, Any]] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    refused: bool = False
    changed: bool = False
    warnings: list[str] = field(default_factory=list)
    only_add_ons: bool = False  # site.yml has carried on after each failure, and says so last

    def value(self, key: str) -> Any:
        """The last value that any task returned under `key`."""
        return next((result[key] for result in reversed(self.results.values()) if key in result), None)

    def record(self, event: dict[str, Any]) -> None:
        data = event.get("event_data", {})
        result = data.get("res") or {}
        if event["event"] in ("runner_on_ok", *_FAILURES):
            self.results[data["task"]] = result
            self.changed |= bool(result.get("changed"))
            is_message = data.get("task_action") == "ansible.builtin.debug" and "msg" in result
            notices = [result["msg"]] if is_message else result.get("notices", [])
            self.warnings += [text for text in notices if text not in self.warnings]
        if event["event"] in _FAILURES and not data.get("ignore_errors"):
            self.refused = bool(result.get("refused"))
            self.only_add_ons = data.get("task_action") == "ansible.builtin.fail" and not data.get("role")
            self.failures.append(_failure(event, result))


def _failure(event: dict[str, Any], result: dict[str, Any]) -> str:
    data = event["event_data"]
    if "refused" in result or data.get("task_action") == "ansible.builtin.fail":  # our own, which name their hosts
        return str(result["msg"])
    if "censored" in result:  # Ansible gives the cause apart from such a result, and for the first host only
        result = {"msg": re.split("Origin: |fatal: |failed: ", event.get("stdout", ""))[0].strip() or "failed"}
    failed = [result, *(it for it in result.get("results", []) if it.get("failed"))]
    details = "\n".join(str(it[key]) for it in failed for key in ("msg", "stderr") if it.get(key))
    return f"{data['host']}: {data['task']}: {details}"


class Runner:
    """Runs playbooks on one cluster folder, asking for its passwords at most once."""

    def __init__(self, folder: Folder, ask_become_pass: bool = False, ask_vault_pass: bool = False) -> None:
        self.folder = folder
        self.arguments: list[str] = []  # for every playbook
        self.shows_ansible = False  # its own output, in place of our progress
        self._passwords: dict[str, str] = {}
        if ask_become_pass or folder.mentions(rb"^\W*llamaherd_ask_become_pass\s*[:=]\s*\W?(?i:true|yes)"):
            self._passwords["become"] = typer.prompt("sudo password", hide_input=True, err=True)
        has_vault_source = {"ANSIBLE_VAULT_PASSWORD_FILE", "ANSIBLE_VAULT_IDENTITY_LIST"} & os.environ.keys()
        if ask_vault_pass or (sys.stdin.isatty() and not has_vault_source and folder.mentions(rb"\$ANSIBLE_VAULT;")):
            self._passwords["vault"] = typer.prompt("Vault password", hide_input=True, err=True)

    def run(self, playbook: str, *arguments: str, tolerate_refusal: bool = False, **variables: Any) -> Outcome:
        """Run playbooks/PLAYBOOK.yml with live progress. A failure is raised as HerdError or Refusal."""
        outcome, progress, log_path = Outcome(), Progress(), self.folder.cache / f"{playbook}.log"
        with (
            tempfile.TemporaryDirectory(dir=self.folder.cache) as scratch,
            log_path.open("w", buffering=1) as log,
            _restoring_signals(),
            progress.live if err.is_terminal and not self.shows_ansible else contextlib.nullcontext(),
        ):

            def handle(event: dict[str, Any]) -> bool:
                outcome.record(event)
                if not self.shows_ansible:
                    progress.show(event)
                elif event.get("stdout"):
                    note(event["stdout"])
                log.writelines(f"{line}\n" for line in event.get("stdout", "").splitlines())
                return False  # keeps ansible-runner from writing the event to disk

            job = ansible_runner.run(
                private_data_dir=scratch,
                project_dir=os.getcwd(),
                binary=sys.executable,
                cmdline=self._command_line(playbook, arguments, variables),
                envvars=_environment(self.folder, scratch),
                passwords={rf"(?i){kind} password.*:\s*$": secret for kind, secret in self._passwords.items()},
                settings={"pexpect_timeout": 0.2},
                suppress_env_files=True,
                event_handler=handle,
                quiet=True,
            )
        for warning in [] if self.shows_ansible else outcome.warnings:
            note(warning, "yellow")
        if job.status == "canceled":
            raise HerdError("Interrupted. Run the same command again to carry on.")
        if job.rc == 0 and not outcome.results:
            raise Refusal(f"{self.folder.path}: no host is in the group controller or nodes, or --limit matches none.")
        if job.rc == 0 or (outcome.refused and tolerate_refusal):
            return outcome
        if outcome.refused:
            raise Refusal("\n".join(outcome.failures))
        if not outcome.results:  # Ansible stopped before its first task, so the folder itself is at fault
            raise Refusal(log_path.read_text().strip())
        kind = AddOnsFailed if outcome.only_add_ons else HerdError
        raise kind("\n".join([*outcome.failures, f"The full log is in {log_path}"]))

    def _command_line(self, playbook: str, arguments: tuple[str, ...], variables: dict[str, Any]) -> str:
        words = ["-ISc", _END_WITH_US, "ansible-playbook", str(COLLECTION / "playbooks" / f"{playbook}.yml")]
        inventories = self.folder.inventories()
        if inventories[-1] != self.folder.path and not self.folder.is_local:
            variables = {**variables, "__llamaherd_folder": str(self.folder.path)}
        words += [word for path in inventories for word in ("--inventory", str(path))]
        words += [f"--ask-{kind}-pass" for kind in self._passwords]
        return shlex.join([*words, *self.arguments, "--extra-vars", json.dumps(_as_text(variables)), *arguments])


@contextlib.contextmanager
def _restoring_signals() -> Iterator[None]:
    """ansible-runner leaves its handlers behind, which would swallow every later Ctrl-C."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _as_text(value: Any) -> Any:
    """Mark every string so that Ansible never reads it as a template."""
    if isinstance(value, dict):
        return {key: _as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_text(item) for item in value]
    return {"__ansible_unsafe": value} if isinstance(value, str) else value


def _environment(folder: Folder, scratch: str) -> dict[str, str]:
    usual_collections = os.environ.get("ANSIBLE_COLLECTIONS_PATH", "~/.ansible/collections")
    preferences = {
        "ANSIBLE_FORKS": "32",
        "PYTHONWARNINGS": "ignore",  # libraries' deprecations would come before the message that matters
        "ANSIBLE_HOST_KEY_CHECKING": "True",  # ansible-runner would turn it off
    }
    if folder.is_local:  # which promises to write only in the user's cache and state folders
        preferences["ANSIBLE_HOME"] = str(user_cache() / "ansible")
    return {
        **{name: os.environ.get(name, value) for name, value in preferences.items()},
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "ANSIBLE_COLLECTIONS_PATH": os.pathsep.join([str(_COLLECTIONS), usual_collections]),
        "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "True",
        "ANSIBLE_CACHE_PLUGIN": "memory",
        "ANSIBLE_LOCAL_TEMP": scratch,
        "ANSIBLE_NOCOLOR": "True",
        "ANSIBLE_FORCE_COLOR": "False",
    }
