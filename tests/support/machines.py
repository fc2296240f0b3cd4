"""Machines for the probe to read: files in the kernel's formats, and what commands print.

H200 was recorded on a real machine. The rest is reconstructed from formats that vendors and users have published.
"""

from dataclasses import dataclass, field

from llamaherd.node.probe import disk
from llamaherd.node.probe.host import probe
from llamaherd.node.probe.machine import Machine, Output

GIB = 2**30
DATA_DIR, STORE_DIR = "/var/lib/llamaherd", "/srv/llamaherd"
ROOT_MOUNT = "29 1 8:2 / / rw,relatime shared:1 - ext4 /dev/sda2 rw\n"


@dataclass(frozen=True)
class Link:
    target: str


@dataclass(frozen=True)
class Parts:
    """Part of a machine; add parts up to get a whole one."""

    files: dict = field(default_factory=dict)
    commands: dict = field(default_factory=dict)  # the start of a command line: its text, or an Output

    def __add__(self, other):
        return Parts(self.files | other.files, self.commands | other.commands)

    def probe(self, root, store_dir=STORE_DIR):
        return probe(self.machine(root), DATA_DIR, store_dir)

    def machine(self, root):
        for name, content in self.files.items():
            path = root / name.lstrip("/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(content.target) if isinstance(content, Link) else path.write_text(content)
        return _Described(root, self.commands)


class _Described(Machine):
    def __init__(self, root, commands):
        super().__init__(root)
        self.commands = commands

    def run(self, *argv):
        if disk.SURVEY in argv:
            folder = argv[-1]
            return Output(True, f"{folder}\n{folder if self.exists(folder) else '/'}\n26214400 4096")
        starts = [start for start in self.commands if " ".join(argv).startswith(start)]
        answer = self.commands[max(starts, key=len)] if starts else Output(False, "")
        return answer if isinstance(answer, Output) else Output(True, answer)


def system(name="debian", version="12", memory_gib=16, bits=64):
    title = {"debian": "Debian GNU/Linux", "ubuntu": "Ubuntu"}.get(name, name.title())
    return Parts(
        {
            "/etc/os-release": f'PRETTY_NAME="{title} {version}"\nVERSION_ID="{version}"\nID={name}\n',
            "/proc/meminfo": f"MemTotal: {memory_gib * 2**20} kB\nMemAvailable:   {(memory_gib - 1) * 2**20} kB\n",
            "/proc/self/mountinfo": ROOT_MOUNT,
            "/proc/sys/kernel/osrelease": "6.1.0-37-amd64\n",
            "/lib/modules/6.1.0-37-amd64/modules.dep": (
                "kernel/fs/nfs/nfsv4.ko.xz: kernel/fs/nfs/nfs.ko.xz\nkernel/fs/nfsd/nfsd.ko.xz:\n"
                "kernel/net/netfilter/nf_tables.ko.xz:\n"
            ),
            "/run/systemd/system/.keep": "",
        },
        {"getconf GNU_LIBC_VERSION": "glibc 2.36", "getconf LONG_BIT": str(bits)},
    )


def x86(cores=4, threads_per_core=2):
    count = cores * threads_per_core
    block = "processor\t: {}\nmodel name\t: AMD Ryzen  Processor   \nflags\t\t: fpu sse4_2 avx avx2 fma\n\n"
    siblings = {
        f"/sys/devices/system/cpu/cpu{n}/topology/thread_siblings_list": ",".join(
            map(str, range(n % cores, count, cores))
        )
        for n in range(count)
    }
    return Parts(siblings) + _processors("x86_64", block, count)


def arm(part, cores, implementer="0x41"):
    block = f"processor\t: {{}}\nFeatures\t: fp asimd crc32\nCPU implementer\t: {implementer}\nCPU part\t: {part}\n\n"
    return _processors("aarch64", block, cores)


def _processors(arch, block, count):
    cpuinfo = "".join(map(block.format, range(count)))
    return Parts(
        {"/proc/cpuinfo": cpuinfo, "/proc/self/status": f"Cpus_allowed_list:\t0-{count - 1}\n"}, {"uname": arch}
    )


def device_tree(model, *compatible):
    return Parts(
        {"/proc/device-tree/model": f"{model}\0", "/proc/device-tree/compatible": "\0".join([*compatible, ""])}
    )


def jetson(model, module, soc, l4t):
    major, __, revision = l4t.partition(".")
    release = f"# R{major} (release), REVISION: {revision}, GCID: 1, BOARD: generic, EABI: aarch64, DATE: Tue Aug 1\n"
    return device_tree(model, f"nvidia,{module}", f"nvidia,{soc}") + Parts({"/etc/nv_tegra_release": release})


def card(bus, pci_id, driver, vram_gib=0, display=False, address=None):
    folder = f"/sys/bus/pci/devices/{address or f'0000:{bus:02x}:00.0'}"
    vendor, device = pci_id.split(":")
    files = {f"{folder}/class": "0x030000\n", f"{folder}/vendor": f"0x{vendor}\n", f"{folder}/device": f"0x{device}\n"}
    if driver:
        files |= {
            f"{folder}/uevent": f"DRIVER={driver}\nPCI_CLASS=30000\n",
            f"{folder}/drm/renderD{128 + bus}/dev": "226:128\n",
            f"/dev/dri/renderD{128 + bus}": "",
            f"{folder}/drm/card{bus}/card{bus}-DP-1/status": "connected\n" if display else "disconnected\n",
        }
    if vram_gib:
        files[f"{folder}/mem_info_vram_total"] = f"{vram_gib * GIB}\n"
    return Parts(files)


def nvidia(driver, *cards):
    """Each card is (PCI ID, name, MiB, compute capability); they sit on buses 0x0a, 0x0b and so on."""
    is_old = int(driver.split(".")[0]) < 510
    rows, parts = [], Parts()
    for bus, (pci_id, name, mib, capability) in enumerate(cards, 0x0A):
        parts += card(bus, pci_id, "nvidia")
        row = f"00000000:{bus:02X}:00.0, GPU-{bus:08x}, {name}, {mib}, {driver}, Disabled"
        rows.append(row if is_old else f"{row}, {capability}, 0")
    commands = {"nvidia-smi": "\n".join(rows)}
    if is_old:
        query = "nvidia-smi --query-gpu=pci.bus_id,uuid,name,memory.total,driver_version,display_active,compute_cap"
        commands[query] = Output(False, 'Field "compute_cap" is not a valid field to query.')
    return parts + Parts(commands=commands)


def toolkit(version):
    prefix = f"/usr/local/cuda-{version}"
    return Parts(
        {f"{prefix}/{name}": "" for name in ("bin/nvcc", "include/cublas_v2.h", "include/nvml.h")},
        {f"{prefix}/bin/nvcc": f"nvcc: NVIDIA (R) Cuda compiler driver\nCuda compilation tools, release {version}, V0"},
    )


def network(*interfaces):
    """Each interface is (name, address/prefix, wired|wireless|virtual, Mbit/s); the first has the default route."""
    files = {"/proc/net/route": f"Iface\tDestination\tGateway\n{interfaces[0][0]}\t00000000\t0100A8C0\n"}
    lines = ["1: lo    inet 127.0.0.1/8 scope host lo\\       valid_lft forever preferred_lft forever"]
    for index, (name, address, kind, mbit) in enumerate(interfaces, 2):
        lines.append(f"{index}: {name}    inet {address} metric 100 scope global dynamic {name}\\       valid_lft 9sec")
        marks = {"wired": ["device"], "wireless": ["device", "phy80211"], "virtual": []}[kind]
        files |= {f"/sys/class/net/{name}/{mark}": "1\n" for mark in ["carrier", *marks]}
        files[f"/sys/class/net/{name}/speed"] = f"{mbit}\n"
    return Parts(files, {"ip ": "\n".join(lines)})


PC = system() + x86()
PI_4 = system(memory_gib=4) + arm("0xd08", 4) + device_tree("Raspberry Pi 4 Model B Rev 1.4", "brcm,bcm2711")
PI_5 = system(memory_gib=8) + arm("0xd0b", 4) + device_tree("Raspberry Pi 5 Model B Rev 1.0", "brcm,bcm2712")
GTX_1080 = ("10de:1b80", "NVIDIA GeForce GTX 1080", 8192, "6.1")
RTX_3060 = ("10de:2504", "NVIDIA GeForce RTX 3060", 12288, "8.6")
P40 = ("10de:1b38", "Tesla P40", 24576, "6.1")
A100 = ("10de:20b2", "NVIDIA A100-SXM4-80GB", 81920, "8.0")
JETPACK_4, JETPACK_5 = system("ubuntu", "18.04", 4), system("ubuntu", "20.04", 8)
JETPACK_6, JETPACK_7 = system("ubuntu", "22.04", 8), system("ubuntu", "24.04", 120)
ORIN_SMI = Parts(commands={"nvidia-smi": "[N/A], [N/A], Orin (nvgpu), [N/A], 540.4.0, [N/A], 8.7, [N/A]"})
SENSOR_QUERY = "nvidia-smi --query-gpu=pci.bus_id,persistence_mode"

# In a virtual machine with Ubuntu 24.04, which had no /dev/dri. The sensors were read while it generated text.
H200 = Parts(
    {
        "/sys/bus/pci/devices/0000:00:06.0/class": "0x030200\n",
        "/sys/bus/pci/devices/0000:00:06.0/vendor": "0x10de\n",
        "/sys/bus/pci/devices/0000:00:06.0/device": "0x2335\n",
        "/sys/bus/pci/devices/0000:00:06.0/uevent": (
            "DRIVER=nvidia\nPCI_CLASS=30200\nPCI_ID=10DE:2335\nPCI_SUBSYS_ID=10DE:18BF\nPCI_SLOT_NAME=0000:00:06.0\n"
            "MODALIAS=pci:v000010DEd00002335sv000010DEsd000018BFbc03sc02i00\n"
        ),
    },
    {
        "nvidia-smi": (
            "00000000:00:06.0, GPU-9a98796f-1c89-3866-c9f0-559e8a72c589, NVIDIA H200, 143771, 580.178.04, Disabled, "
            "9.0, 616"
        ),
        SENSOR_QUERY: (
            "00000000:00:06.0, Enabled, 0x0000000000000000, 89, 5645, 143771, 53, 481.22, "
            "700.00, 200.00, 700.00, 700.00"
        ),
    },
)

MACHINES = {
    "h200": system("ubuntu", "24.04", 126) + x86(16, 1) + H200 + toolkit("13.0"),
    "pc": PC + card(3, "1a03:2000", "ast"),
    "pi-4": PI_4,
    "pi-5": PI_5,
    "pi-5-with-card": PI_5 + card(1, "1002:73bf", "amdgpu", 16),
    "nano": JETPACK_4
    + arm("0xd07", 4)
    + jetson("NVIDIA Jetson Nano Developer Kit", "p3449-0000-b00+p3448-0000-b00", "tegra210", "32.7.6")
    + toolkit("10.2"),
    "tx2": JETPACK_4 + arm("0xd07", 4) + jetson("quill", "p2597-0000+p3310-1000", "tegra186", "32.7.3"),
    "xavier-nx": JETPACK_5
    + arm("0x004", 6, "0x4e")
    + jetson("NVIDIA Jetson Xavier NX Developer Kit", "p3509-0000+p3668-0001", "tegra194", "35.4.1"),
    "xavier-nx-on-jetpack-4": JETPACK_4
    + arm("0x004", 6, "0x4e")
    + jetson("NVIDIA Jetson Xavier NX Developer Kit", "p3509-0000+p3668-0001", "tegra194", "32.7.3"),
    "agx-xavier": JETPACK_5
    + arm("0x004", 8, "0x4e")
    + jetson("Jetson-AGX", "p2822-0000+p2888-0001", "tegra194", "35.6.4")
    + toolkit("11.4"),
    "orin-nano": JETPACK_6
    + arm("0xd42", 6)
    + jetson("NVIDIA Jetson Orin Nano Developer Kit", "p3768-0000+p3767-0005", "tegra234", "36.4.3")
    + ORIN_SMI,
    "agx-orin": JETPACK_7
    + arm("0xd42", 12)
    + jetson("NVIDIA Jetson AGX Orin Developer Kit", "p3737-0000+p3701-0005", "tegra234", "39.2.1"),
    "thor": JETPACK_7
    + arm("0xd83", 14)
    + jetson("NVIDIA Jetson AGX Thor Developer Kit", "p4071-0000+p3834-0008", "tegra264", "38.4")
    + nvidia("580.00", ("10de:2b00", "NVIDIA Thor", "[N/A]", "11.0")),
    "dgx-spark": system("ubuntu", "24.04", 120)
    + arm("0xd85", 20)
    + nvidia("580.126.09", ("10de:2e12", "NVIDIA GB10", "[N/A]", "12.1"))
    + toolkit("13.0"),
    "gtx-1080": PC + nvidia("535.247.01", GTX_1080),
    "gtx-1080-old-driver": PC + nvidia("470.256.02", GTX_1080),
    "gtx-1080-old-driver-and-toolkit": PC + nvidia("470.256.02", GTX_1080) + toolkit("11.4"),
    "gtx-1080-on-nouveau": PC + card(1, "10de:1b80", "nouveau"),
    "gtx-680": PC + nvidia("470.256.02", ("10de:1180", "NVIDIA GeForce GTX 680", 2048, "3.0")),
    "rtx-3060": PC + nvidia("550.163.01", RTX_3060) + toolkit("12.4"),
    "rtx-3060-before-reboot": PC
    + card(1, "10de:2504", "nvidia")
    + Parts(commands={"nvidia-smi": Output(False, "Failed to initialize NVML: Driver/library version mismatch\nNVML")}),
    "rtx-5090-with-cuda-12.4": PC
    + nvidia("575.64", ("10de:2b85", "NVIDIA GeForce RTX 5090", 32607, "12.0"))
    + toolkit("12.4"),
    "p40-with-cuda-13": PC + nvidia("580.95.05", P40) + toolkit("13.0"),
    "two-generations": PC + nvidia("550.163.01", RTX_3060, GTX_1080) + toolkit("11.8") + toolkit("12.4"),
    "r9-390": PC + card(1, "1002:67b1", "amdgpu", 8),
    "r9-390-on-radeon": PC + card(1, "1002:67b1", "radeon"),
    "rx-580": PC + card(1, "1002:67df", "amdgpu", 4, display=True),
    "ryzen-apu": PC + card(4, "1002:1638", "amdgpu", 2),
    "intel-laptop": PC + card(0, "8086:9a49", "i915", address="0000:00:02.0"),
    "haswell": PC + card(0, "8086:0412", "i915", address="0000:00:02.0"),
    "mixed-vendors": PC
    + card(0, "8086:3e92", "i915", address="0000:00:02.0")
    + card(2, "1002:67df", "amdgpu", 8)
    + card(3, "8086:56a0", "i915")
    + nvidia("550.163.01", RTX_3060),
    "eight-gpus": system("ubuntu", "22.04", 1024) + x86(64) + nvidia("570.172.08", *[A100] * 8) + toolkit("12.8"),
}
