"""From a machine's files and command output to its devices, back ends and build options."""

import json

import pytest
from support.machines import GIB, MACHINES, PC, Parts, card, system

from llamaherd.cli.host_report import host_lines
from llamaherd.errors import Refusal
from llamaherd.llama_cpp import backends_cuda
from llamaherd.llama_cpp.backends import Backends
from llamaherd.llama_cpp.backends_choice import Wishes, choose

CUDA, VULKAN, LEFT_OUT = ["cuda", "vulkan"], ["vulkan"], []

# Machine: (each device's name, back ends and part of the reason), (toolkit, its source, architectures)
EXPECTED = {
    "h200": ([("H200", CUDA, "the installed CUDA 13.0")], ("13.0", "system", "90")),
    "pc": ([], None),
    "pi-4": ([("V3D", LEFT_OUT, "slower than its CPU")], None),
    "pi-5": ([("V3D", LEFT_OUT, "slower than its CPU")], None),
    "pi-5-with-card": ([("AMD", VULKAN, "Mesa"), ("V3D", LEFT_OUT, "slower")], None),
    "nano": ([("Jetson Nano", VULKAN, "CUDA 10.2 is too old")], None),
    "tx2": ([("Jetson TX2", VULKAN, "CUDA 10.2 is too old")], None),
    "xavier-nx": ([("Xavier NX", CUDA, "JetPack's CUDA 11.4")], ("11.4", "apt", "72")),
    "xavier-nx-on-jetpack-4": ([("Xavier NX", VULKAN, "CUDA 10.2 is too old")], None),
    "agx-xavier": ([("AGX Xavier", CUDA, "the installed CUDA 11.4")], ("11.4", "system", "72")),
    "orin-nano": ([("Orin Nano", CUDA, "8.7")], ("12.6", "apt", "87")),
    "agx-orin": ([("AGX Orin", CUDA, "8.7")], ("13.2", "apt", "87")),
    "thor": ([("AGX Thor", CUDA, "11.0")], ("13.0", "apt", "110")),
    "dgx-spark": ([("GB10", CUDA, "12.1")], ("13.0", "system", "121")),
    "gtx-1080": ([("GTX 1080", CUDA, "a private CUDA 12.9")], ("12.9", "conda", "61")),
    "gtx-1080-old-driver": ([("GTX 1080", VULKAN, "needs driver 525 or later, not 470")], None),
    "gtx-1080-old-driver-and-toolkit": ([("GTX 1080", CUDA, "6.1")], ("11.4", "system", "61")),
    "gtx-1080-on-nouveau": ([("10de:1b80", LEFT_OUT, "llama_cpp_install_driver")], None),
    "gtx-680": ([("GTX 680", VULKAN, "does not support compute capability 3.0")], None),
    "rtx-3060": ([("RTX 3060", CUDA, "the installed CUDA 12.4")], ("12.4", "system", "86")),
    "rtx-3060-before-reboot": ([("10de:2504", LEFT_OUT, "version mismatch")], None),
    "rtx-5090-with-cuda-12.4": ([("RTX 5090", CUDA, "the installed 12.4 does not suit")], ("12.9", "conda", "120")),
    "p40-with-cuda-13": ([("P40", CUDA, "the installed 13.0 does not suit")], ("12.9", "conda", "61")),
    "two-generations": ([("RTX 3060", CUDA, "8.6"), ("GTX 1080", CUDA, "6.1")], ("12.4", "system", "61;86")),
    "r9-390": ([("1002:67b1", VULKAN, "Mesa")], None),
    "r9-390-on-radeon": ([("1002:67b1", LEFT_OUT, "amdgpu.cik_support=1")], None),
    "rx-580": ([("1002:67df", VULKAN, "Mesa")], None),
    "ryzen-apu": ([("1002:1638", VULKAN, "Mesa")], None),
    "intel-laptop": ([("Intel", VULKAN, "Mesa")], None),
    "haswell": ([("Intel", LEFT_OUT, "too old")], None),
    "mixed-vendors": (
        [("Intel", LEFT_OUT, "shares"), ("AMD", VULKAN, "Mesa"), ("Intel", VULKAN, "Mesa"), ("RTX 3060", CUDA, "8.6")],
        ("12.9", "conda", "86"),
    ),
    "eight-gpus": ([("A100", CUDA, "8.0")] * 8, ("12.8", "system", "80")),
}


