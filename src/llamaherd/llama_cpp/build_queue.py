"""Gets each component into the store once: nodes build side by side, each one component at a time."""

import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial

from llamaherd.remote.store import Store, StoredFile

from . import compiler, disk_space, schedule
from .node import Node
from .recipes import Component
from .source import Source, StoredSource

Progress = Callable[[str, str], None]


@dataclass(frozen=True)
class Artifact(StoredFile):
    """A finished component in the store."""

    builder: str
    cpu_seconds: int


class BuildQueue:
    def __init__(self, store: Store, source: Source, progress: Progress) -> None:
        self.store = store
        self.progress = progress
        self.built: dict[str, Artifact] = {}
        self.unfinished: set[str] = set()  # nodes with a build that could be resumed
        self._source = source
        self._futures: dict[str, Future[Artifact]] = {}
        self._queues: dict[str, ThreadPoolExecutor] = defaultdict(partial(ThreadPoolExecutor, max_workers=1))
        self._lock = threading.Lock()

    def submit(self, needs: list[tuple[Node, list[Component]]]) -> None:
        """Start on every component that is neither stored nor under way, unless a disk is too small."""
        classes: dict[str, tuple[Component, list[Node]]] = {}
        for node, components in needs:
            for component in components:
                classes.setdefault(component.key, (component, []))[1].append(node)
        with self._lock:
            for key in classes.keys() - self._futures.keys():
                if record := self.store.archive(f"builds/{key}.json"):
                    self._futures[key] = Future()
                    self._futures[key].set_result(Artifact(**record))
            missing = [entry for key, entry in classes.items() if key not in self._futures]
            builds = schedule.assign(missing)
            disk_space.check(self.store, needs, builds)
            if not builds:
                return
            self.progress(self.store.host.name, "fetching the llama.cpp source")
            source = self._source.stored(self.store)
            for component, builder in builds:
                self._futures[component.key] = self._queues[builder.name].submit(
                    self._build, component, builder, source
                )

    def collect(self, component: Component) -> Artifact:
        """Wait for a component that was submitted."""
        return self._futures[component.key].result()

    def is_ready(self, component: Component) -> bool:
        return self._futures[component.key].done()

    def close(self) -> None:
        for queue in self._queues.values():
            queue.shutdown()

    def _build(self, component: Component, node: Node, source: StoredSource) -> Artifact:
        archive = f"{node.work_dir}/{component.source}.tar.gz"
        self.store.deliver(source.name, source.size, source.sha256, node.remote, archive, node.mount_dir)
        try:
            file, seconds = compiler.compile_on(node, component, archive, partial(self.progress, node.name))
        except compiler.BuildFailed:
            self.unfinished.add(node.name)
            raise
        artifact = Artifact(
            f"builds/{component.key}-{file.sha256[:12]}.tar", file.size, file.sha256, node.name, seconds
        )
        self.store.add(file, artifact.name)
        self.store.write(f"builds/{component.key}.json", asdict(artifact))
        self.built[component.key] = artifact
        return artifact
