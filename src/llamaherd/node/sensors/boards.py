"""What Jetsons and Raspberry Pis tell of themselves, and the kernel's thermal framework that they share with PCs."""

from __future__ import annotations

import re
from typing import Iterator

from llamaherd.node.probe.machine import Machine

from .reading import HEAT, POWER_SUPPLY, UNREAD, Reading, reasons, scaled

THERMAL, HWMON = "/sys/class/thermal", "/sys/class/hwmon"
_JETSON_GPU_LOAD = ("gpu.0/load", "platform/gpu.0/load", "platform/bus@0/17000000.gpu/load")
_INPUT_RAILS = ("VDD_IN", "POM_5V_IN")
_INNER_RAIL = "VDDQ_VDD2_1V8AO"  # an AGX Orin counts it in VIN_SYS_5V0 already
# The low bits of get_throttled, which are about now. The high ones are about any time since the boot.
_PI_UNDERVOLTAGE, _PI_SLOWED = 0x1, 0x2 | 0x4 | 0x8


def monitors(machine: Machine, names: str) -> list[str]:
    """The hwmon folders of the drivers that match a pattern."""
    return [folder for folder in machine.glob(HWMON, "*") if re.fullmatch(names, machine.read(f"{folder}/name"))]


def _thermal(machine: Machine, kind: str, types: str, figure: str) -> Iterator[int | None]:
    for folder in machine.glob(THERMAL, f"{kind}*"):
        if re.search(types, machine.read(f"{folder}/type"), re.IGNORECASE):
            yield machine.number(f"{folder}/{figure}")


def zone_celsius(machine: Machine, types: str) -> float | None:
    return scaled(max(filter(None, _thermal(machine, "thermal_zone", types, "temp")), default=None), 1000)


def is_cooled_by_slowing(machine: Machine, types: str) -> bool:
    return any(_thermal(machine, "cooling_device", types, "cur_state"))


def jetson_gpu(machine: Machine) -> Reading:
    loads = (machine.number(f"/sys/devices/{path}") for path in _JETSON_GPU_LOAD)
    return {
        **UNREAD,
        "kind": "jetson",
        "load": scaled(next((load for load in loads if load is not None), None), 1000),
        "celsius": zone_celsius(machine, "^gpu-therm"),
        "throttled": reasons((HEAT, is_cooled_by_slowing(machine, "devfreq|gpu-balanced"))),
    }


def jetson_watts(machine: Machine) -> float | None:
    """The module's input where it has a sensor there, else the sum of its rails."""
    milliwatts = dict(_jetson_rails(machine))
    milliwatts.pop(_INNER_RAIL, None)
    inputs = [milliwatts[name] for name in _INPUT_RAILS if name in milliwatts]
    return sum(inputs or milliwatts.values()) / 1000 or None


def _jetson_rails(machine: Machine) -> Iterator[tuple[str, float]]:
    for folder in monitors(machine, "ina3221"):
        for rail in (1, 2, 3):
            millivolts, milliamps = (machine.number(f"{folder}/{kind}{rail}_input") or 0 for kind in ("in", "curr"))
            yield machine.read(f"{folder}/in{rail}_label"), millivolts * milliamps / 1000
    for folder in machine.glob("/sys/bus/i2c/drivers/ina3221x", "*/iio:device*"):  # JetPack 4
        for rail in (0, 1, 2):
            yield machine.read(f"{folder}/rail_name_{rail}"), machine.number(f"{folder}/in_power{rail}_input") or 0


def jetson_mode(machine: Machine) -> str:
    mode = re.search(r"^NV Power Mode: *(\S+)", machine.run("nvpmodel", "-q").text, re.MULTILINE)
    return mode[1] if mode else ""


def jetson_modes(machine: Machine) -> dict[str, int]:
    """Each power mode's number, by name."""
    listed = re.findall(r"^< *POWER_MODEL +ID=(\d+) +NAME=([\w.-]+) *>", machine.read("/etc/nvpmodel.conf"), re.M)
    return {name: int(number) for number, name in listed}


def pi_watts(machine: Machine) -> float | None:
    """The rails of a Pi 5's power chip, which leave out USB and the chip's own losses."""
    text = machine.run("vcgencmd", "pmic_read_adc").text
    amps, volts = (dict(re.findall(rf"(\w+)_{unit} \w+\(\d+\)=([\d.]+)", text)) for unit in "AV")
    return sum(float(amps[rail]) * float(volts[rail]) for rail in amps.keys() & volts.keys()) or None


def pi_throttling(machine: Machine) -> tuple[str, ...]:
    found = re.match(r"throttled=(0x[0-9a-f]+)", machine.run("vcgencmd", "get_throttled").text)
    bits = int(found[1], 16) if found else 0
    # Too low a voltage sets the bits for slowing too.
    return (POWER_SUPPLY,) if bits & _PI_UNDERVOLTAGE else reasons((HEAT, bits & _PI_SLOWED))
