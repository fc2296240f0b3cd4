"""Build llama.cpp once per class of node, and install it on every node of the play."""

from dataclasses import asdict
from typing import Any

from ansible.module_utils.parsing.convert_bool import boolean

from llamaherd.llama_cpp import pruning, settings
from llamaherd.llama_cpp.build_queue import BuildQueue
from llamaherd.llama_cpp.node import Node, Survey
from llamaherd.llama_cpp.rollout import Rollout, is_settled, wanted
from llamaherd.remote.host import in_parallel
from llamaherd.units import GIB

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    def execute(self, **arguments: Any) -> dict[str, Any]:
        source, nodes = self.source, self._nodes()
        revision = source.revision(self.store)
        stale = [
            node
            for node in nodes
            if not revision or not is_settled(node, revision) or self._flag(node.name, "llama_cpp_recheck")
        ]
        before = {node.name: node.survey.engine for node in nodes}
        if self.check_mode or not stale:
            return self._result([node.name for node in stale], before)
        queue, stored = BuildQueue(self.store, source, self.progress), source.stored(self.store)
        in_use = {stored.name, *(component.key for node in nodes for component in wanted(node, stored.revision))}
        pruning.prune_store(self.store, in_use, self.setting(self.controller, "llama_cpp_cache_gib") * GIB)
        rollout = Rollout(queue, stored.revision)
        rollout.run(stale)
        updated = [name for name, engine in rollout.engines.items() if engine != before[name]]
        built = {key: asdict(artifact) for key, artifact in queue.built.items()}
        return self._result(updated, before | rollout.engines) | {"built": built}

    def _result(self, updated: list[str], engines: dict[str, dict[str, Any]]) -> dict[str, Any]:
        # Said on every run, so that a cluster without one of its GPUs never looks like a success.
        notes = [f"{name}: {note}" for name, engine in engines.items() for note in engine.get("notes", [])]
        if notes:
            notes.append("When that is mended, set llama_cpp_recheck to true for one run.")
        return {"changed": bool(updated), "updated": updated, "notices": notes, "built": {}}

    def _flag(self, host: str, name: str) -> bool:
        return bool(boolean(self.setting(host, name), strict=False))

    def _nodes(self) -> list[Node]:
        hosts = self.cluster["hosts"]
        heads = settings.heads(
            {name: hosts[name].get("memory", {}).get("total", 0) for name in self.cluster["nodes"]},
            {name: self._flag(name, "llama_cpp_worker_only") for name in self.cluster["nodes"]},
        )
        remotes = [self.remote(name) for name in self.cluster["nodes"] if name in self.hosts_in_play]
        return [
            Node(
                remote,
                hosts[remote.name],
                survey,
                head=remote.name in heads,
                cmake_options=settings.cmake_options(remote.name, self.setting(remote.name, "llama_cpp_cmake_options")),
                mount_dir=self.mount_dir(remote.name),
                conda_channel=self.setting(remote.name, "llama_cpp_conda_channel"),
            )
            for remote, survey in zip(remotes, in_parallel(Survey.take, remotes), strict=True)
        ]
