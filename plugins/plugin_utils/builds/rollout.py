"""Bring every node to the engine it should have."""

from dataclasses import dataclass, field
from typing import Any

from ...module_utils.errors import HerdError
from ..digest import digest
from ..remote import in_parallel
from ..store import FORMAT
from . import devices, install, pruning
from .compiler import BuildFailed
from .node import Node
from .recipes import OTHER_BACKENDS, Component, components, first_choice, gpu_builds
from .workshop import Artifact, Workshop


def request(node: Node, revision: str) -> str:
    """Changes with everything that calls for a new install or a new check of the devices."""
    keys = [component.key for component in components(node, revision)]
    drivers = [node.facts["nvidia"]["driver"], [gpu["driver"] for gpu in node.facts["gpus"]]]
    return digest([keys, node.facts["backends"], drivers, node.root])


def is_settled(node: Node, revision: str) -> bool:
    return node.survey.engine.get("request") == request(node, revision)


def wanted(node: Node, revision: str) -> list[Component]:
    """Its components, and those that it would fall back to."""
    return [*components(node, revision), *components(node, revision, failed=["cuda"])]


@dataclass
class Rollout:
    workshop: Workshop
    revision: str
    engines: dict[str, dict[str, Any]] = field(default_factory=dict)  # the engine.json of each node that is done

    def run(self, nodes: list[Node]) -> None:
        """Each node goes on as soon as its own components are ready, whatever becomes of the others."""
        for node in nodes:
            if node.survey.work_bytes:
                pruning.prune_work(node, wanted(node, self.revision))
        self.workshop.order([(node, components(node, self.revision)) for node in nodes])
        errors = [error for error in in_parallel(self._try, nodes) if error]
        self.workshop.close()
        if errors:
            raise HerdError("\n".join(dict.fromkeys(errors)))

    def _try(self, node: Node) -> str | None:
        try:
            self.engines[node.name] = self._update(node)
        except HerdError as error:
            self.workshop.progress(node.name, "llama.cpp was not installed")
            return str(error)
        return None

    def _update(self, node: Node) -> dict[str, Any]:
        failed: dict[str, str] = {}
        artifacts = self._collect(node, failed)
        if node.name not in self.workshop.unfinished:  # it builds only what it needs itself, so it is done
            node.remote.run(["rm", "-rf", node.work_dir])
        self.workshop.progress(node.name, "installing llama.cpp and checking its devices")
        env = {name: value for build in gpu_builds(node, failed) for name, value in build.env.items()}
        staged = install.stage(node, self.workshop.store, artifacts)
        verdict = devices.check(devices.Install(node, staged, env), failed)
        if fatal := [problem for backend, problem in verdict.problems if _is_requested(node, backend)]:
            raise HerdError(
                f"{node.name}: {'; '.join(fatal)}. The inventory asks for that back end, so nothing was switched. "
                "Repair it, or set llama_cpp_backend to auto or cpu."
            )
        identity = digest([[artifact.sha256 for artifact in artifacts], env, verdict.devices])
        engine = {
            "format": FORMAT,
            "id": identity,
            "dir": f"{node.root}/{identity}",
            "revision": self.revision,
            "head": node.head,
            "env": env,
            "devices": verdict.devices,
            "notes": [*failed.values(), *(f"{problem}, so it is left out." for _, problem in verdict.problems)],
            "request": request(node, self.revision),
        }
        install.activate(node, engine, artifacts)
        self.workshop.progress(node.name, f"llama.cpp runs on {', '.join(d['name'] for d in verdict.devices)}")
        return engine

    def _collect(self, node: Node, failed: dict[str, str]) -> list[Artifact]:
        """The node's components. An automatic back end that fails is entered in `failed` and gives way to the next."""
        needed = components(node, self.revision, failed)
        if failed:
            self.workshop.order([(node, needed)])
        artifacts = []
        for component in needed:
            if not self.workshop.is_ready(component):
                self.workshop.progress(node.name, f"waiting for the {component.name} build")
            try:
                artifacts.append(self.workshop.collect(component))
            except BuildFailed as error:
                if component.name not in ("cuda", "vulkan") or _is_requested(node, component.name):
                    raise
                failed[component.name] = _fallback_note(node, component.name, failed, error)
                return self._collect(node, failed)
        return artifacts


def _is_requested(node: Node, backend: str) -> bool:
    return node.backends.requested or backend in OTHER_BACKENDS


def _fallback_note(node: Node, backend: str, failed: dict[str, str], error: BuildFailed) -> str:
    outcomes = []
    for gpu in node.backends.devices:
        if first_choice(gpu.backends, failed) == backend:
            following = first_choice(gpu.backends, [*failed, backend])
            outcomes.append(f"{gpu.name} falls back to {following}" if following else f"{gpu.name} is left out")
    return f"The {backend} back end failed to build, so {' and '.join(outcomes)}. {error}"
