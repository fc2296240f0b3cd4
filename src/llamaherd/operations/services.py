"""What serving needs around it: llamaherd-node, the gateway, the control machine's cache, and stopping it all."""

import hashlib
from functools import partial

from llamaherd.cluster.api_key import stored_api_key
from llamaherd.cluster.play import Play, Result
from llamaherd.errors import HerdError
from llamaherd.gateway import web_chat
from llamaherd.gateway.publishing import Gateway
from llamaherd.kubernetes import pods
from llamaherd.kubernetes.kubectl import Kubectl
from llamaherd.node.service import USER
from llamaherd.remote import programs, trusted_folders
from llamaherd.remote.connections import Connections
from llamaherd.remote.host import Remote, in_parallel
from llamaherd.scheduler import reconciler

# The service's group may read the key, and the login user's group the logs. A folder with other secrets stays as it is.
_MAKE_FOLDERS = """
umask 022; mkdir -p "$1"; cd "$1"
ls -A secrets 2> /dev/null | grep -qvx api_key || install -d -m 750 ${2:+-g "$2"} secrets
install -d -m 2755 -g "$3" run
"""
_CHECKSUM = (
    'cd "$1" 2>/dev/null && [ -d secrets ] && [ "$(stat -c %g run)" = "$2" ] && sha256sum < bin/llamaherd-node || :'
)
_STOP_GATEWAY = """
if systemctl -q is-active llamaherd-gateway || systemctl -q is-enabled llamaherd-gateway 2>/dev/null; then
  echo changed; [ "$1" ] || systemctl -q disable --now llamaherd-gateway
fi
"""


def node_program(play: Play) -> Result:
    def install(remote: Remote) -> bool:
        facts = play.cluster["hosts"][remote.name]
        program, login_group = programs.node_program(facts["python"]), str(facts["login"]["gid"])
        differs = hashlib.sha256(program).hexdigest() not in remote.shell(_CHECKSUM, remote.data_dir, login_group)
        if differs and not play.check_mode:
            remote.shell(_MAKE_FOLDERS, remote.data_dir, USER * remote.has_own_users, login_group)
            remote.write(remote.node_program, program, 0o755)
        return differs

    return {"changed": any(in_parallel(install, list(map(play.remote, play.hosts + play.cluster["vacating"]))))}


def gateway(play: Play) -> Result:
    plan, endpoint, notices = reconciler.applied_plan(play.state), Gateway(play), []
    changed = endpoint.publish(plan)
    if play.setting("gateway_web_chat") and not web_chat.installed(play.store.host):
        try:
            if not play.check_mode:
                channel = play.setting("llama_cpp_conda_channel")
                web_chat.install(play.store, channel, partial(play.progress, play.controller))
                endpoint.publish(plan)
            changed = True
        except (HerdError, OSError) as error:
            if web_chat.installed(play.store.host):
                raise
            advice = "The API is served. The next `up` tries again, unless you set gateway_web_chat: false."
            notices.append(f"There is no web chat. {error}\n{advice}")
    return {"changed": changed, "diff": endpoint.diffs, "notices": notices}


def cache_connections(play: Play) -> Result:
    """A disposable cache is no change to the cluster."""
    if not play.check_mode:
        remotes = list(map(play.remote, play.members))
        ssh, data_dirs = {it.name: list(it.ssh) for it in remotes}, {it.name: it.data_dir for it in remotes}
        Connections(play.controller, ssh, data_dirs, play.store.folder).save(play.cache_dir, stored_api_key(play.state))
    return {}


def stop(play: Play) -> Result:
    """On every host that can be reached. The plan stays, so the next `up` measures nothing."""
    play.hold_lock()
    runtime, failures, applied = play.setting("inference_runtime"), [], play.state.read(reconciler.RECORD) or {}

    def stop_services(remote: Remote) -> bool:
        try:
            trusted_folders.check(remote)
            return remote.exists(remote.node_program) and remote.node("stop", runtime=runtime, check=play.check_mode)
        except HerdError as error:
            if remote.name not in applied.get("absent", {}):  # or else it has no part in the plan
                failures.append(str(error))
            return False

    changed = any(in_parallel(stop_services, list(map(play.remote, play.hosts))))
    if play.manages_hosts and play.controller in play.hosts:
        changed |= bool(play.remote(play.controller).shell(_STOP_GATEWAY, "check" * play.check_mode))
    if applied and not play.check_mode:
        play.state.write(reconciler.RECORD, {**applied, "serving": False})
    if failures:
        raise HerdError("\n".join([*failures, "The other hosts have stopped. Run this again when these are back."]))
    spare = {
        it["name"] for host, listed in applied.get("services", {}).items() if host not in play.hosts for it in listed
    }
    try:
        kubectl = Kubectl.of(play)
        return {"changed": bool(kubectl and kubectl.sync(pods.part(), spare and {*spare, pods.SECRET})) or changed}
    except HerdError as error:
        return {"changed": changed, "notices": [f"Everything has stopped, but idle pods may be left: {error}"]}
