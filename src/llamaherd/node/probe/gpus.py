"""Every GPU, once. This reads sysfs and the device tree, because a fresh host has no vulkaninfo."""

from __future__ import annotations

import re
from pathlib import PurePosixPath

from . import gpu_tables as tables
from .facts import Gpu, Jetson
from .machine import Machine, fields
from .nvidia import Card

PCI_DEVICES = "/sys/bus/pci/devices"
DISPLAY_CLASS = "0x03"


def jetson(machine: Machine, packages: dict[str, str]) -> Jetson | None:
    soc = re.search(r"nvidia,(tegra\d+)", machine.read("/proc/device-tree/compatible"))
    if not soc:
        return None
    release = re.match(r"# R(\d+) \(release\), REVISION: ([\d.]+)", machine.read("/etc/nv_tegra_release"))
    l4t = ".".join(release.groups()) if release else packages.get("nvidia-l4t-core", "").partition("-")[0]
    return {"soc": soc[1], "l4t": l4t}


def is_raspberry_pi(machine: Machine) -> bool:
    """Of a model that can be a node: a 4 or a 5."""
    return bool(re.search(r"brcm,bcm271[12]", machine.read("/proc/device-tree/compatible")))


def gpus(machine: Machine, board: Jetson | None, cards: list[Card]) -> list[Gpu]:
    on_bus = {gpu["pci"]: gpu for gpu in _on_pci(machine)}
    if board:  # newer Jetsons also show their GPU in nvidia-smi, and Thor on the PCI bus too
        return [_jetson_gpu(machine, board), *(gpu for gpu in on_bus.values() if gpu["vendor"] != "nvidia")]
    for card in cards:
        gpu = on_bus.setdefault(card.pci, _gpu("nvidia", card.name, pci=card.pci))
        gpu["name"], gpu["uuid"], gpu["driver"] = card.name, card.uuid, "nvidia"
        gpu["memory"], gpu["shared_memory"] = card.memory, not card.memory
        gpu["display"] = gpu["display"] or card.display
        gpu["capability"] = card.capability or gpu["capability"]
    built_in = (
        [_gpu("broadcom", "VideoCore (V3D)", driver="v3d", shared_memory=True)] if is_raspberry_pi(machine) else []
    )
    return [*on_bus.values(), *built_in]


def _gpu(vendor: str, name: str, pci: str = "", driver: str = "", shared_memory: bool = False) -> Gpu:
    return {
        "vendor": vendor,
        "name": name,
        "pci": pci,
        "pci_id": "",
        "uuid": "",
        "driver": driver,
        "capability": "",
        "memory": 0,
        "shared_memory": shared_memory,
        "display": False,
        "gb_per_s": None,
    }


def _jetson_gpu(machine: Machine, board: Jetson) -> Gpu:
    family, capability, slowest = tables.JETSON_SOCS.get(board["soc"], (f"Jetson {board['soc']}", "", None))
    compatible = machine.read("/proc/device-tree/compatible")
    modules = (module for number, module in tables.JETSON_MODULES.items() if number in compatible)
    name, gb_per_s = next(modules, (family, slowest))
    gpu = _gpu("nvidia", name, driver="nvgpu" if board["l4t"] else "", shared_memory=True)
    gpu["capability"], gpu["gb_per_s"] = capability, gb_per_s
    return gpu


def _on_pci(machine: Machine) -> list[Gpu]:
    """Leaves out other vendors' display chips, such as a server's remote console."""
    return [
        _pci_gpu(machine, folder)
        for folder in machine.glob(PCI_DEVICES, "*")
        if machine.read(f"{folder}/class").startswith(DISPLAY_CLASS)
        and machine.read(f"{folder}/vendor")[2:] in tables.VENDORS
    ]


def _pci_gpu(machine: Machine, folder: str) -> Gpu:
    vendor, device = machine.read(f"{folder}/vendor")[2:], machine.read(f"{folder}/device")[2:]
    gpu = _gpu(tables.VENDORS[vendor], _name(machine, vendor, device), pci=PurePosixPath(folder).name)
    gpu["pci_id"] = f"{vendor}:{device}"
    gpu["gb_per_s"] = tables.GB_PER_S.get(gpu["pci_id"])
    gpu["display"] = any(machine.read(port) == "connected" for port in machine.glob(folder, "drm/card*/card*/status"))
    # A container sees the machine's cards in sysfs whether or not it was given them.
    if any(machine.exists(f"/dev/dri/{PurePosixPath(node).name}") for node in machine.glob(folder, "drm/renderD*")):
        gpu["driver"] = fields(machine.read(f"{folder}/uevent"), "=").get("DRIVER", "")
    if gpu["vendor"] == "nvidia":
        matches = (found for first, last, found in tables.NVIDIA_GENERATIONS if first <= int(device, 16) <= last)
        gpu["capability"] = next(matches, "")
    elif gpu["vendor"] == "amd":
        gpu["shared_memory"] = device in tables.AMD_INTEGRATED
        gpu["memory"] = 0 if gpu["shared_memory"] else machine.number(f"{folder}/mem_info_vram_total") or 0
    else:
        gpu["shared_memory"] = gpu["pci"] == tables.INTEL_INTEGRATED_SLOT
    return gpu


def _name(machine: Machine, vendor: str, device: str) -> str:
    maker = {"nvidia": "NVIDIA", "amd": "AMD", "intel": "Intel"}[tables.VENDORS[vendor]]
    entry = rf"^{vendor}  .*\n(?:[\t#].*\n)*?\t{device}  (.*)"
    listed = re.search(entry, machine.read("/usr/share/misc/pci.ids"), re.MULTILINE)
    return f"{maker} {listed[1]}" if listed else f"{maker} GPU {vendor}:{device}"
