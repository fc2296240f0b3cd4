"""Whether a host's kernel can run k3s, and what of k3s is there."""

from __future__ import annotations

import re

from . import memory, system
from .facts import K3s
from .machine import Machine, fields

BINARY = "/usr/local/bin/k3s"
UNITS = {"server": "k3s.service", "agent": "k3s-agent.service"}
POD_NETWORK = "10.42.0.0/16"
MARK = "# Written by llamaherd."
REQUIRED_MODULES = (
    *("overlay", "br_netfilter", "veth", "vxlan", "nf_nat"),
    *("xt_addrtype", "xt_comment", "xt_conntrack", "xt_mark", "xt_multiport"),
)
POLICY_MODULE = "ip_set_hash_ip"
MEMORY_FLAG = "cgroup_enable=memory"
# Newest layout first: the older files may still be there, unused.
_BOOT_FILES = ("/boot/firmware/current/cmdline.txt", "/boot/firmware/cmdline.txt", "/boot/cmdline.txt")


def k3s(machine: Machine, data_dir: str, packages: dict[str, str]) -> K3s:
    modules = system.kernel_modules(machine)
    units = {role: machine.read(f"/etc/systemd/system/{unit}") for role, unit in UNITS.items()}
    role = next((role for role, text in units.items() if text), "")
    version = re.search(r"v\d\S+", machine.run(BINARY, "--version").text) if role else None
    is_v2 = machine.exists("/sys/fs/cgroup/cgroup.controllers")
    controllers = machine.read("/sys/fs/cgroup/cgroup.controllers").split() if is_v2 else _v1_controllers(machine)
    is_pi = "Raspberry Pi" in machine.read("/proc/device-tree/model")
    lacks_flag = is_pi and MEMORY_FLAG not in machine.read("/proc/cmdline").split()
    return {
        "role": role,
        "foreign": any(text and MARK not in text for text in units.values()),
        "version": version.group() if version else "",
        "memory": memory.held_by_k3s(machine, data_dir) if role else 0,
        "cgroup_version": 2 if is_v2 else 1,
        "memory_cgroup": "memory" in controllers,
        "boot_file": next(filter(machine.exists, _BOOT_FILES), "") if lacks_flag else "",
        "missing_modules": [it for it in (*REQUIRED_MODULES, POLICY_MODULE) if modules and f"/{it}.ko" not in modules],
        "nvidia_toolkit": packages.get("nvidia-container-toolkit", ""),
    }


def _v1_controllers(machine: Machine) -> list[str]:
    """A row of /proc/cgroups ends in 1 if that controller is enabled."""
    return [name for name, rest in fields(machine.read("/proc/cgroups"), "\t").items() if rest.endswith("\t1")]
