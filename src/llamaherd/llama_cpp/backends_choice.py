"""Choose a back end for each GPU of a host: CUDA, else Vulkan, else none, which leaves the work to the CPU."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from llamaherd.errors import Refusal
from llamaherd.node.probe.facts import Gpu, Probe
from llamaherd.units import GIB, MIB

from . import backends_cuda as cuda
from . import backends_drivers as drivers
from .backends import Backends, Build, Device, Toolkit

DISPLAY_HEADROOM = 768 * MIB
LLVMPIPE = Device(
    name="llvmpipe",
    vendor="software",
    backends=["vulkan"],
    reason="llama_cpp_backend is vulkan and there is no GPU. This software renderer is for tests only",
    shared_memory=True,
)


@dataclass(frozen=True)
class Wishes:
    backend: str = "auto"
    exclude: Sequence[str] = ()
    reserve_gib: float = 0
    install_driver: bool = False
    may_install: bool = True  # system packages

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        return cls(
            backend=settings["llama_cpp_backend"],
            exclude=[str(entry) for entry in settings["llama_cpp_exclude_gpus"]],
            reserve_gib=settings["llama_cpp_gpu_reserve_gib"],
            install_driver=settings["llama_cpp_install_driver"],
            may_install=settings["inference_runtime"] != "process",
        )


class Verdict(NamedTuple):
    backends: list[str]
    reason: str


def choose(probe: Probe, wishes: Wishes) -> Backends:
    gpus = probe["gpus"]
    check_entries("llama_cpp_exclude_gpus", wishes.exclude, gpus)
    wanted = [gpu for gpu in gpus if not any(matches(gpu, entry) for entry in wishes.exclude)]
    working = [gpu for gpu in wanted if not drivers.fault(probe, gpu)]
    toolkit = cuda.toolkit_for(probe, [gpu for gpu in working if gpu["vendor"] == "nvidia"])
    devices = [
        _device(gpu, wishes, _left_out(probe, gpu, wishes, wanted, working) or _verdict(probe, gpu, wishes, toolkit))
        for gpu in gpus
    ]
    if wishes.backend == "vulkan" and not wanted:
        devices.append(LLVMPIPE)
    driver_packages = drivers.packages(probe, wanted) if wishes.install_driver and wishes.may_install else []
    if wishes.backend in ("cuda", "vulkan") and not any(device.backends for device in devices) and not driver_packages:
        found = "; ".join(f"{device.name}: {device.reason}" for device in devices) or "it has no GPU"
        raise Refusal(f"llama_cpp_backend is {wishes.backend}, which this host cannot run ({found}). Set it to auto.")

    cards = [gpu for gpu, device in zip(gpus, devices, strict=False) if "cuda" in device.backends]
    builds = [cuda.build(cards, toolkit)] if cards else []
    vulkan = [device for device in devices if "vulkan" in device.backends]
    fallbacks: list[Build] = []
    if vulkan:
        is_first_choice = any(device.backends[0] == "vulkan" for device in vulkan)
        (builds if is_first_choice else fallbacks).append(_vulkan_build({each.vendor for each in vulkan}))
    return Backends(devices, builds, fallbacks, wishes.backend != "auto", driver_packages)


def check_entries(variable: str, entries: Sequence[str], gpus: list[Gpu]) -> None:
    for entry in entries:
        if gpus and not any(matches(gpu, entry) for gpu in gpus):
            found = ", ".join(f"{gpu['name']} {gpu['pci']}".strip() for gpu in gpus)
            raise Refusal(
                f"{variable} has {entry!r}, which is none of this host's GPUs ({found}). "
                "Give a PCI address, a UUID or part of a name, in the host's own variables."
            )


def matches(gpu: Gpu, entry: str) -> bool:
    entry = entry.lower()
    is_identifier = entry in (gpu["pci"], gpu["pci"].removeprefix("0000:"), gpu["uuid"].lower())
    # A lone digit is meant as an index, but it would match nearly any name.
    return len(entry) > 2 and (is_identifier or entry in gpu["name"].lower())


def _left_out(probe: Probe, gpu: Gpu, wishes: Wishes, wanted: list[Gpu], working: list[Gpu]) -> Verdict | None:
    has_card = any(not other["shared_memory"] for other in working)
    if gpu not in wanted:
        return Verdict([], "llama_cpp_exclude_gpus names it")
    if wishes.backend == "cpu":
        return Verdict([], "llama_cpp_backend is cpu")
    if gpu not in working:
        return Verdict([], drivers.fault(probe, gpu))
    if gpu["vendor"] == "broadcom" and (wishes.backend != "vulkan" or has_card):
        return Verdict([], "a Raspberry Pi's own GPU is slower than its CPU, and garbles or fails on many models")
    if gpu["shared_memory"] and has_card and not probe["jetson"]:
        return Verdict([], "it shares the CPU's memory, and this host has a graphics card")
    if gpu["memory"] and _reserve(gpu, wishes) >= gpu["memory"]:
        return Verdict([], "llama_cpp_gpu_reserve_gib and the headroom for a display leave none of its memory")
    return None


def _verdict(probe: Probe, gpu: Gpu, wishes: Wishes, toolkit: Toolkit) -> Verdict:
    if wishes.backend == "vulkan":
        return Verdict(["vulkan"], "llama_cpp_backend is vulkan")
    no_cuda = cuda.objection(probe, gpu, toolkit) if gpu["vendor"] == "nvidia" else "CUDA is for NVIDIA's GPUs only"
    if wishes.backend == "cuda":
        return Verdict([], no_cuda) if no_cuda else Verdict(["cuda"], cuda.reason(probe, gpu, toolkit))
    vulkan_is_at_hand = wishes.may_install or probe["vulkan"]
    if not no_cuda:
        return Verdict(["cuda", "vulkan"] if vulkan_is_at_hand else ["cuda"], cuda.reason(probe, gpu, toolkit))
    if not vulkan_is_at_hand:
        return Verdict(
            [], "no Vulkan driver is installed. On Debian or Ubuntu: sudo apt-get install mesa-vulkan-drivers"
        )
    return Verdict(["vulkan"], no_cuda if gpu["vendor"] == "nvidia" else "Mesa's Vulkan driver runs it")


def _reserve(gpu: Gpu, wishes: Wishes) -> int:
    return int(wishes.reserve_gib * GIB) + (DISPLAY_HEADROOM if gpu["display"] else 0)


def _device(gpu: Gpu, wishes: Wishes, verdict: Verdict) -> Device:
    return Device(
        name=gpu["name"],
        vendor=gpu["vendor"],
        backends=verdict.backends,
        reason=verdict.reason,
        pci=gpu["pci"],
        pci_id=gpu["pci_id"],
        uuid=gpu["uuid"],
        memory=gpu["memory"],
        reserve=_reserve(gpu, wishes),
        shared_memory=gpu["shared_memory"],
        gb_per_s=gpu["gb_per_s"],
    )


def _vulkan_build(vendors: set[str]) -> Build:
    packages = ["libvulkan1"]
    if vendors != {"nvidia"}:
        packages.append("mesa-vulkan-drivers")
    # Unless it is named, llama.cpp skips a device that is no GPU.
    env = {"GGML_VK_VISIBLE_DEVICES": "0"} if vendors == {"software"} else {}
    return Build("vulkan", {"GGML_VULKAN": "ON"}, packages, env=env)
