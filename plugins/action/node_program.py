"""Install llamaherd-node and its folders on every host whose services may change."""

import hashlib
from typing import Any

from llamaherd.node.service import USER
from llamaherd.remote.host import Remote, in_parallel
from llamaherd.remote.programs import node_program

from ..plugin_utils.action import ClusterAction

# The service's group may read the key, and the login user's group the logs. A folder with other secrets stays as it is.
_MAKE_FOLDERS = """
umask 022; mkdir -p "$1"; cd "$1"
ls -A secrets 2> /dev/null | grep -qvx api_key || install -d -m 750 ${2:+-g "$2"} secrets
install -d -m 2755 -g "$3" run
"""
_CHECKSUM = (
    'cd "$1" 2>/dev/null && [ -d secrets ] && [ "$(stat -c %g run)" = "$2" ] && sha256sum < bin/llamaherd-node || :'
)


class ActionModule(ClusterAction):
    def execute(self, **_: Any) -> dict[str, Any]:
        hosts = self.cluster["hosts"]
        group = USER if self.setting(self.controller, "inference_runtime") != "process" else ""

        def install(remote: Remote) -> bool:
            program, login_group = node_program(hosts[remote.name]["python"]), str(hosts[remote.name]["login"]["gid"])
            differs = hashlib.sha256(program).hexdigest() not in remote.shell(_CHECKSUM, remote.data_dir, login_group)
            if differs and not self.check_mode:
                remote.shell(_MAKE_FOLDERS, remote.data_dir, group, login_group)
                remote.write(remote.node_program, program, 0o755)
            return differs

        remotes = [self.remote(name) for name in (*self.hosts_in_play, *self.cluster["vacating"])]
        return {"changed": any(in_parallel(install, remotes))}
