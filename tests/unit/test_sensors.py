"""From sysfs and tools' output to readings. The H200's are recorded, and the others reconstructed."""

from types import SimpleNamespace

import pytest
from support.machines import GIB, MACHINES, PC, Parts
from support.sensors import amd_sensors, folder, nvidia_sensors, orin_nano, rails, thermal

from llamaherd.cluster.watch import by_device
from llamaherd.node.probe.machine import Output
from llamaherd.node.sensors import host

PMIC = """ 3V3_SYS_A current(1)=0.50000000A
  VDD_CORE_A current(7)=5.00000000A
   3V3_SYS_V volt(9)=3.30000000V
  VDD_CORE_V volt(15)=0.90000000V
     EXT5V_V volt(24)=5.10000000V"""


def pi(throttled):
    commands = {"vcgencmd pmic": PMIC, "vcgencmd get_throttled": f"throttled={throttled:#x}"}
    return MACHINES["pi-5"] + thermal("thermal_zone0", type="cpu-thermal", temp=84500) + Parts(commands=commands)


ORIN_NANO = (
    orin_nano()
    + rails(1, ("VDD_IN", 5000, 2400), ("VDD_CPU_GPU_CV", 5000, 900), ("VDD_SOC", 5000, 600))
    + folder("/sys/devices/platform/bus@0/17000000.gpu", load=985)
    + thermal("thermal_zone1", type="gpu-thermal", temp=99500)
    + thermal("thermal_zone2", type="cv0-thermal")
    + thermal("cooling_device0", type="pwm-fan", cur_state=3)
    + thermal("cooling_device1", type="devfreq-17000000.gpu", cur_state=1)
)
AGX_ORIN = (
    MACHINES["agx-orin"]
    + rails(1, ("VDD_GPU_SOC", 20000, 1000), ("VDD_CPU_CV", 20000, 200), ("VIN_SYS_5V0", 5000, 1200))
    + rails(2, ("NC", 0, 0), ("VDDQ_VDD2_1V8AO", 5000, 400))
)
NANO = MACHINES["nano"] + folder(
    "/sys/bus/i2c/drivers/ina3221x/6-0040/iio:device0",
    rail_name_0="POM_5V_IN",
    in_power0_input=4300,
    rail_name_1="POM_5V_GPU",
    in_power1_input=1200,
)
H200_CAP = {"watts": 700, "least": 200, "most": 700, "default": 700, "persistent": True}


@pytest.mark.parametrize(
    ("machine", "device", "expected"),
    [
        (MACHINES["h200"], 1, {"pci": "0000:00:06.0", "load": 0.89, "memory_used": 5645 << 20, "celsius": 53}),
        (MACHINES["h200"], 1, {"watts": 481.22, "throttled": (), "cap": H200_CAP}),
        (PC + nvidia_sensors((0x24, 170)), 1, {"watts": None, "throttled": ("heat", "power cap")}),
        (PC + nvidia_sensors((0, 170), (0x88, 170)), 2, {"pci": "0000:0b:00.0", "throttled": ("power supply",)}),
        (MACHINES["r9-390"] + amd_sensors(), 1, {"load": 0.97, "memory_total": 8 * GIB, "watts": 120, "throttled": ()}),
        (MACHINES["r9-390"] + amd_sensors(temp2_input=109000), 1, {"celsius": 61, "throttled": ("heat",)}),
        (
            MACHINES["r9-390"] + amd_sensors(power1_average="", power1_input=289 * 10**6),
            1,
            {"throttled": ("power cap",)},
        ),
        (MACHINES["r9-390"] + amd_sensors(power1_cap=""), 1, {"cap": None}),
        (ORIN_NANO, 0, {"watts": 12, "throttled": ()}),
        (ORIN_NANO, 1, {"load": 0.985, "celsius": 99.5, "watts": None, "throttled": ("heat",)}),
        (AGX_ORIN, 0, {"watts": 30}),
        (NANO, 0, {"watts": 4.3}),
        (pi(0x50000), 0, {"watts": 6.15, "celsius": 84.5, "throttled": ()}),
        (pi(0x50005), 0, {"throttled": ("power supply",)}),
        (pi(0x80008), 0, {"throttled": ("heat",)}),
        (MACHINES["pi-4"], 0, {"watts": None, "celsius": None, "throttled": ()}),
        (PC + folder("/sys/class/hwmon/hwmon2", name="k10temp", temp1_input=71250), 0, {"celsius": 71.25}),
        (PC, 0, {"memory_used": GIB, "memory_total": 16 * GIB, "load": None}),
    ],
)
def test_readings(machine, device, expected, tmp_path):
    reading = host.Sensors(machine.machine(tmp_path)).read()[device]
    assert {name: reading[name] for name in expected} == expected


def test_a_driver_that_does_not_answer_leaves_the_cpus_reading(tmp_path):
    broken = PC + Parts(commands={"nvidia-smi": Output(False, "Failed to initialize NVML: Unknown Error")})
    assert [reading["kind"] for reading in host.Sensors(broken.machine(tmp_path)).read()] == ["cpu"]


def test_counters_become_rates(tmp_path, monkeypatch):
    def moment(seconds, busy, idle, package, throttles):
        monkeypatch.setattr(host, "time", SimpleNamespace(monotonic=lambda: seconds))
        ticks = f"cpu 9 9 9 9 9 9 9 9\ncpu0 {busy} 0 0 {idle} 0 0 0 0 0 0\ncpu99 {9 * busy} 0 0 0 0 0 0 0 0 0\n"
        zone = {"energy_uj": package, "max_energy_range_uj": 1000 * 10**6}
        return (
            PC
            + Parts({"/proc/stat": ticks})
            + folder("/sys/class/powercap/intel-rapl:0", name="package-0", **zone)
            + folder("/sys/class/powercap/intel-rapl:0:0", name="core", **zone)  # a part of the package
            + folder("/sys/devices/system/cpu/cpu0/thermal_throttle", package_throttle_count=throttles)
        ).machine(tmp_path)

    sensors = host.Sensors(moment(10, 100, 100, 990 * 10**6, 7))
    assert sensors.read()[0]["throttled"] == ()
    moment(12, 250, 150, 80 * 10**6, 8)  # the energy counter has started again
    (cpu,) = sensors.read()
    assert (cpu["load"], cpu["watts"], cpu["throttled"]) == (0.75, 45, ("heat",))


@pytest.mark.parametrize(
    ("machine", "gpu", "names"),
    [
        (PC + nvidia_sensors((0, 170), (0, 170)), ("0000:0b:00.0", False), ["CPU", "0000:0a:00.0", "CUDA0"]),
        (ORIN_NANO, ("0000:00:00.0", True), ["CPU", "CUDA0"]),
    ],
)
def test_readings_get_the_names_of_the_plan(machine, gpu, names, tmp_path):
    engine = {"devices": [{"name": "CPU"}, {"name": "CUDA0", "pci": gpu[0], "shared_memory": gpu[1]}]}
    assert list(by_device(host.Sensors(machine.machine(tmp_path)).read(), engine)) == names
