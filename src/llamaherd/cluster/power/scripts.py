"""The shell scripts that set caps and modes: now, at every boot, and back to how they were."""

import json
import shlex
from dataclasses import replace

from llamaherd.node.probe.gpus import PCI_DEVICES
from llamaherd.node.probe.power import UNIT
from llamaherd.node.runtimes import quoted
from llamaherd.remote import ownership
from llamaherd.remote.host import Remote

from .decision import Decision, State

UNIT_FILE = f"/etc/systemd/system/{UNIT}"

_SETTERS = f"""#!/bin/sh
PATH=$PATH:/usr/sbin:/sbin status=0
# PCI WATTS PERSISTENCE_MODE
nvidia() {{ nvidia-smi -i "$1" -pm "$3" >&2 && nvidia-smi -i "$1" -pl "$2" >&2; }}
amd() {{ echo "$2"000000 > "$(ls {PCI_DEVICES}/"$1"/hwmon/hwmon*/power1_cap)"; }}
# NAME NUMBER. Some changes ask whether to reboot, and no reboot is ours to allow.
jetson() {{
  is_set() {{ nvpmodel -q | grep -qxF "NV Power Mode: $1"; }}
  is_set "$1" || echo no | nvpmodel -m "$2" >&2
  is_set "$1" || {{ echo "To switch to $1, run 'sudo nvpmodel -m $2' there and let it reboot." >&2; false; }}
}}
"""
_ENABLE = f"systemctl daemon-reload; systemctl -q enable {UNIT}"
_DISABLE = f"[ ! -e {UNIT_FILE} ] || systemctl -q disable --now {UNIT}; rm -f {UNIT_FILE} /etc/systemd/system/*/{UNIT}"


def script(state: State, first: str = "") -> str:
    """Tries every setting, and fails if one did."""
    calls = [[cap.vendor, cap.pci, str(cap.watts), str(int(cap.persistent))] for cap in state.caps.values()]
    calls += [["jetson", *map(str, state.mode)]] if state.mode else []
    return "\n".join([_SETTERS, first, *(f"{shlex.join(call)} || status=1" for call in calls), 'exit "$status"\n'])


def unit(folder: str) -> str:
    return f"""[Unit]
Description=Power caps of llamaherd
After=nvidia-persistenced.service
RequiresMountsFor={quoted(folder)}
StartLimitIntervalSec=infinity
StartLimitBurst=24

[Service]
ExecStart=/bin/sh {quoted(f"{folder}/boot")}
# A card's driver may still be loading.
Restart=on-failure
RestartSec=5

[Install]
WantedBy=multi-user.target
"""


def carry_out(host: Remote, decision: Decision) -> None:
    """An original is on disk from before its first change until it is back, so a run may be cut short anywhere."""
    folder, wanted = f"{host.data_dir}/power", decision.wanted
    ownership.refuse_strangers(host, ownership.POWER)
    originals = State(
        decision.released.caps | decision.originals.caps, decision.originals.mode or decision.released.mode
    )
    _write(host, folder, replace(decision, originals=originals))
    if wanted.caps:
        host.write(UNIT_FILE, unit(folder).encode())
    host.shell(_ENABLE if wanted.caps else _DISABLE)
    host.run(["sh", "-c", script(decision.now)])
    if not wanted:
        ownership.delete(host, host.data_dir, ownership.ours(host, host.data_dir, ownership.POWER), ["power"])
    elif decision.released:
        _write(host, folder, decision)


def _write(host: Remote, folder: str, decision: Decision) -> None:
    files = {
        "restore": script(decision.originals, first=_DISABLE),
        "record.json": json.dumps(decision.record, indent=1),
        "boot": script(State(decision.wanted.caps)),  # nvpmodel keeps a mode by itself
    }
    for name, text in files.items():
        host.write(f"{folder}/{name}", text.encode())
