"""Only a host's own task, or one that is delegated to it, sees its variables with Ansible's whole precedence."""

import contextlib
from typing import Any

from ansible.errors import AnsibleError
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.plugins.action import ActionBase

from llamaherd.cluster.preflight import variables
from llamaherd.errors import HerdError
from llamaherd.remote.host import KEEP_ALIVE
from llamaherd.settings import defaults, specs

from ..plugin_utils.action import plain
from ..plugin_utils.connection import remote_of


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        other, connection = self._task.delegate_to, self._connection
        host = str(other or task_vars["inventory_hostname"])
        scope = task_vars["ansible_delegated_vars"][other] if other else task_vars
        templar = self._templar.copy_with_new_env(available_variables={**scope, "inventory_hostname": host})
        for plugin in filter(None, (connection, connection.become)) if other else ():
            _template_again(plugin, scope, templar)

        def value_of(name: str) -> Any:
            try:
                return typed(name, plain(templar.template(scope[name])))
            except AnsibleError as error:
                raise HerdError(str(error)) from None

        environment = {name: value for it in self._task.environment or [] for name, value in it.items()}
        remote = remote_of(host, connection, environment)
        found = variables.read(remote, set(scope) - set(scope.get("ansible_facts", {})), value_of, not other)
        # A role's default is no choice of the user's, but the same value in the inventory is.
        found["given"] += defaults().keys() & set(task_vars["hostvars"][host])
        if connection.transport not in ("ssh", "local"):
            reason = f"ansible_connection is {connection.transport}. llamaherd works only with ssh or local."
            found["invalid"]["ansible_connection"] = reason
        extra_args = str((remote.ssh and connection.get_option("ssh_extra_args")) or "")
        if remote.ssh and connection.get_option("private_key"):  # Ansible hands it to the agent on first use
            with contextlib.suppress(AnsibleError):
                connection.exec_command("true", sudoable=False)
        ours = " ".join(KEEP_ALIVE)
        return {"changed": False, **found, "ssh_extra_args": f"{extra_args.removesuffix(ours)} {ours}".strip()}


def _template_again(plugin: Any, scope: dict[str, Any], templar: Any) -> None:
    """Delegation leaves inventory_hostname at the task's own host, which could give that one's address or password."""
    for option, definition in plugin.option_definitions.items():
        for name in (it["name"] for it in definition.get("vars", []) if it["name"] in scope):
            if (value := templar.template(scope[name])) != scope[name]:
                plugin.set_option(option, value)


def typed(name: str, value: Any) -> Any:
    """`value` as its role's argument spec reads it: in an INI file, false and 1.5 may be text."""
    if name == "llamaherd_models" or repr(value) == repr(defaults()[name]):  # the catalog's own check says more
        return value
    spec = specs()[name]
    # As a path it would have ~ expanded on the wrong machine.
    spec = {**spec, "type": "str"} if spec["type"] == "path" else spec
    result = ArgumentSpecValidator({name: spec}).validate({name: value})
    if result.error_messages:
        expected = f"one of {', '.join(map(str, spec['choices']))}" if "choices" in spec else f"a {spec['type']}"
        raise HerdError(f"{value!r} will not do. Give {expected}.")
    return result.validated_parameters[name]
