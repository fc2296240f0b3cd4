"""What the role k3s asks Python for: its decisions, the release's files, the tokens, and waiting."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from llamaherd.cluster.play import Play, Result, diffs
from llamaherd.errors import HerdError
from llamaherd.kubernetes import installation, membership
from llamaherd.kubernetes.config import CONFIG, FENCED_PORTS, Layout, masked
from llamaherd.kubernetes.kubectl import RECORD, Kubectl, recorded_servers
from llamaherd.kubernetes.release import Release, architecture
from llamaherd.models.origin import is_url
from llamaherd.node.probe.k3s import POD_NETWORK
from llamaherd.remote.connections import write_secret
from llamaherd.remote.host import in_parallel
from llamaherd.remote.transfer import File


def k3s_plan(play: Play) -> Result:
    layout, wants_images = _layout(play), play.setting("k3s_preload_images")
    first, present = layout.servers[0], [name for name in layout.hosts if name in play.hosts]
    remotes = {name: play.remote(name) for name in (first, *present)}
    seen = dict(zip(remotes, in_parallel(installation.look, remotes.values()), strict=True))
    for problem in membership.version_problems(seen[first].version, layout.version):
        raise HerdError(f"{first}: {problem}")
    if first not in present and seen[first].version != layout.version:
        raise HerdError(f"{first}: the k3s server needs {layout.version} first. Run without --limit.")
    return {
        "servers": [name for name in layout.servers if name in present],
        "agents": [name for name in present if name not in layout.servers],
        "pod_network": layout.server_config.get("cluster-cidr", POD_NETWORK),
        "fenced_ports": FENCED_PORTS,
        "lacking": [it for it in present if seen[it].version != layout.version or wants_images > seen[it].has_images],
        "installed_as": {name: seen[name].roles for name in present},
    }


def k3s_release(play: Play, hosts: list[str]) -> Result:
    mirror, facts = play.setting("k3s_mirror"), play.cluster["hosts"]
    if play.check_mode:
        return {"changed": True}
    release = Release(
        mirror if is_url(mirror) else str(play.folder / Path(mirror).expanduser()),
        play.setting("k3s_version"),
        play.store,
        facts[play.controller]["python"],
        lambda text: play.progress(play.controller, text),
    )
    kinds = {name: architecture(name, facts[name]) for name in hosts}
    assets = {kind: asdict(release.fetch(kind, play.setting("k3s_preload_images"))) for kind in set(kinds.values())}
    return {"changed": bool(release.fetched), "hosts": {name: assets[kind] for name, kind in kinds.items()}}


def deliver(play: Play, file: dict[str, Any], dest: str, mode: str = "0644") -> Result:
    host, name, size, sha256 = play.remote(play.host), file["name"], file["size"], file["sha256"]
    if play.check_mode:
        return {"changed": not File(host, dest, size, sha256).is_whole(seal=False)}
    return {"changed": play.store.deliver(name, size, sha256, host, dest, play.mount_dir(host.name), mode)}


def k3s_config(play: Play) -> Result:
    layout, host = _layout(play), play.remote(play.host)
    seen = installation.look(host)
    is_first = host.name == layout.servers[0]
    tokens = (
        installation.own_tokens(seen)
        if is_first
        else installation.join_tokens(play.remote(layout.servers[0]), play.check_mode)
    )
    text = layout.text(host.name, tokens, play.setting("k3s_node_config", host.name))
    if text == seen.config_text:
        return {}
    if not play.check_mode:
        host.write(CONFIG, text.encode(), 0o600)
    return {
        "changed": True,
        "diff": diffs(host.name, {CONFIG: masked(seen.config_text)}, {CONFIG: masked(text)}) if play.diff_mode else [],
        "notices": installation.advice(layout, host.name, seen),
    }


def k3s_kubeconfig(play: Play) -> Result:
    """Notes for later runs and for the user, so they never count as a change."""
    layout = _layout(play)
    if not play.check_mode:
        if recorded_servers(play.state) != layout.servers:
            play.state.write(RECORD, {"servers": layout.servers})
        write_secret(play.cache_dir, "kubeconfig", installation.kubeconfig(play.remote(layout.servers[0]), layout.url))
    return {}


def await_service(play: Play) -> None:
    layout = _layout(play)
    play.progress(play.host, f"starting the k3s {layout.role(play.host)}")
    installation.await_service(layout, play.remote(play.host), _kubectl(play, layout))


def await_nodes(play: Play) -> None:
    layout = _layout(play)
    installation.await_nodes(
        layout, [play.remote(it) for it in layout.hosts if it in play.hosts], _kubectl(play, layout)
    )


def _kubectl(play: Play, layout: Layout) -> Kubectl:
    return Kubectl(play.remote(layout.servers[0]), play.setting("k3s_wait_seconds"))


def _layout(play: Play) -> Layout:
    members, hosts, recorded = play.cluster["k3s"], play.cluster["hosts"], recorded_servers(play.state)
    if moved := [name for name in recorded if name in hosts and name not in members["servers"]]:
        raise HerdError(f"{moved[0]} is this cluster's k3s server. List it in the group k3s_servers.")
    return Layout(
        hosts={name: hosts[name] for name in members["names"]},
        names=members["names"],
        # The server that started the cluster stays the one that the others join, in whatever order they are listed.
        servers=sorted(members["servers"], key=lambda it: (it not in recorded[:1], not hosts[it]["k3s"]["role"])),
        version=play.setting("k3s_version"),
        server_config=play.setting("k3s_server_config"),
    )
