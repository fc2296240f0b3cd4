"""Bring every node to the engine it should have."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from llamaherd.digest import digest
from llamaherd.errors import HerdError
from llamaherd.node.records import EngineDevice, EngineRecord
from llamaherd.remote.host import in_parallel
from llamaherd.remote.ownership import OTHER_BACKENDS
from llamaherd.remote.store import FORMAT

from . import devices, install, pruning
from .backends import Device
from .build_queue import Artifact, BuildQueue
from .compiler import BuildFailed
from .devices import Problem
from .node import Node
from .recipes import Component, components, cpu_builds, gpu_builds


def request(node: Node, revision: str) -> str:
    """Changes with everything that calls for a new install or a new check of the devices."""
    keys = [component.key for component in components(node, revision)]
    drivers = [node.facts["nvidia"]["driver"], [gpu["driver"] for gpu in node.facts["gpus"]]]
    return digest([keys, node.facts["backends"], drivers, node.root, devices.PROGRAM.read_text()])


def is_settled(node: Node, revision: str) -> bool:
    return node.survey.engine.get("request") == request(node, revision)


def wanted(node: Node, revision: str) -> list[Component]:
    """Its components, and those that it would fall back to."""
    plainer = [replace(node, failed_cpu_builds=count) for count in range(len(cpu_builds(node)))]
    return [component for variant in (*plainer, node.without("cuda")) for component in components(variant, revision)]


@dataclass
class Rollout:
    queue: BuildQueue
    revision: str
    engines: dict[str, EngineRecord] = field(default_factory=dict)  # of each node that is done

    def run(self, nodes: list[Node]) -> None:
        """Each node goes on as soon as its own components are ready, whatever becomes of the others."""
        for node in nodes:
            if node.survey.work_bytes:
                pruning.prune_work(node, wanted(node, self.revision))
        self.queue.submit([(node, components(node, self.revision)) for node in nodes])
        errors = [error for error in in_parallel(self._try, nodes) if error]
        self.queue.close()
        if errors:
            raise HerdError("\n".join(dict.fromkeys(errors)))

    def _try(self, node: Node) -> str | None:
        try:
            self.engines[node.name] = self._update(node)
        except HerdError as error:
            self.queue.progress(node.name, "llama.cpp was not installed")
            return str(error)
        return None

    def _update(self, asked: Node) -> EngineRecord:
        node, notes = asked, list[str]()
        while True:
            node, artifacts = self._collect(node, notes)
            self.queue.progress(node.name, "installing llama.cpp and checking its devices")
            env = {name: value for build in gpu_builds(node) for name, value in build.env.items()}
            staged = devices.Install(node, install.stage(node, self.queue.store, artifacts), env)
            verdict = devices.check(staged)
            faults = [it for it in verdict.problems if it.backend == "cpu" or not it.is_lack_of_memory]
            if not faults:
                break
            node = self._next_safest(node, faults, notes)
            self.queue.submit([(node, components(node, self.revision))])
        devices.check_programs(staged)
        if node.name not in self.queue.unfinished:  # it builds only what it needs itself, so it is done
            node.remote.run(["rm", "-rf", node.work_dir])
        usable = _with_full_cards(node, verdict, notes)
        identity = digest([[artifact.sha256 for artifact in artifacts], env, usable])
        engine: EngineRecord = {
            "format": FORMAT,
            "id": identity,
            "dir": f"{node.root}/{identity}",
            "revision": self.revision,
            "head": node.head,
            "env": env,
            "devices": usable,
            "notes": notes,
            "request": "" if verdict.problems else request(asked, self.revision),
        }
        install.activate(node, engine, artifacts)
        self.queue.progress(node.name, f"llama.cpp runs on {', '.join(device['name'] for device in usable)}")
        return engine

    def _collect(self, node: Node, notes: list[str]) -> tuple[Node, list[Artifact]]:
        """The node's components. An automatic GPU back end that does not build gives way to the next."""
        artifacts = []
        for component in components(node, self.revision):
            if not self.queue.is_ready(component):
                self.queue.progress(node.name, f"waiting for the {component.name} build")
            try:
                artifacts.append(self.queue.collect(component))
            except BuildFailed as error:
                if component.name not in ("cuda", "vulkan") or _is_requested(node, component.name):
                    raise
                gpus = [gpu for gpu in node.backends.devices if gpu.backends[:1] == [component.name]]
                outcomes = " and ".join(f"{gpu.name} {_outcome(gpu)}" for gpu in gpus)
                self._note(node, notes, f"The {component.name} back end failed to build, so {outcomes}. {error}")
                node = node.without(component.name)
                self.queue.submit([(node, components(node, self.revision))])
                return self._collect(node, notes)
        return node, artifacts

    def _next_safest(self, node: Node, faults: Sequence[Problem], notes: list[str]) -> Node:
        if faults[0].backend == "cpu":
            failed, *following = (name for name, __ in cpu_builds(node)[node.failed_cpu_builds :])
            text = f"The {failed} CPU build failed its check ({faults[0].text})"
            if not following or faults[0].is_lack_of_memory:
                raise HerdError("\n".join([f"{node.name}: llama.cpp was not installed.", *notes, f"{text}."]))
            self._note(node, notes, f"{text}, so it gives way to the slower {following[0]} build.")
            return replace(node, failed_cpu_builds=node.failed_cpu_builds + 1)
        if fatal := [fault.text for fault in faults if _is_requested(node, fault.backend)]:
            raise HerdError(
                f"{node.name}: {'; '.join(fatal)}. The inventory asks for that back end, so nothing was switched. "
                "Repair it, or set llama_cpp_backend to auto or cpu."
            )
        for fault in faults:
            self._note(node, notes, f"{fault.text}, so it {_outcome(fault.gpu)}.")
            node = node.without(fault.backend, [fault.gpu])
        return node

    def _note(self, node: Node, notes: list[str], text: str) -> None:
        """Said at once too, since the next build may take long."""
        notes.append(text)
        self.queue.progress("", f"{node.name}: {text.splitlines()[0]}")


def _is_requested(node: Node, backend: str) -> bool:
    return node.backends.requested or backend in OTHER_BACKENDS


def _outcome(gpu: Device) -> str:
    return f"falls back to {gpu.backends[1]}" if gpu.backends[1:] else "is left out"


def _with_full_cards(node: Node, verdict: devices.Verdict, notes: list[str]) -> list[EngineDevice]:
    """A card that has passed before is most likely full of our own model, so it stays until it can be checked."""
    full = {problem.backend for problem in verdict.problems}
    before = [device for device in node.survey.engine.get("devices", []) if device["backend"] in full]
    passed = {device["name"] for device in verdict.devices}
    notes += [
        f"{it.gpu.name} had no free memory for its check, which the next run tries again." for it in verdict.problems
    ]
    usable = [*verdict.devices, *(device for device in before if device["name"] not in passed)]
    order = ["cpu", *(build.backend for build in gpu_builds(node))]
    return sorted(usable, key=lambda it: (order.index(it["backend"]), len(it["name"]), it["name"]))
