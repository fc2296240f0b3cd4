"""What the power role needs to know beside the sensors' readings."""

from __future__ import annotations

import json

from ..sensors import boards
from .facts import Power
from .machine import Machine

UNIT = "llamaherd-power.service"


def power(machine: Machine, data_dir: str) -> Power:
    modes = boards.jetson_modes(machine)
    return {
        "mode": boards.jetson_mode(machine) if modes else "",
        "modes": modes,
        "record": json.loads(machine.read(f"{data_dir}/power/record.json") or "{}"),
        "at_boot": machine.exists(f"/etc/systemd/system/multi-user.target.wants/{UNIT}"),
    }
