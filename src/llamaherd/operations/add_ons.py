"""What the roles of k3s's add-ons ask Python for."""

import json
from collections.abc import Callable
from typing import Any

import yaml

from llamaherd.choices import check_choice
from llamaherd.cluster.play import Play, Result
from llamaherd.errors import HerdError
from llamaherd.kubernetes import charts, dashboard, device_plugin, volcano
from llamaherd.kubernetes.kubectl import Kubectl, Part
from llamaherd.remote.connections import write_secret

from . import k3s


def k3s_objects(play: Play, part: str, kinds: list[str], definition: str = "") -> Result:
    wanted, kubectl = Part(part, kinds, list(filter(None, yaml.safe_load_all(definition)))), Kubectl.of(play)
    if not kubectl and not play.check_mode:
        raise HerdError(f"There is no k3s yet to put the {part} in. Get the role k3s to succeed first.")
    changes = wanted.diffs(kubectl.existing(wanted) if kubectl else []) if play.diff_mode else []
    return {"changed": kubectl.sync(wanted) if kubectl else bool(wanted.objects), "diff": changes}


def k3s_wait(play: Play, until: str, **arguments: Any) -> Result:
    waits: dict[str, Callable[..., None]] = {
        "service": k3s.await_service,
        "nodes": k3s.await_nodes,
        "chart": lambda play, **chart: charts.await_running(_kubectl(play), **chart),
        "queue": lambda play: volcano.await_queue(_kubectl(play)),
        "gpus": lambda play: device_plugin.await_slices(_kubectl(play), _gpu_nodes(play)[0]),
    }
    check_choice(until, waits, "There is no waiting until")
    if not play.check_mode:
        waits[until](play, **arguments)
    return {}


def gpu_plan(play: Play, toolkit_only: bool = False) -> Result:
    wanted, problems = _gpu_nodes(play)
    lacking = [it.host for it in wanted.values() if not play.cluster["hosts"][it.host]["k3s"]["nvidia_toolkit"]]
    kubectl = None if toolkit_only else Kubectl.of(play)
    return {
        "without_toolkit": lacking,
        "objects": device_plugin.objects(wanted.values(), play.setting("nvidia_device_plugin_image")),
        "server": kubectl and kubectl.server.name,
        "labels": device_plugin.relabelling(kubectl.nodes(), wanted) if kubectl else {},
        "problems": problems,
    }


def dashboard_login(play: Play, minutes: int = 60) -> Result:
    """Not as a result, which Ansible may print."""
    if not play.check_mode:
        login = dashboard.login(Kubectl.of(play), play.setting("dashboard_kind"), minutes)
        write_secret(play.cache_dir, "dashboard.json", json.dumps(login))
    return {}


def _kubectl(play: Play) -> Kubectl:
    if not (kubectl := Kubectl.of(play)):
        raise HerdError("There is no k3s yet. Get the role k3s to succeed first.")
    return kubectl


def _gpu_nodes(play: Play) -> tuple[dict[str, device_plugin.GpuNode], list[str]]:
    """By their names in Kubernetes; and why others cannot be."""
    nodes, problems = {}, []
    for host, name in play.cluster["k3s"]["names"].items():
        facts = play.cluster["hosts"][host]
        if not (device_plugin.cards(facts) and play.setting("nvidia_device_plugin_enabled", host)):
            continue
        sharing = device_plugin.Sharing(play.setting("nvidia_device_plugin_time_slices", host), bool(facts["jetson"]))
        if problem := device_plugin.toolkit_problem(host, facts):
            problems.append(problem)
        else:
            nodes[name] = device_plugin.GpuNode(host, device_plugin.cards(facts), sharing)
    return nodes, problems
