"""How `doctor` describes one host."""

from collections.abc import Iterator

from llamaherd.cluster.play import ClusterFacts
from llamaherd.llama_cpp.backends import Backends, Build, Device
from llamaherd.node.probe.facts import HostFacts
from llamaherd.units import size_text

_BACKENDS = {"cuda": "CUDA", "vulkan": "Vulkan"}
_ROUTES = {"local": "holds the store", "nfs": "reads the store over NFS", "ssh": "gets its files over SSH"}
_VECTOR_FLAGS = ("avx", "avx2", "avx512f", "avx512_vnni", "avx_vnni", "amx_int8", "asimd", "asimddp", "i8mm", "sve")


def host_lines(cluster: ClusterFacts, name: str) -> list[str]:
    host, is_controller, is_node = cluster["hosts"][name], name == cluster["controller"], name in cluster["nodes"]
    heading = f"{name} ({', '.join(['controller'] * is_controller + ['node'] * is_node)})"
    if not host["probed"]:
        return [heading, "  could not be examined yet"]
    rows = [*_machine(host, is_controller), *(_builds(host) if is_node else [])]
    if host["packages"]:
        rows.append(("Installs", " ".join(host["packages"])))
    return [heading, *(f"  {label:<9}{text}" for label, text in rows)]


def _machine(host: HostFacts, is_controller: bool) -> Iterator[tuple[str, str]]:
    cpu, memory, disk = host["cpu"], host["memory"], host["disk"]
    l4t = host["jetson"] and f"L4T {host['jetson']['l4t']}"
    yield "System", _joined(host["board"], host["os"]["name"], l4t, host["arch"])
    cores = f"{cpu['cores']:g} usable core{'s' * (cpu['cores'] != 1)}"
    yield "CPU", _joined(cpu["model"], cores, " ".join(flag for flag in _VECTOR_FLAGS if flag in cpu["flags"]))
    yield "Memory", f"{size_text(memory['available'])} available of {size_text(memory['total'])}"
    store = is_controller and f"{size_text(disk['store_free'])} for the store"
    yield "Disk", _joined(f"{size_text(disk['data_free'])} free for data", store)
    link = host["link_mbit"] and f"{host['link_mbit']} Mbit/s"
    yield (
        "Network",
        _joined(host["address"], host["interface"], link, host["public"] and "public", _ROUTES[host["route"]]),
    )


def _builds(host: HostFacts) -> Iterator[tuple[str, str]]:
    backends = Backends.from_dict(host["backends"])
    if host["vulkan"] and not backends.devices:
        yield "GPU", "none; Vulkan's software renderer, llvmpipe, is slower than the CPU and is left out"
    for device in backends.devices:
        memory = "shared memory" if device.shared_memory else device.memory and size_text(device.memory)
        reserve = device.reserve and f"{size_text(device.reserve)} kept free"
        yield "GPU", _joined(device.name, device.pci, memory, reserve)
        yield "", f"{_use(device)}: {device.reason}"
    yield "Builds", _joined("CPU (native instructions)", *map(_build, backends.builds))


def _use(device: Device) -> str:
    return ", or if that fails ".join(_BACKENDS[backend] for backend in device.backends) or "left out"


def _build(build: Build) -> str:
    if not build.toolkit:
        return _BACKENDS[build.backend]
    architectures = build.cmake_options["CMAKE_CUDA_ARCHITECTURES"]
    return f"CUDA {build.toolkit.version} (architectures {architectures}{', NCCL' * build.toolkit.nccl})"


def _joined(*parts: object) -> str:
    return ", ".join(str(part) for part in parts if part)
