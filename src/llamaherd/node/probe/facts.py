"""What the probe reports about one host. Sizes are bytes."""

from __future__ import annotations

from typing import Any, TypedDict

from llamaherd.node.sensors.reading import Reading


class Os(TypedDict):
    id: str  # as in os-release: debian, ubuntu, raspbian
    like: list[str]
    version: str  # "12", "22.04"; empty on a rolling release
    name: str
    glibc: str  # empty with another C library
    bits: int  # of the userland, which on a Raspberry Pi may differ from the kernel's


class Cpu(TypedDict):
    model: str
    flags: list[str]
    threads: int  # usable physical cores, at least 1
    cores: float  # the same, but 0.25 under a quota of a quarter of a core
    gb_per_s: float  # a rough memory bandwidth, to rank hosts before anything is built


class Memory(TypedDict):
    total: int
    available: int  # reclaimable cache and what our own services hold count as available


class Disk(TypedDict):
    data_free: int
    store_free: int  # 0 on any host but the controller
    unmounted: dict[str, str]  # folder -> the mount point above it that has no disk


class Interface(TypedDict):
    name: str
    address: str  # IPv4
    prefix: int
    kind: str  # wired, wireless or virtual
    link_mbit: int | None
    default_route: bool


class Kernel(TypedDict):
    release: str
    container: bool
    nfs_client: bool
    nfs_server: bool
    nftables: bool


class Hardware(TypedDict):
    """Tells which hosts are containers on the same cores."""

    boot_id: str


class Jetson(TypedDict):
    soc: str  # tegra194
    l4t: str  # 35.4.1


class Gpu(TypedDict):
    vendor: str  # nvidia, amd, intel or broadcom
    name: str
    pci: str  # 0000:01:00.0; empty for a GPU that is part of a board's SoC
    pci_id: str  # vendor:device, as in 1002:67df
    uuid: str  # NVIDIA cards only
    driver: str  # the kernel's driver; empty if none is bound or it offers no device to compute on
    capability: str  # CUDA compute capability, as in 8.6; empty if unknown
    memory: int  # 0 if unknown or shared
    shared_memory: bool  # one pool with the CPU
    display: bool  # a screen is attached
    gb_per_s: float | None  # from the data sheet


class Nvidia(TypedDict):
    driver: str  # its version; empty if nvidia-smi gave none
    error: str  # what nvidia-smi said if it failed
    nvcc: str  # the path of the newest installed CUDA compiler, or empty
    toolkit: str  # its version, as in 12.4


class K3s(TypedDict):
    role: str  # server or agent; empty if it is not installed
    foreign: bool  # someone else installed it
    version: str
    memory: int  # what it and its pods hold, without our services
    cgroup_version: int
    memory_cgroup: bool
    boot_file: str  # where a Raspberry Pi's kernel command line is kept, if it booted without the cgroup flags
    missing_modules: list[str]
    nvidia_toolkit: str  # the container toolkit's version, or empty


class Power(TypedDict):
    mode: str  # a Jetson's power mode
    modes: dict[str, int]  # the number of each that it has
    record: dict[str, Any]  # what the power role has set, and what was there before
    damaged: str  # the path of that record, if it cannot be read
    at_boot: bool  # the unit that sets caps is enabled


class Observed(TypedDict):
    hostname: str
    board: str  # the device tree's model; empty on a PC
    jetson: Jetson | None
    arch: str
    os: Os
    systemd: bool
    missing_users: list[str]
    kernel: Kernel
    machine: Hardware
    cpu: Cpu
    memory: Memory
    disk: Disk
    interfaces: list[Interface]
    ports: list[int]  # TCP ports that something listens on
    gpus: list[Gpu]
    nvidia: Nvidia
    sensors: list[Reading]
    power: Power
    k3s: K3s
    vulkan: bool  # some Vulkan driver is installed
    tools: dict[str, str]  # versions of those found among c++, gcc, cmake and ninja


class Probe(Observed):
    installed: list[str]  # apt packages


class Login(TypedDict):
    user: str
    gid: int


class HostFacts(Observed):
    """With what preflight concludes. Of a host that was never probed, only the first three are known."""

    probed: bool
    address: str
    route: str  # from the store: local, nfs or ssh
    python: str
    login: Login
    public: bool
    interface: str | None
    link_mbit: int | None
    backends: dict[str, Any]  # a llama_cpp.backends.Backends
    packages: list[str]  # that it lacks
    apt_components: list[str]
