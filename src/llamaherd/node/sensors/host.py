"""Read every device of a host. Only RAPL and a JetPack 4 board's watts need root."""

from __future__ import annotations

import time
from typing import NamedTuple

from llamaherd.node.probe import cpu, gpus, memory
from llamaherd.node.probe.machine import Machine

from . import boards
from .cards import cards
from .reading import HEAT, POWER_SUPPLY, UNREAD, Reading, reasons, scaled


class Counters(NamedTuple):
    """What means something only beside its earlier value."""

    seconds: float
    busy_ticks: int
    all_ticks: int
    microjoules: dict[str, int]  # by RAPL zone
    heat_events: int
    overcurrent_events: int


class Sensors:
    """The first reading has no CPU load and no RAPL watts; later ones cover the time since the last."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._is_jetson, self._is_pi = bool(gpus.jetson(machine, {})), gpus.is_raspberry_pi(machine)
        self._last: Counters | None = None

    def read(self) -> list[Reading]:
        """The CPU, then each GPU."""
        return [self._cpu(), *([boards.jetson_gpu(self.machine)] if self._is_jetson else cards(self.machine))]

    def _cpu(self) -> Reading:
        machine, now = self.machine, _counters(self.machine)
        before, self._last = self._last or now, now
        total, free = memory.total_and_free(machine)
        ticks = now.all_ticks - before.all_ticks
        throttled = reasons(
            (HEAT, now.heat_events > before.heat_events),
            (HEAT, boards.is_cooled_by_slowing(machine, "cpufreq|cpu-balanced")),
            (POWER_SUPPLY, now.overcurrent_events > before.overcurrent_events),
        )
        return {
            **UNREAD,
            "kind": "cpu",
            "load": (now.busy_ticks - before.busy_ticks) / ticks if ticks else None,
            "memory_used": total - free,
            "memory_total": total,
            "celsius": _cpu_celsius(machine),
            "watts": self._watts(before, now),
            "throttled": boards.pi_throttling(machine) if self._is_pi else throttled,
        }

    def _watts(self, before: Counters, now: Counters) -> float | None:
        if self._is_jetson:
            return boards.jetson_watts(self.machine)
        if self._is_pi:
            return boards.pi_watts(self.machine)
        # A counter starts again from 0 every few minutes.
        used = sum(
            (count - before.microjoules.get(zone, count)) % (self.machine.number(f"{zone}/max_energy_range_uj") or 1)
            for zone, count in now.microjoules.items()
        )
        return used / 1e6 / (now.seconds - before.seconds) if used else None


def _counters(machine: Machine) -> Counters:
    def total(folder: str, pattern: str) -> int:
        return sum(machine.number(path) or 0 for path in machine.glob(folder, pattern))

    own = {f"cpu{number}" for number in cpu.allowed(machine)}
    # user, nice, system, idle, iowait, irq, softirq, steal
    ticks = [
        list(map(int, row[1:9])) for row in map(str.split, machine.read("/proc/stat").splitlines()) if row[0] in own
    ]
    zones = (
        zone
        for zone in machine.glob("/sys/class/powercap", "intel-rapl:*")  # AMD's processors are there too
        if machine.read(f"{zone}/name").startswith(("package", "dram"))
    )
    return Counters(
        seconds=time.monotonic(),
        busy_ticks=sum(sum(row) - row[3] - row[4] for row in ticks),
        all_ticks=sum(map(sum, ticks)),
        microjoules={zone: machine.number(f"{zone}/energy_uj") or 0 for zone in zones},
        heat_events=total("/sys/devices/system/cpu", "cpu[0-9]*/thermal_throttle/*_throttle_count"),
        overcurrent_events=total(boards.HWMON, "*/oc*_event_cnt"),
    )


def _cpu_celsius(machine: Machine) -> float | None:
    packages = (machine.number(f"{it}/temp1_input") for it in boards.monitors(machine, "coretemp|k10temp|zenpower"))
    return scaled(max(filter(None, packages), default=None), 1000) or boards.zone_celsius(machine, "^(cpu|soc)")
