"""Point the gateway at a plan: stage its files on the controller, then switch to them."""

import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from llamaherd.cluster.api_key import api_key, install_key
from llamaherd.cluster.play import Diff, Play, diffs
from llamaherd.digest import digest
from llamaherd.errors import HerdError, Refusal
from llamaherd.node.probe.facts import HostFacts
from llamaherd.node.records import Listener
from llamaherd.scheduler.applied import AppliedPlan
from llamaherd.settings import defaults

from . import files, web_chat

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


def listener(name: str, host: HostFacts, settings: Mapping[str, Any]) -> Listener:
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


def listener_of(play: Play) -> Listener:
    return listener(play.controller, play.cluster["hosts"][play.controller], _settings(play))


class Gateway:
    def __init__(self, play: Play) -> None:
        self.play, self.controller = play, play.remote(play.controller)
        self.diffs: list[Diff] = []

    def publish(self, plan: AppliedPlan) -> bool:
        """Make the gateway run and route to the plan's `models`, and say whether that took a change."""
        commands = self.prepare(plan)
        if not self.play.check_mode:
            for command in commands:
                self.controller.run(command)
            self._prove(plan, bool(commands))
        return bool(commands)

    def prepare(self, plan: AppliedPlan) -> list[list[str]]:
        """Write and validate the files for a plan, unless the gateway serves it already. What runs is not touched.

        The result is the commands that switch to them, for root on the controller. They may be repeated.
        """
        play, remote, data_dir = self.play, self.controller, self.controller.data_dir
        unit = files.unit(data_dir)
        text = files.configuration(
            plan, play.cluster["hosts"], _settings(play), listener_of(play), data_dir, self._pages()
        )
        if remote.shell(_IS_CURRENT, data_dir, _UNIT, unit, stdin=text.encode()):
            return []
        if play.diff_mode:
            wanted = {f"{data_dir}/gateway.cfg": text, _UNIT: unit}
            self.diffs += diffs(remote.name, {it: remote.read(it) for it in wanted}, wanted)
        if not play.check_mode:
            if not remote.exists(f"{data_dir}/secrets/api_key"):
                install_key(remote, api_key(play.state))
            remote.write(f"{data_dir}/gateway.service", unit.encode())
            remote.write(f"{data_dir}/gateway.cfg.new", text.encode())
            remote.shell(_VALIDATE, data_dir)
        return [["sh", "-ec", _SWITCH, "sh", data_dir, _UNIT]]

    def _prove(self, plan: AppliedPlan, is_changed: bool) -> None:
        """Reach every model through the gateway, unless done for these routes; then record where it listens."""
        models, where = plan.get("models", {}), listener_of(self.play)
        routes = digest([entry["replicas"] for entry in models.values()])
        record = {**where, "proved": routes, "web_chat": bool(self._pages())}
        if not is_changed and self.play.state.read(RECORD) == record:
            return
        # A head answers /props whatever its kind of model, and however many requests are waiting.
        paths = ["/v1/models", *(f"/props?model={quote(name, safe='')}" for name in models)]
        requests = [{"url": where["local_url"] + path, "body": None} for path in paths]
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                self.controller.node("send", requests=requests, at_once=len(requests))
                break
            except HerdError as error:
                if attempt == _ATTEMPTS:
                    log = self.controller.shell("journalctl -o cat -n 8 -u llamaherd-gateway")
                    raise HerdError(f"The gateway does not serve. {error}\nIts last lines:\n{log}") from None
                time.sleep(1)
        self.play.state.write(RECORD, record)

    def _pages(self) -> dict[str, int]:
        return web_chat.installed(self.controller) if self.play.setting("gateway_web_chat") else {}


def _settings(play: Play) -> dict[str, Any]:
    return {name: play.setting(name) for name in defaults() if name.startswith("gateway_")}
