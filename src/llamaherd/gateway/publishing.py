"""Point the gateway at a plan: stage its files on the controller, then switch to them."""

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from llamaherd.digest import digest
from llamaherd.errors import HerdError, Refusal

from . import files, web_chat

if TYPE_CHECKING:
    from ansible_collections.llamaherd.cluster.plugins.plugin_utils.action import ClusterAction

RECORD = "gateway.json"
_ATTEMPTS = 10
_UNIT = "/etc/systemd/system/llamaherd-gateway.service"

# A staged configuration is removed last, so one that is still there means that a switch was cut short.
_IS_CURRENT = """
if cmp -s - "$1/gateway.cfg" && printf %s "$3" | cmp -s - "$2" && [ ! -e "$1/gateway.cfg.next" ] &&
  systemctl -q is-enabled llamaherd-gateway && systemctl -q is-active llamaherd-gateway
then echo current; fi
"""
_VALIDATE = 'cd "$1"; /usr/sbin/haproxy -c -f gateway.cfg.new >&2; mv gateway.cfg.new gateway.cfg.next'
# A reload lets running streams finish.
_SWITCH = """
cd "$1"; [ -e gateway.cfg.next ] || exit 0
cp -p gateway.cfg.next gateway.cfg.new; sync gateway.cfg.new; mv gateway.cfg.new gateway.cfg
verb=reload-or-restart
cmp -s gateway.service "$2" || { install -m 644 gateway.service "$2"; systemctl daemon-reload; verb=restart; }
systemctl -q is-enabled llamaherd-gateway || systemctl -q enable llamaherd-gateway
systemctl "$verb" llamaherd-gateway
rm gateway.cfg.next
"""


def listener(name: str, host: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Where the gateway listens. `tunnel` means that clients get there over SSH."""
    port, pem = settings["gateway_port"], settings["gateway_tls_pem"]
    if settings["gateway_public"] and not pem:
        raise Refusal(f"{name}: gateway_public would send the API key in the clear. Set gateway_tls_pem too.")
    tunnel, scheme = host["public"] and not settings["gateway_public"], "https" if pem else "http"
    # Never the wildcard by default: an interface with a public address may come up later.
    addresses = ["0.0.0.0"] if settings["gateway_public"] else ["127.0.0.1", *([] if tunnel else [host["address"]])]
    return {
        "addresses": list(dict.fromkeys(addresses)),
        "port": port,
        "tunnel": tunnel,
        "url": f"{scheme}://{'127.0.0.1' if tunnel else settings['gateway_hostname'] or host['address']}:{port}",
        "local_url": f"{scheme}://127.0.0.1:{port}",
    }


def publish(action: "ClusterAction", plan: Mapping[str, Any]) -> bool:
    """Make the gateway run and route to the plan's `models`, and say whether that took a change."""
    commands = prepare(action, plan)
    for command in [] if action.check_mode else commands:
        action.remote(action.controller).run(command)
    return bool(commands)


def prepare(action: "ClusterAction", plan: Mapping[str, Any]) -> list[list[str]]:
    """Write and validate the files for a plan, unless the gateway serves it already. What runs is not touched.

    The result is the commands that switch to them, for root on the controller. They may be repeated.
    """
    remote, hosts = action.remote(action.controller), action.cluster["hosts"]
    settings, unit = action.settings(action.controller, "gateway_"), files.unit(remote.data_dir)
    text = files.configuration(plan, hosts, settings, _listener_of(action), remote.data_dir, _pages(action))
    if remote.shell(_IS_CURRENT, remote.data_dir, _UNIT, unit, stdin=text.encode()):
        return []
    if not action.check_mode:
        remote.write(f"{remote.data_dir}/gateway.service", unit.encode())
        remote.write(f"{remote.data_dir}/gateway.cfg.new", text.encode())
        remote.shell(_VALIDATE, remote.data_dir)
    return [["sh", "-ec", _SWITCH, "sh", remote.data_dir, _UNIT]]


def prove(action: "ClusterAction", plan: Mapping[str, Any], is_changed: bool) -> None:
    """Reach every model through the gateway, unless that was done for these routes; then record where it listens."""
    models, remote = plan.get("models", {}), action.remote(action.controller)
    routes = digest([entry["replicas"] for entry in models.values()])
    record = {**_listener_of(action), "proved": routes, "web_chat": bool(_pages(action))}
    if not is_changed and action.state.read(RECORD) == record:
        return
    # A head answers /props whatever its kind of model, and however many requests are waiting.
    paths = ["/v1/models", *(f"/props?model={quote(name, safe='')}" for name in models)]
    requests = [{"url": record["local_url"] + path, "body": None} for path in paths]
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            remote.node("send", requests=requests, at_once=len(requests))
            break
        except HerdError as error:
            if attempt == _ATTEMPTS:
                log = remote.shell("journalctl -o cat -n 8 -u llamaherd-gateway")
                raise HerdError(f"The gateway does not serve. {error}\nIts last lines:\n{log}") from None
            time.sleep(1)
    action.state.write(RECORD, record)


def _pages(action: "ClusterAction") -> dict[str, int]:
    is_wanted = action.setting(action.controller, "gateway_web_chat")
    return web_chat.installed(action.remote(action.controller)) if is_wanted else {}


def _listener_of(action: "ClusterAction") -> dict[str, Any]:
    name = action.controller
    return listener(name, action.cluster["hosts"][name], action.settings(name, "gateway_"))