@pytest.fixture
def backends(tmp_path):
    return lambda machine, **wishes: choose(MACHINES[machine].probe(tmp_path), Wishes(**wishes))


@pytest.mark.parametrize("machine", MACHINES)
def test_automatic_choice(machine, backends):
    devices, cuda = EXPECTED[machine]
    chosen = backends(machine)

    assert [device.backends for device in chosen.devices] == [order for __, order, __ in devices]
    for device, (name, __, reason) in zip(chosen.devices, devices, strict=True):
        assert name in device.name
        assert reason in device.reason
    builds = {build.backend: build for build in chosen.builds}
    assert set(builds) == {order[0] for __, order, __ in devices if order}
    if cuda:
        toolkit, options = builds["cuda"].toolkit, builds["cuda"].cmake_options
        assert (toolkit.version, toolkit.source, options["CMAKE_CUDA_ARCHITECTURES"]) == cuda
    assert not chosen.driver_packages
    assert Backends.from_dict(json.loads(json.dumps(chosen.to_dict()))) == chosen


@pytest.mark.parametrize(
    ("machine", "memory", "shared", "gb_per_s"),
    [
        ("xavier-nx", 0, True, 59.7),
        ("orin-nano", 0, True, 68),
        ("dgx-spark", 0, True, None),
        ("ryzen-apu", 0, True, None),
        ("rtx-3060", 12 * GIB, False, 360),
        ("h200", (143771 - 616) * 2**20, False, 4800),  # the driver keeps the rest
        ("r9-390", 8 * GIB, False, 320),
    ],
)
def test_shared_memory_is_never_counted_as_the_gpus_own(machine, memory, shared, gb_per_s, backends):
    (device,) = backends(machine).devices
    assert (device.memory, device.shared_memory, device.gb_per_s) == (memory, shared, gb_per_s)


@pytest.mark.parametrize(("machine", "nccl"), [("rtx-3060", "OFF"), ("mixed-vendors", "OFF"), ("eight-gpus", "ON")])
def test_nccl_is_for_several_nvidia_cards(machine, nccl, backends):
    assert backends(machine).builds[0].cmake_options["GGML_CUDA_NCCL"] == nccl


def test_a_jetson_without_a_toolkit_gets_jetpacks_and_a_compiler_it_accepts(backends):
    chosen = backends("xavier-nx")
    (cuda,), (vulkan,) = chosen.builds, chosen.fallbacks
    assert {"cuda-nvcc-11-4", "cuda-nvml-dev-11-4"} <= set(cuda.packages)
    assert (cuda.toolkit.nvcc, cuda.toolkit.newest_gcc) == ("/usr/local/cuda-11.4/bin/nvcc", 10)
    assert vulkan.packages == ["libvulkan1"]


@pytest.mark.parametrize(
    ("machine", "reason"),
    [("nano", "CUDA 10.2 is too old"), ("rx-580", "NVIDIA's GPUs only"), ("pc", "no GPU"), ("gtx-680", "3.0")],
)
def test_impossible_cuda_is_refused(machine, reason, backends):
    with pytest.raises(Refusal, match=reason):
        backends(machine, backend="cuda")


@pytest.mark.parametrize(
    ("machine", "objection"),
    [
        ("p40-with-cuda-13", "CUDA 13.0 does not support compute capability 6.1; CUDA 12 does"),
        ("rtx-5090-with-cuda-12.4", "compute capability 12.0 needs CUDA 12.8 or later, not 12.4"),
    ],
)
def test_an_unsuited_toolkit_is_turned_down_with_the_name_of_one_that_works(machine, objection, tmp_path):
    probe = MACHINES[machine].probe(tmp_path)
    installed = backends_cuda.toolkit_for(probe, [])
    assert backends_cuda.objection(probe, probe["gpus"][0], installed) == objection


