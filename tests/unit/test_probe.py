import os

import pytest
from support.machines import (
    DATA_DIR,
    GIB,
    MACHINES,
    PC,
    ROOT_MOUNT,
    Link,
    Parts,
    card,
    network,
    system,
    toolkit,
    x86,
)

from llamaherd.node.probe.host import probe
from llamaherd.node.probe.machine import Machine, Output

BIG = system(memory_gib=64) + x86(16)


def cgroup_v2(own, files):
    mounts = ROOT_MOUNT + "35 24 0:30 / /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw,nsdelegate\n"
    groups = {f"/sys/fs/cgroup/{name}": str(text) for name, text in files.items()}
    return Parts({"/proc/self/cgroup": f"0::{own}\n", "/proc/self/mountinfo": mounts, **groups})


def cgroup_v1(files):
    """As in a container that shares the machine's cgroup namespace."""
    mounts = ROOT_MOUNT + (
        "37 36 0:33 /docker/a /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
        "40 36 0:36 /docker/a /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"
    )
    own = "4:memory:/docker/a/user.slice\n2:cpu,cpuacct:/docker/a\n0::/\n"
    groups = {f"/sys/fs/cgroup/{name}": str(text) for name, text in files.items()}
    return Parts({"/proc/self/cgroup": own, "/proc/self/mountinfo": mounts, **groups})


def cpuset(cpus):
    return Parts({"/proc/self/status": f"Name:\tpython3\nCpus_allowed_list:\t{cpus}\n"})


@pytest.mark.parametrize(
    ("limits", "threads", "cores"),
    [
        (Parts(), 16, 16),
        (cpuset("0-3,8"), 5, 5),
        (cpuset("0,16"), 1, 1),  # two hyperthreads of one core
        (cgroup_v2("/a/b", {"a/cpu.max": "350000 100000", "a/b/cpu.max": "max 100000"}), 3, 3.5),
        (cgroup_v2("/", {"cpu.max": "800000 100000"}) + cpuset("0-1"), 2, 2),
        (cgroup_v1({"cpu,cpuacct/cpu.cfs_quota_us": 1000, "cpu,cpuacct/cpu.cfs_period_us": 4000}), 1, 0.25),
        (cgroup_v1({"cpu,cpuacct/cpu.cfs_quota_us": -1, "cpu,cpuacct/cpu.cfs_period_us": 100000}), 16, 16),
    ],
)
def test_usable_cores(limits, threads, cores, tmp_path):
    cpu = (BIG + limits).probe(tmp_path)["cpu"]
    assert (cpu["threads"], cpu["cores"]) == (threads, cores)


@pytest.mark.parametrize(
    ("machine", "model", "flag"),
    [("pc", "AMD Ryzen Processor", "avx2"), ("pi-5", "Cortex-A76", "asimd"), ("xavier-nx", "Carmel", "asimd")],
)
def test_cpu_model_and_flags(machine, model, flag, tmp_path):
    cpu = MACHINES[machine].probe(tmp_path)["cpu"]
    assert cpu["model"] == model
    assert flag in cpu["flags"]


V2_LIMIT = {"memory.max": 8 * GIB, "memory.current": 5 * GIB, "memory.stat": f"anon 1\ninactive_file {2 * GIB}"}
V1_LIMIT = {
    "memory/memory.limit_in_bytes": 2 * GIB,
    "memory/memory.usage_in_bytes": 2 * GIB,
    "memory/memory.stat": f"active_file 0\ntotal_active_file {GIB}",
    "memory/user.slice/memory.limit_in_bytes": 9223372036854771712,
}


def process(pid, exe, cgroup):
    status = f"Pid:\t{pid}\nRssAnon:\t {2**20} kB\nRssFile:\t {2**22} kB\n"
    return Parts({f"/proc/{pid}/exe": Link(exe), f"/proc/{pid}/cgroup": cgroup, f"/proc/{pid}/status": status})


OURS = process(70, f"{DATA_DIR}/llama.cpp/1/llama", "0::/user.slice")
ON_JETSON_GPU = Parts({"/sys/kernel/debug/nvmap/iovmm/clients": f"CLIENT PROCESS PID SIZE\nuser llama 70 {2**20}K\n"})


@pytest.mark.parametrize(
    ("extra", "total", "available"),
    [
        (Parts(), 64, 63),
        (cgroup_v2("/user.slice", V2_LIMIT | {"user.slice/memory.max": "max"}), 8, 5),
        (cgroup_v1(V1_LIMIT), 2, 1),
        (cgroup_v2("/", V2_LIMIT) + OURS, 8, 6),
        (cgroup_v2("/", V2_LIMIT) + OURS + ON_JETSON_GPU, 8, 7),
        (cgroup_v2("/", V2_LIMIT) + process(71, "/usr/bin/python3", "0::/system.slice/llamaherd@chat.service"), 8, 6),
        (cgroup_v2("/", V2_LIMIT) + process(72, f"{DATA_DIR}-other/llama", "0::/system.slice/ollama.service"), 8, 5),
    ],
)
def test_usable_memory(extra, total, available, tmp_path):
    assert (BIG + extra).probe(tmp_path)["memory"] == {"total": total * GIB, "available": available * GIB}


FSTAB = "# /dev/sdz /srv ext4 defaults 0 2\nUUID=1 / ext4 defaults 0 1\nUUID=2 /big\\040disk ext4 nofail 0 2\n"


