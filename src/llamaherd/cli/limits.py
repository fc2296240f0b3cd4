"""What limits speed and what would raise it, in words, for `top` and `doctor`."""

from collections.abc import Iterator, Mapping, Sequence

from llamaherd.cluster.play import ClusterFacts
from llamaherd.cluster.preflight.findings import Findings
from llamaherd.cluster.watch import by_device
from llamaherd.llama_cpp.backends import Backends
from llamaherd.node.probe.facts import HostFacts, Interface
from llamaherd.node.records import Sample
from llamaherd.node.sensors.reading import HEAT, POWER_CAP, POWER_SUPPLY, Reading
from llamaherd.planning.hardware import CPU
from llamaherd.planning.plan import Group
from llamaherd.scheduler.applied import ModelEntry
from llamaherd.units import size_text

_GIGABIT = 1000
_THROTTLED = {
    HEAT: "too hot, so it slows itself down. A fan, a larger heat sink or cleaning would bring the speed back.",
    POWER_SUPPLY: "its power supply sags under load, so it slows itself down. Try a stronger supply or cable.",
}


class LinkedSample(Sample, total=False):
    link: Interface | None  # the interface that its services use


def limits(
    models: Mapping[str, ModelEntry], hosts: Mapping[str, LinkedSample], waiting: Mapping[str, int]
) -> list[str]:
    found = Findings()
    groups = {name: list(map(Group.from_dict, entry["report"]["groups"])) for name, entry in models.items()}
    linked = {node for layout in groups.values() for group in layout if len(group.nodes) > 1 for node in group.nodes}
    for name, host in hosts.items():
        for device, reading in by_device(host["sensors"], host.get("engine", {})).items():
            found.add(f"{name}/{device}", _of_device(reading))
        found.add(name, _of_link(host.get("link")) if name in linked or (not models and len(hosts) > 1) else [])
    for name, layout in groups.items():
        found.add(name, _of_queue(waiting.get(name, 0), layout))
        found.add(name, [_of_group(layout[0])])
    return found.lines()


def _of_device(reading: Reading) -> Iterator[str]:
    yield from (_THROTTLED[reason] for reason in reading["throttled"] if reason in _THROTTLED)
    cap = reading["cap"]
    if cap and cap["watts"] < cap["default"]:
        yield (
            f"capped at {cap['watts']} W of its usual {cap['default']} W, which slows prompts more than answers. "
            "power_gpu_watts sets the cap."
        )
    elif cap and POWER_CAP in reading["throttled"]:
        more = f" power_gpu_watts can raise it to {cap['most']} W." * (cap["most"] > cap["watts"])
        yield f"at its power limit of {cap['watts']} W, as is usual under full load.{more}"


def _of_link(link: Interface | None) -> Iterator[str]:
    if link and link["kind"] == "wireless":
        yield "every token of a split model waits for its Wi-Fi. A cable answers several times sooner."
    elif link and (link["link_mbit"] or _GIGABIT) < _GIGABIT:
        yield (
            f"its link runs at {link['link_mbit']} Mbit/s, and every token of a split model crosses it. "
            "A bad cable or an old switch port is the usual cause."
        )


def _of_queue(waiting: int, layout: Sequence[Group]) -> Iterator[str]:
    slots = sum(group.slots for group in layout)
    if waiting:
        yield (
            f"requests are waiting, because it was planned for {slots} at once. "
            f"`llamaherd up --users {slots + waiting}` would serve them together, each more slowly but more in total."
        )


def _of_group(group: Group) -> str:
    shares = [share for share in group.shares if share.layers]
    on_cpu = [share for share in shares if share.device == CPU]
    smaller = "A smaller quantization"
    if group.host_expert_layers:
        return (
            f"the experts of {group.host_expert_layers} layers do not fit the GPU, which waits while the CPU reads "
            f"them. {smaller}, a shorter context or more GPU memory would raise the speed."
        )
    if group.split == "tensor":
        between = "the network's round trip" if len(group.nodes) > 1 else "the bus between them"
        return (
            f"{len(shares)} devices share every layer and add up their results twice in each, so the slowest of them "
            f"and {between} set the pace. {smaller} or a faster link would raise it."
        )
    if len(shares) == 1:
        return (
            f"for every token, {shares[0].id} reads through its {size_text(shares[0].weights)} of weights, so its "
            f"memory's speed sets the pace. {smaller} or a faster device would raise it."
        )
    if on_cpu and len(on_cpu) < len(shares):
        layers = sum(share.layers for share in on_cpu)
        return (
            f"{layers} of its {sum(share.layers for share in shares)} layers run on a CPU, and a GPU waits for them "
            f"at every token. {smaller}, a shorter context or more GPU memory would raise the speed."
        )
    return (
        f"its {len(shares)} devices take turns in a layer split, so a load of about {1 / len(shares):.0%} on each is "
        f"expected: they add memory, not speed. {smaller} would raise the speed, and `up --users N` the total."
    )


def cluster_limits(cluster: ClusterFacts, models: Mapping[str, ModelEntry]) -> list[str]:
    """For `doctor`, which has the probe's facts and may come before any plan."""
    nodes = {name: host for name in cluster["nodes"] if "sensors" in (host := cluster["hosts"][name])}
    seen = {
        name: LinkedSample(sensors=host["sensors"], link=link_at(host, host["address"])) for name, host in nodes.items()
    }
    found = Findings()
    for name, host in nodes.items():
        found.add(name, _of_hardware(host))
    return [*limits(models, seen, {}), *found.lines()]


def link_at(host: HostFacts | Sample, address: str | None) -> Interface | None:
    return next((interface for interface in host["interfaces"] if interface["address"] == address), None)


def _of_hardware(host: HostFacts) -> Iterator[str]:
    gpus = [device for device in Backends.from_dict(host["backends"]).devices if device.backends]
    if len(gpus) > 1:
        yield (
            f"where a model is split by layers, its {len(gpus)} GPUs take turns, so a low load on each is expected. "
            "`up` also weighs a tensor split, and replicas for `--users N`, which keep them busy together."
        )
    mode, modes = host["power"]["mode"], host["power"]["modes"]
    if mode and not mode.startswith("MAXN") and len(modes) > 1:
        yield f"power mode {mode} limits its clocks. power_jetson_mode chooses among {', '.join(modes)}."
