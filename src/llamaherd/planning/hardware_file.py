"""The file behind `plan --hardware` and `plan --save-hardware`."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from typing import Any

import yaml

from llamaherd.choices import check_choice
from llamaherd.errors import Refusal
from llamaherd.text import decoded
from llamaherd.units import GIB

from . import estimates
from .hardware import Device, Link, Node, Speed

MAX_BYTES = 2**20
MAX_NODES = 256
DEVICE_PREFIXES = {"cuda": "CUDA", "vulkan": "Vulkan", "hip": "ROCm", "opencl": "OpenCL", "metal": "MTL"}
_SPEEDS = ("speed", "worker_speed")
_NODE_KEYS = (
    "name",
    "memory_gib",
    "memory_gb_per_s",
    "cores",
    "gpus",
    "usable_gib",
    "threads",
    "can_head",
    "arch",
    "link",
    *_SPEEDS,
)
_GPU_KEYS = ("backend", "memory_gib", "memory_gb_per_s", "shared_memory", "usable_gib", "name", *_SPEEDS)
_SYSTEM_GIB = 0.5
_DRIVER_GIB = 0.25


class _Entry:
    """One mapping of the file. Every value is still text, so a node named `no` or `01` keeps its name."""

    def __init__(self, value: Any, where: str, keys: Sequence[str]) -> None:
        if not isinstance(value, dict):
            raise Refusal(f"{where} is {value!r}. Make it a mapping with keys such as {keys[0]} and {keys[1]}.")
        for key in value:
            check_choice(key, keys, f"{where} has the unknown key")
        self.values, self.where = {key: item for key, item in value.items() if item not in ("", "null", "~")}, where

    def text(self, key: str, default: object = None) -> str:
        value = self.values.get(key, default)
        if value is None or isinstance(value, list | dict):
            raise Refusal(f"{self.where} needs one value for {key}. Add it.")
        return str(value).strip()

    def number(self, key: str, default: float | None = None, may_be_zero: bool = False) -> float:
        text = self.text(key, default)
        number = float(text) if re.fullmatch(r"\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", text) else math.nan
        if not (1e-12 < number < 1e18 or (may_be_zero and number == 0)):
            raise Refusal(f"{self.where}: {key} is {text!r}. Make it a number above 0 without a unit, such as 12.5.")
        return number

    def flag(self, key: str, default: bool) -> bool:
        text = self.text(key, default).lower()
        check_choice(text, ("true", "false", "yes", "no"), f"{self.where}: {key} cannot be")
        return text in ("true", "yes")

    def items(self, key: str) -> list[Any]:
        value = self.values.get(key, [])
        if not isinstance(value, list):
            raise Refusal(f"{self.where}: {key} is {value!r}. Make it a list, with a dash before each entry.")
        return value

    def measured(self, key: str, estimate: Any) -> Any:
        """`estimate`, with the figures that calibration found in place of its own."""
        names = [field.name for field in fields(estimate)]
        entry = _Entry(self.values.get(key, {}), f"{self.where}: {key}", names)
        return replace(estimate, **{name: entry.number(name) for name in entry.values})


class _Loader(yaml.BaseLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep=True)
        if len(mapping) < len(node.value):
            raise yaml.MarkedYAMLError(problem="a key appears twice in this entry", problem_mark=node.start_mark)
        merged = mapping.pop("<<", [])
        for other in merged if isinstance(merged, list) else [merged]:  # of several, the first that has a key counts
            if not isinstance(other, dict):
                raise yaml.MarkedYAMLError(
                    problem="<< takes a mapping, or a list of them", problem_mark=node.start_mark
                )
            mapping = {**other, **mapping}
        return mapping


def parse(content: bytes, label: str) -> list[Node]:
    if len(content) > MAX_BYTES:
        raise Refusal(f"{label} is larger than 1 MiB, so it is no hardware file.")
    try:
        text = unicodedata.normalize("NFC", decoded(content)).replace("\N{NO-BREAK SPACE}", " ")
        top = _Entry(yaml.load(text, _Loader) or {}, label, ("nodes", "link"))
    except UnicodeDecodeError:
        raise Refusal(f"{label} is not Unicode text, so it is no hardware file. Save it as UTF-8.") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise Refusal(f"{label} is not valid YAML: {error}") from None
    network = _Entry(top.values.get("link", {}), f"{label}: link", ("mbit", "rtt_ms"))
    link = estimates.link(network.number("mbit", 1000), network.number("rtt_ms", 0.3, may_be_zero=True))
    if not 1 <= len(top.items("nodes")) <= MAX_NODES:
        raise Refusal(f"{label} has {len(top.items('nodes'))} nodes. List between 1 and {MAX_NODES} under `nodes`.")
    nodes = [_node(_Entry(it, f"{label}: node {n}", _NODE_KEYS), link) for n, it in enumerate(top.items("nodes"), 1)]
    for name, count in Counter(node.name for node in nodes).items():
        if count > 1:
            raise Refusal(f"{label} has {count} nodes named {name!r}. Give each its own name.")
    return nodes


def _node(entry: _Entry, link: Link) -> Node:
    name, memory_gib, gb_per_s = entry.text("name"), entry.number("memory_gib"), entry.number("memory_gb_per_s")
    cores = entry.number("cores", max(4, gb_per_s // 8))
    devices = [_with_speeds(entry, estimates.cpu_device(name, cores, gb_per_s))]
    for number, value in enumerate(entry.items("gpus"), 1):
        gpu = _Entry(value, f"{entry.where}, GPU {number}", _GPU_KEYS)
        backend = gpu.text("backend").lower()
        check_choice(backend, DEVICE_PREFIXES, f"{gpu.where}: backend cannot be")
        device_name = gpu.text("name", f"{DEVICE_PREFIXES[backend]}{sum(it.backend == backend for it in devices)}")
        shared = gpu.flag("shared_memory", False)
        memory = None if shared else _usable(gpu, int((gpu.number("memory_gib") - _DRIVER_GIB) * GIB))
        bandwidth = gpu.number("memory_gb_per_s", gb_per_s if shared else None)
        devices.append(_with_speeds(gpu, estimates.gpu_device(name, device_name, backend, bandwidth, memory)))
    whole_cores = max(int(cores), 1)
    return Node(
        name=name,
        memory=_usable(
            entry, estimates.usable_memory(int((memory_gib - min(_SYSTEM_GIB, memory_gib / 8)) * GIB), devices)
        ),
        cores=whole_cores,
        threads=max(int(entry.number("threads", whole_cores)), 1),
        devices=tuple(devices),
        link=entry.measured("link", link),
        can_head=entry.flag("can_head", True),
        arch=entry.text("arch", ""),
    )


def _usable(entry: _Entry, default: int) -> int:
    return round(entry.number("usable_gib", max(default, 0) / GIB, may_be_zero=True) * GIB)


def _with_speeds(entry: _Entry, device: Device) -> Device:
    speeds: dict[str, Any] = {key: entry.measured(key, getattr(device, key)) for key in _SPEEDS}
    return replace(device, **speeds)


def dump(nodes: Sequence[Node]) -> str:
    """A file from which `parse` gives these nodes back."""

    def figures(device: Device, memory: int | None) -> dict[str, Any]:
        speeds: dict[str, Speed] = {key: getattr(device, key) for key in _SPEEDS}
        size = (
            {"memory_gib": max(round(memory / GIB, 1), 0.1), "usable_gib": max(memory, 0) / GIB}
            if memory is not None
            else {}
        )
        bandwidth = {"memory_gb_per_s": max(round(device.speed.bytes_per_s / 1e9, 1), 0.1)}
        return {**size, **bandwidth, **{key: asdict(speed) for key, speed in speeds.items()}}

    def gpu(device: Device) -> dict[str, Any]:
        named = {"name": device.name, "backend": device.backend, "shared_memory": device.memory is None}
        return {**named, **figures(device, device.memory)}

    def entry(node: Node) -> dict[str, Any]:
        cpu, *gpus = node.devices
        named = {"name": node.name, "cores": node.cores, "threads": node.threads, "can_head": node.can_head}
        named["arch"] = node.arch
        return {**named, **figures(cpu, node.memory), "link": asdict(node.link), "gpus": list(map(gpu, gpus))}

    return yaml.safe_dump({"nodes": list(map(entry, nodes))}, sort_keys=False)
