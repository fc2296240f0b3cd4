"""Put the probe's parts together."""

from __future__ import annotations

import json
import sys

from llamaherd.node.sensors.host import Sensors
from llamaherd.node.service import BUILDER, USER

from . import cpu, disk, gpus, k3s, memory, network, nvidia, power, system
from .facts import Probe
from .machine import Machine


def probe(machine: Machine, data_dir: str, store_dir: str | None) -> Probe:
    packages = system.installed_packages(machine)
    jetson = gpus.jetson(machine, packages)
    driver, cards = nvidia.survey(machine)
    folders = {path: disk.folder(machine, path) for path in (data_dir, store_dir) if path}
    return {
        "hostname": machine.read("/proc/sys/kernel/hostname"),
        "board": machine.read("/proc/device-tree/model").rstrip("\0"),
        "jetson": jetson,
        "arch": machine.run("uname", "-m").text,
        "os": system.operating_system(machine),
        "systemd": machine.exists("/run/systemd/system"),
        "missing_users": [name for name in (USER, BUILDER) if f"\n{name}:" not in machine.read("/etc/passwd")],
        "kernel": system.kernel(machine),
        "machine": {"boot_id": machine.read("/proc/sys/kernel/random/boot_id")},
        "memory": memory.memory(machine, folders[data_dir].path),
        "cpu": cpu.cpu(machine, cpu.measure_core_gb_per_s()),
        "disk": {
            "data_free": folders[data_dir].free,
            "store_free": folders[store_dir].free if store_dir else 0,
            "unmounted": {path: folder.missing_mount for path, folder in folders.items() if folder.missing_mount},
        },
        "interfaces": network.interfaces(machine),
        "ports": network.listening_ports(machine),
        "gpus": gpus.gpus(machine, jetson, cards),
        "nvidia": driver,
        "sensors": Sensors(machine).read(),
        "power": power.power(machine, data_dir),
        "k3s": k3s.k3s(machine, data_dir, packages),
        "vulkan": any(machine.glob(f"{top}/vulkan/icd.d", "*.json") for top in ("/etc", "/usr/share")),
        "tools": system.tools(machine),
        "installed": sorted(packages),
    }


def main() -> None:
    data_dir, store_dir = sys.argv[1:]
    print("\n" + json.dumps(probe(Machine(), data_dir, store_dir)))