def test_a_software_renderer_alone_is_left_out_and_doctor_says_why(tmp_path):
    probe = (PC + Parts({"/usr/share/vulkan/icd.d/lvp_icd.x86_64.json": "{}"})).probe(tmp_path)
    chosen = choose(probe, Wishes())
    assert chosen.builds == []
    host = probe | dict.fromkeys(("packages", "link_mbit", "address", "interface", "public"))
    host |= {"probed": True, "route": "ssh", "backends": chosen.to_dict()}
    lines = host_lines({"controller": "", "nodes": ["pc"], "hosts": {"pc": host}}, "pc")
    assert "llvmpipe, is slower than the CPU" in "".join(lines)


def test_a_requested_back_end_has_no_fallback(backends):
    chosen = backends("rtx-3060", backend="cuda")
    assert (chosen.devices[0].backends, chosen.fallbacks, chosen.requested) == (["cuda"], [], True)


def test_vulkan_without_a_gpu_forces_llvmpipe(backends):
    chosen = backends("pc", backend="vulkan")
    assert [device.name for device in chosen.devices] == ["llvmpipe"]
    assert chosen.builds[0].env == {"GGML_VK_VISIBLE_DEVICES": "0"}


def test_llvmpipe_does_not_stand_in_for_a_broken_card(backends):
    with pytest.raises(Refusal, match="radeon driver"):
        backends("r9-390-on-radeon", backend="vulkan")


def test_cpu_builds_nothing_more(backends):
    chosen = backends("mixed-vendors", backend="cpu")
    assert chosen.builds == chosen.fallbacks == []


@pytest.mark.parametrize("entry", ["gtx 1080", "0000:0B:00.0", "0b:00.0", "GPU-0000000b"])
def test_an_excluded_card_is_neither_used_nor_compiled_for(entry, backends):
    chosen = backends("two-generations", exclude=[entry])
    assert [device.backends for device in chosen.devices] == [CUDA, LEFT_OUT]
    assert chosen.builds[0].cmake_options["CMAKE_CUDA_ARCHITECTURES"] == "86"


@pytest.mark.parametrize("entry", ["GTX 1070", "0"])
def test_excluding_no_card_is_a_mistake(entry, backends):
    with pytest.raises(Refusal, match="GTX 1080 0000:0b:00"):
        backends("two-generations", exclude=[entry])


@pytest.mark.parametrize(("machine", "gib", "reserve"), [("r9-390", 0, 0), ("rx-580", 0, 0.75), ("rx-580", 1.5, 2.25)])
def test_a_display_adds_to_the_reserve(machine, gib, reserve, backends):
    assert backends(machine, reserve_gib=gib).devices[0].reserve == reserve * GIB


def test_a_card_with_nothing_left_is_left_out(backends):
    assert backends("rx-580", reserve_gib=4).builds == []


@pytest.mark.parametrize(
    ("machine", "driver"),
    [
        (MACHINES["gtx-1080-on-nouveau"], "nvidia-driver"),
        (MACHINES["gtx-1080-old-driver"] + system("ubuntu", "24.04"), "nvidia-driver-580"),
        (PC + system("ubuntu", "24.04") + card(1, "10de:2b85", ""), "nvidia-driver-580-open"),
        (PC + card(1, "1002:67df", ""), "firmware-amd-graphics"),
        (MACHINES["rtx-3060"], None),
        (MACHINES["rtx-3060-before-reboot"], None),
        (MACHINES["gtx-680"], None),
        (MACHINES["xavier-nx"], None),
    ],
)
def test_a_driver_is_installed_on_request_and_only_where_it_helps(machine, driver, tmp_path):
    chosen = choose(machine.probe(tmp_path), Wishes(install_driver=True))
    assert next(iter(chosen.driver_packages), None) == driver


def test_without_root_a_missing_vulkan_driver_does_not_stop_the_run(backends):
    (device,) = backends("intel-laptop", may_install=False).devices
    assert device.backends == LEFT_OUT
    assert "apt-get install mesa-vulkan-drivers" in device.reason
