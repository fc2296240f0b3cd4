"""Sensors for the machines in machines.py, reconstructed like them, and stand-ins for the tools that set power."""

from pathlib import Path

from support.machines import MACHINES, SENSOR_QUERY, Parts

STAND_INS = Path(__file__).with_name("power_tools")
AMD_HWMON = "/sys/bus/pci/devices/0000:01:00.0/hwmon/hwmon3"


def folder(path, **files):
    return Parts({f"{path}/{name}": f"{value}\n" for name, value in files.items()})


def amd_sensors(**changes):
    """With the limits of an RX 7900 XT."""
    power = {"cap": 290, "cap_min": 261, "cap_max": 333, "cap_default": 290, "average": 120}
    files = {f"power1_{name}": watts * 10**6 for name, watts in power.items()}
    files |= {"temp1_input": 61000, "temp1_crit": 100000, "temp2_input": 74000, "temp2_crit": 110000}
    card = folder("/sys/bus/pci/devices/0000:01:00.0", gpu_busy_percent=97, mem_info_vram_used=2**30)
    return card + folder(AMD_HWMON, name="amdgpu", **files | changes)


def nvidia_sensors(*cards):
    """Each card is (throttling bits, cap in watts); they allow 100 to 212 W, and have no persistence mode."""
    rows = (
        f"00000000:{bus:02X}:00.0, Disabled, {bits:#018x}, 12, 800, 12288, 83, [N/A], {cap:.2f}, 100.00, 212.00, 170.00"
        for bus, (bits, cap) in enumerate(cards, 0x0A)
    )
    return Parts(commands={SENSOR_QUERY: "\n".join(rows)})


def rails(number, *listed):
    """One INA3221 of a Jetson. Each rail is (name, millivolts, milliamperes)."""
    files = {"name": "ina3221", "in7_label": "sum of shunt voltages"}
    for rail, (name, millivolts, milliamps) in enumerate(listed, 1):
        files |= {f"in{rail}_label": name, f"in{rail}_input": millivolts, f"curr{rail}_input": milliamps}
    return folder(f"/sys/class/hwmon/hwmon{number}", **files)


def thermal(name, **files):
    return folder(f"/sys/class/thermal/{name}", **files)


def orin_nano(mode="15W"):
    modes = "".join(f"< POWER_MODEL ID={n} NAME={name} >\n" for n, name in enumerate(["15W", "25W", "MAXN_SUPER"]))
    files = {"/etc/nvpmodel.conf": f"# < POWER_MODEL ID=id_num NAME=mode_name >\n{modes}"}
    return MACHINES["orin-nano"] + Parts(files, {"nvpmodel -q": f"NV Power Mode: {mode}\n0"})