@pytest.mark.parametrize(
    ("store", "mounted", "missing"),
    [
        ("/srv/llamaherd", "", None),
        ("/big disk/models", "", "/big disk"),
        ("/big disk/models", "50 29 8:17 / /big\\040disk rw - ext4 /dev/sdb1 rw", None),
        ("/big disk/models", "50 29 0:50 / /big\\040disk rw - autofs systemd-1 rw", "/big disk"),
        ("/big disk 2/models", "", None),
        ("/mnt/ssd/models", "", "/mnt/ssd"),
        ("/mnt/ssd/models", "50 29 8:17 / /mnt/ssd rw - ext4 /dev/sdb1 rw", None),
        ("/mnt/made/on-purpose", "", None),
    ],
)
def test_a_store_on_an_unmounted_disk(store, mounted, missing, tmp_path):
    files = {"/etc/fstab": FSTAB, "/proc/self/mountinfo": ROOT_MOUNT + mounted, "/mnt/made/on-purpose/.keep": ""}
    assert (PC + Parts(files)).probe(tmp_path, store)["disk"]["unmounted"].get(store) == missing


def test_interfaces(tmp_path):
    machine = network(
        ("wlan0", "10.0.0.5/24", "wireless", -1),
        ("br0", "10.0.0.6/24", "virtual", 2500),
        ("docker0", "172.17.0.1/16", "virtual", -1),
        ("eth1", "10.9.0.1/24", "wired", -1),
    ) + Parts({"/sys/class/net/br0/lower_eth0/device": "", "/sys/class/net/eth1/carrier": "0"})
    found = [tuple(interface.values()) for interface in (PC + machine).probe(tmp_path)["interfaces"]]
    assert found == [
        ("wlan0", "10.0.0.5", 24, "wireless", None, True),
        ("br0", "10.0.0.6", 24, "wired", 2500, False),
        ("docker0", "172.17.0.1", 16, "virtual", None, False),
    ]


@pytest.mark.parametrize(
    ("files", "nfs", "nftables"),
    [
        ({}, True, True),
        ({"/run/systemd/container": "podman"}, False, True),
        ({"/lib/modules/6.1.0-37-amd64/modules.dep": "kernel/net/netfilter/x_tables.ko:"}, False, False),
    ],
)
def test_what_the_kernel_can_do(files, nfs, nftables, tmp_path):
    kernel = (PC + Parts(files)).probe(tmp_path)["kernel"]
    assert (kernel["nfs_client"], kernel["nfs_server"], kernel["nftables"]) == (nfs, nfs, nftables)


def test_tools_and_packages(tmp_path):
    status = (
        "Package: haproxy\nStatus: deinstall ok config-files\nVersion: 2.6.12\n\n"
        "Package: g++\nEssential: no\nStatus: hold ok installed\nPriority: optional\nVersion: 4:7.4.0-1\n"
    )
    commands = {"gcc": "gcc (Ubuntu/Linaro 7.5.0-3ubuntu1~18.04) 7.5.0\nCopyright", "cmake": "cmake version 3.10.2"}
    found = (PC + Parts({"/var/lib/dpkg/status": status}, commands)).probe(tmp_path)
    assert (found["tools"], found["installed"]) == ({"gcc": "7.5.0", "cmake": "3.10.2"}, ["g++"])


def test_a_jetson_without_its_release_file_is_known_by_its_package(tmp_path):
    status = "Package: nvidia-l4t-core\nStatus: install ok installed\nVersion: 35.3.1-20230319081403\n"
    machine = MACHINES["xavier-nx"] + Parts({"/etc/nv_tegra_release": "", "/var/lib/dpkg/status": status})
    assert machine.probe(tmp_path)["jetson"] == {"soc": "tegra194", "l4t": "35.3.1"}


def test_a_card_is_named_from_the_pci_list(tmp_path):
    names = "1001  Other\n\t67df  Wrong\n1002  AMD\n# note\n\t67b1  Hawaii\n\t\t1043 04dd  Sub\n\t67df  Ellesmere\n"
    machine = PC + card(1, "1002:67df", "amdgpu", 8) + Parts({"/usr/share/misc/pci.ids": names})
    assert machine.probe(tmp_path)["gpus"][0]["name"] == "AMD Ellesmere"


def test_one_dead_card_does_not_hide_the_others(tmp_path):
    machine = MACHINES["two-generations"]
    alive = machine.commands["nvidia-smi"].splitlines()[0]
    said = Output(False, f"Unable to determine the device handle for GPU 0000:0B:00.0: Unknown Error\n{alive}")
    gpus = (machine + Parts(commands={"nvidia-smi": said})).probe(tmp_path)["gpus"]
    assert [gpu["memory"] for gpu in gpus] == [12 * GIB, 0]


def test_a_toolkit_without_headers_does_not_count(tmp_path):
    bare = toolkit("12.8")
    del bare.files["/usr/local/cuda-12.8/include/nvml.h"]
    assert (PC + toolkit("12.2") + bare).probe(tmp_path)["nvidia"]["toolkit"] == "12.2"


def test_this_machine(tmp_path):
    found = probe(Machine(), str(tmp_path / "not" / "made"), None)
    assert found["arch"] == os.uname().machine
    assert 1 <= found["cpu"]["threads"] <= len(os.sched_getaffinity(0))
    assert 0 < found["memory"]["available"] <= found["memory"]["total"]
    assert found["disk"]["data_free"] > 0
    assert not list(tmp_path.iterdir())
