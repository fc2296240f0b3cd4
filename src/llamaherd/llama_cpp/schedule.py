"""Which node builds which component, and with how many jobs."""

from collections import defaultdict
from collections.abc import Iterable

from . import disk_space
from .node import Node
from .recipes import Component


def jobs(node: Node, component: Component) -> int:
    by_memory = int(node.facts["memory"]["available"] // component.kind.job_memory)
    return max(1, min(node.facts["cpu"]["threads"], by_memory))


def _minutes(node: Node, component: Component) -> float:
    cpu = node.facts["cpu"]
    # Memory bandwidth is all we know yet of how fast a core is, and it overstates the differences.
    speed = min(cpu["cores"], jobs(node, component)) * max(cpu["gb_per_s"], 1) ** 0.5
    return float(component.kind.minutes / speed)


def assign(classes: Iterable[tuple[Component, list[Node]]]) -> list[tuple[Component, Node]]:
    """Give each component to the member of its class that has the disk space and would finish first, or has begun.

    The result is shortest first, so that a node which needs only a worker does not queue behind the server.
    """
    busy: dict[str, float] = defaultdict(float)
    built: dict[str, list[Component]] = defaultdict(list)
    assigned = []
    for component, members in sorted(classes, key=lambda entry: -entry[0].kind.minutes):
        begun = [node for node in members if component.key in node.survey.started]
        spacious = [node for node in members if disk_space.has_space(node, [*built[node.name], component])]
        able = [node for node in begun if node in spacious] or spacious or members
        finish = {node.name: busy[node.name] + _minutes(node, component) for node in able}
        builder = next(node for node in members if finish.get(node.name) == min(finish.values()))
        busy[builder.name] = finish[builder.name]
        built[builder.name].append(component)
        assigned.append((component, builder))
    return assigned[::-1]
