"""Graphics cards: NVIDIA's through nvidia-smi, AMD's through sysfs."""

from __future__ import annotations

import re
from pathlib import PurePosixPath

from llamaherd.node.probe import nvidia
from llamaherd.node.probe.gpus import PCI_DEVICES
from llamaherd.node.probe.machine import Machine, fields

from .reading import HEAT, POWER_CAP, POWER_SUPPLY, Cap, Reading, reasons, scaled

NVIDIA_QUERY = (
    "pci.bus_id,persistence_mode,clocks_throttle_reasons.active,utilization.gpu,memory.used,memory.total,"
    "temperature.gpu,power.draw,power.limit,power.min_limit,power.max_limit,power.default_limit"
)
# NVML's bits: the driver's and the card's own slowdown for heat, the power limit, and an outside power brake.
_NVIDIA_REASONS = {HEAT: 0x20 | 0x40, POWER_CAP: 0x4, POWER_SUPPLY: 0x80}
# amdgpu has no plain flag for throttling, so a card this near one of its limits counts as held back by it.
_NEAR_LIMIT = 0.97


def cards(machine: Machine) -> list[Reading]:
    return [*_nvidia_cards(machine), *_amd_cards(machine)]


def _nvidia_cards(machine: Machine) -> list[Reading]:
    rows = nvidia.rows(nvidia.query(machine, NVIDIA_QUERY))
    return [_nvidia_card(*row) for row in rows if len(row) == len(NVIDIA_QUERY.split(","))]


def _nvidia_card(pci: str, persistence: str, throttling: str, *figures: str) -> Reading:
    """Any figure may be [N/A]."""
    percent, used, total, celsius, watts, *limits = (float(it) if re.match(r"[\d.]+$", it) else None for it in figures)
    bits = int(throttling, 16) if throttling.startswith("0x") else 0
    return Reading(
        kind="nvidia",
        pci=pci,
        load=scaled(percent, 100),
        memory_used=None if used is None else int(used) << 20,
        memory_total=None if total is None else int(total) << 20,
        celsius=celsius,
        watts=watts,
        throttled=reasons(*((reason, bits & mask) for reason, mask in _NVIDIA_REASONS.items())),
        cap=_cap(*limits, persistent=persistence != "Disabled"),
    )


def _amd_cards(machine: Machine) -> list[Reading]:
    return [
        _amd_card(machine, folder, hwmon)
        for folder in machine.glob(PCI_DEVICES, "*")
        for hwmon in machine.glob(folder, "hwmon/hwmon*")
        if fields(machine.read(f"{folder}/uevent"), "=").get("DRIVER") == "amdgpu"
    ]


def _amd_card(machine: Machine, folder: str, hwmon: str) -> Reading:
    def power(name: str) -> float | None:
        return scaled(machine.number(f"{hwmon}/power1_{name}"), 1e6)

    def is_near(value: float | None, limit: float | None) -> bool:
        return bool(value and limit and value >= _NEAR_LIMIT * limit)

    watts = power("average") or power("input")
    is_hot = any(
        is_near(machine.number(f"{hwmon}/temp{sensor}_input"), machine.number(f"{hwmon}/temp{sensor}_crit"))
        for sensor in (1, 2, 3)  # edge, junction and memory
    )
    return Reading(
        kind="amd",
        pci=PurePosixPath(folder).name,
        load=scaled(machine.number(f"{folder}/gpu_busy_percent"), 100),
        memory_used=machine.number(f"{folder}/mem_info_vram_used"),
        memory_total=machine.number(f"{folder}/mem_info_vram_total"),
        celsius=scaled(machine.number(f"{hwmon}/temp1_input"), 1000),
        watts=watts,
        throttled=reasons((HEAT, is_hot), (POWER_CAP, is_near(watts, power("cap")))),
        cap=_cap(*map(power, ("cap", "cap_min", "cap_max", "cap_default")), persistent=True),
    )


def _cap(*limits: float | None, persistent: bool) -> Cap | None:
    watts, least, most, default = limits
    if not watts or not most:
        return None
    # To amdgpu a cap of 0 means the default, and kernels before 5.13 do not say what that is.
    return Cap(
        watts=round(watts),
        least=max(round(least or 0), 1),
        most=round(most),
        default=round(default or watts),
        persistent=persistent,
    )
