"""Build llama.cpp once per class of node, and install it on every node of the play."""

from dataclasses import asdict

from llamaherd.cluster.play import Play, Result
from llamaherd.errors import Refusal
from llamaherd.llama_cpp import pruning, settings
from llamaherd.llama_cpp.build_queue import BuildQueue
from llamaherd.llama_cpp.node import Node, Survey
from llamaherd.llama_cpp.rollout import Rollout, is_settled, wanted
from llamaherd.llama_cpp.source import Source
from llamaherd.remote.host import in_parallel
from llamaherd.units import GIB


def llama_cpp(play: Play) -> Result:
    source, nodes = source_of(play), _nodes(play)
    revision = source.revision(play.store)
    stale = [
        it for it in nodes if not (revision and is_settled(it, revision)) or play.setting("llama_cpp_recheck", it.name)
    ]
    engines, updated, built = {node.name: node.survey.engine for node in nodes}, [node.name for node in stale], {}
    if stale and not play.check_mode:
        queue, stored = BuildQueue(play.store, source, play.progress), source.stored(play.store)
        in_use = {stored.name, *(component.key for node in nodes for component in wanted(node, stored.revision))}
        pruning.prune_store(play.store, in_use, play.setting("llama_cpp_cache_gib") * GIB)
        rollout = Rollout(queue, stored.revision)
        rollout.run(stale)
        updated = [name for name, engine in rollout.engines.items() if engine != engines[name]]
        engines, built = engines | rollout.engines, {key: asdict(artifact) for key, artifact in queue.built.items()}

    # Said on every run, so that a cluster without one of its GPUs never looks like a success.
    notes = [f"{name}: {note}" for name, engine in engines.items() for note in engine.get("notes", [])]
    notes += ["When that is mended, set llama_cpp_recheck to true for one run."] * bool(notes)
    return {"changed": bool(updated or built), "updated": updated, "notices": notes, "built": built}


def source_of(play: Play) -> Source:
    names = ("llama_cpp_source", "llama_cpp_git_url", "llama_cpp_source_sha256")
    asked = {host: Source(*(play.setting(name, host) for name in names)) for host in play.group("nodes")}
    if len(set(asked.values())) > 1:
        found = ", ".join(f"{host}: {source}" for host, source in asked.items())
        raise Refusal(f"All nodes must run one llama.cpp, but they ask for {found}. Set it in group_vars/all.")
    return next(iter(asked.values()))


def _nodes(play: Play) -> list[Node]:
    hosts, names = play.cluster["hosts"], play.cluster["nodes"]
    heads = settings.heads(
        {name: hosts[name]["memory"]["total"] if hosts[name]["probed"] else 0 for name in names},
        {name: play.setting("llama_cpp_worker_only", name) for name in names},
    )
    remotes = [play.remote(name) for name in names if name in play.hosts]
    return [
        Node(
            remote,
            hosts[remote.name],
            survey,
            head=remote.name in heads,
            cmake_options=settings.cmake_options(remote.name, play.setting("llama_cpp_cmake_options", remote.name)),
            mount_dir=play.mount_dir(remote.name),
            conda_channel=play.setting("llama_cpp_conda_channel", remote.name),
        )
        for remote, survey in zip(remotes, in_parallel(Survey.take, remotes), strict=True)
    ]
