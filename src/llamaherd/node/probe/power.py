"""What the power role needs to know beside the sensors' readings."""

from __future__ import annotations

from llamaherd.node.sensors import boards
from llamaherd.node.service import parsed

from .facts import Power
from .machine import Machine

UNIT = "llamaherd-power.service"


def power(machine: Machine, data_dir: str) -> Power:
    modes = boards.jetson_modes(machine)
    path = f"{data_dir}/power/record.json"
    record = parsed(machine.read(path))
    return {
        "mode": boards.jetson_mode(machine) if modes else "",
        "modes": modes,
        "record": record,
        "damaged": path if not record and machine.exists(path) else "",
        "at_boot": machine.exists(f"/etc/systemd/system/multi-user.target.wants/{UNIT}"),
    }
