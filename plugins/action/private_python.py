"""Give a host whose own Python is too old for Ansible a newer one, beside the system's."""

from typing import Any

from llamaherd.remote import conda

from ..plugin_utils.action import ClusterAction

_PYTHON = "python=3.12"
_SURVEY = 'uname -m; getconf GNU_LIBC_VERSION; [ ! -x "$1" ] || echo present'


class ActionModule(ClusterAction):
    def execute(self, **arguments: Any) -> dict[str, Any]:
        host = self.remote(self.host)
        prefix = f"{host.data_dir}/python"
        python = f"{prefix}/bin/python3"
        arch, _, glibc, *present = host.shell(_SURVEY, python).split()
        if not present and not self.check_mode:
            self.progress(self.host, "installing a private Python")
            channel = self.setting(self.host, "llama_cpp_conda_channel")
            conda.provide(conda.Target(host, arch, glibc, channel), [_PYTHON], prefix)
        return {"changed": not present, "python": python}
