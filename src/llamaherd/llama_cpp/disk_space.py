"""Whether the disks can hold the builds that are due. The sizes are those of real builds, rounded up."""

import re
from collections.abc import Iterable, Sequence

from llamaherd.errors import Refusal
from llamaherd.remote.host import Remote
from llamaherd.remote.store import Store
from llamaherd.remote.transfer import free_bytes
from llamaherd.units import MIB, size_text

from .node import Node
from .recipes import Component

# The source, packed and unpacked, and what a transfer leaves spare.
_BASE = 400 * MIB
# MiB of a private package with all that it brings, and of those libraries that are packed with the component.
_PACKAGES = {"gcc": (750, 30), "cmake": (200, 0), "shaderc": (100, 0), "cuda-nvcc": (1450, 830), "nccl": (760, 750)}


def _private(component: Component) -> list[tuple[int, int]]:
    return [_PACKAGES.get(re.split("[<=>]", package)[0], (0, 0)) for package in component.packages]


def _result_bytes(component: Component) -> int:
    return (component.kind.result_mib + sum(libraries for __, libraries in _private(component))) * MIB


def _work_bytes(built: Iterable[Component]) -> int:
    """What the work folder grows to. Components with the same tools share them."""
    tools, results = {}, 0
    for component in built:
        tools[component.packages] = sum(size for size, __ in _private(component)) * MIB
        results += component.kind.work_mib * MIB + _result_bytes(component)
    return sum(tools.values()) + results


def has_space(node: Node, built: Sequence[Component]) -> bool:
    return _needed_on(node, built, built) <= _free_on(node)


def _free_on(node: Node) -> int:
    """What an earlier build left is either used again or removed."""
    return node.facts["disk"]["data_free"] + node.survey.work_bytes


def _needed_on(node: Node, built: Sequence[Component], installed: Iterable[Component]) -> int:
    """A component arrives as an archive and is unpacked beside it."""
    sizes = [_result_bytes(it) for it in installed if it.key not in node.survey.unpacked]
    return _BASE + _work_bytes(built) + sum(sizes) + max(sizes, default=0)


def check(
    store: Store, needs: Sequence[tuple[Node, list[Component]]], builds: Sequence[tuple[Component, Node]]
) -> None:
    problems = []
    for node, installed in needs:
        built = [component for component, builder in builds if builder.name == node.name]
        needed, free = _needed_on(node, built, installed), _free_on(node)
        if needed > free:
            job = f"building {', '.join(it.name for it in built)}" if built else "installing llama.cpp"
            problems.append(_shortage(node.remote, job, node.remote.data_dir, needed, free, "llamaherd_data_dir"))
    if builds:
        needed = _BASE + sum(_result_bytes(component) for component, __ in builds)
        if needed > (free := free_bytes(store.host, store.folder)):
            problems.append(
                _shortage(store.host, "keeping the builds", store.folder, needed, free, "llamaherd_store_dir")
            )
    if problems:
        raise Refusal("\n".join(problems))


def _shortage(host: Remote, job: str, folder: str, needed: int, free: int, variable: str) -> str:
    return (
        f"{host.name}: {job} needs {size_text(needed)} in {folder}, which has {size_text(free)} free. "
        f"Free some space, or point {variable} at another disk."
    )
