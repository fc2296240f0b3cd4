import os
from dataclasses import replace
from functools import reduce

import pytest
from support.build_nodes import DEBIAN_12, node, nvidia_card

from llamaherd.errors import Refusal
from llamaherd.llama_cpp import compiler, devices, pruning, schedule, settings
from llamaherd.llama_cpp.backends import Device, Toolkit
from llamaherd.llama_cpp.node import Node, Survey
from llamaherd.llama_cpp.recipes import components, cpu_builds
from llamaherd.llama_cpp.rollout import request
from llamaherd.remote.host import Remote
from llamaherd.remote.store import Store
from llamaherd.units import GIB, MIB

EVERYTHING = {"worker", "server", "cpu", "cuda"}


def needs(member, revision="r1", failed=()):
    return {component.name: component for component in components(reduce(Node.without, failed, member), revision)}


@pytest.mark.parametrize(
    ("change", "rebuilt"),
    [
        ({"name": "other", "data_dir": "/mnt/ssd", "cores": 64, "gib": 512}, set()),
        ({"driver": "580.1"}, set()),
        ({"flags": ["avx2", "avx512f"]}, {"cpu"}),
        ({"backends": nvidia_card("61")}, {"cuda"}),
        ({"cmake_options": {"cuda": {"GGML_CUDA_FA": "OFF"}}}, {"cuda"}),
        ({"cmake_options": {"hip": {}}}, {"hip"}),
        ({"os": "13"}, EVERYTHING),
        ({"arch": "aarch64"}, EVERYTHING),
    ],
)
def test_a_change_rebuilds_only_what_it_affects(change, rebuilt):
    before = {component.key for component in needs(node(backends=nvidia_card())).values()}
    after = needs(node(**{"backends": nvidia_card(), **change}))
    assert {name for name, component in after.items() if component.key not in before} == rebuilt


def test_a_new_revision_rebuilds_everything():
    old, new = (needs(node(backends=nvidia_card()), revision) for revision in ("r1", "r2"))
    assert {name for name in new if new[name].key != old[name].key} == EVERYTHING


def test_a_new_driver_has_the_devices_checked_again():
    assert request(node(driver="570.1"), "r1") != request(node(driver="580.1"), "r1")


def test_only_a_processor_with_amx_gives_up_the_build_of_the_first_release():
    stored_then = {"avx2": "cpu-b5be1c87d82c", "amx_tile": "cpu-83e6bdec74f3"}
    assert {flag: needs(node(flags=[flag]))["cpu"].key == key for flag, key in stored_then.items()} == {
        "avx2": True,
        "amx_tile": False,
    }


@pytest.mark.parametrize(
    ("flags", "names"),
    [(["avx2", "bmi2", "f16c", "fma"], ["native", "AVX2", "plain"]), (["asimd"], ["native", "plain"])],
)
def test_a_cpu_build_gives_way_only_to_one_that_the_processor_can_run(flags, names):
    assert [name for name, __ in cpu_builds(node(flags=flags))] == names
    keys = {needs(node(flags=flags, failed_cpu_builds=count))["cpu"].key for count in range(len(names))}
    assert len(keys) == len(names)


def test_one_card_falls_back_alone():
    (first,) = nvidia_card().devices
    second = replace(first, pci="0000:02:00.0")
    member = node(head=False, backends=replace(nvidia_card(), devices=[first, second]))
    assert set(needs(member.without("cuda", [second]))) == {"worker", "cpu", "cuda", "vulkan"}


def test_a_worker_needs_no_server():
    assert set(needs(node(head=False))) == {"worker", "cpu"}


@pytest.mark.parametrize(("failed", "backend"), [((), {"cuda"}), (["cuda"], {"vulkan"}), (["cuda", "vulkan"], set())])
def test_a_failed_back_end_gives_way_to_the_next(failed, backend):
    assert set(needs(node(head=False, backends=nvidia_card()), failed=failed)) - {"worker", "cpu"} == backend


@pytest.mark.parametrize(
    ("survey", "private"),
    [
        (DEBIAN_12, set()),
        (Survey(10, (3, 18), True), {"cmake>=3.28"}),
        (Survey(7, (3, 10), True), {"cmake>=3.28", "gxx=13"}),
    ],
)
def test_only_tools_that_are_too_old_are_replaced(survey, private):
    assert set(needs(node(survey=survey))["worker"].packages) & {"cmake>=3.28", "gxx=13"} == private


@pytest.mark.parametrize(
    ("toolkit", "gcc_versions", "host_compiler", "packages"),
    [
        (Toolkit("11.8", "system", "/usr/bin/nvcc", 11), (11, 12), "/usr/bin/g++-11", set()),
        (Toolkit("11.4", "apt", "/usr/local/cuda-11.4/bin/nvcc", 10), (9,), "@TOOLCHAIN@/bin/g++", {"gxx=10"}),
        (Toolkit("12.9", "conda", "", 14, nccl=True), (12,), "@TOOLCHAIN@/bin/g++", {"cuda-version=12.9", "nccl"}),
    ],
)
def test_nvcc_gets_a_compiler_that_it_accepts(toolkit, gcc_versions, host_compiler, packages):
    survey = replace(DEBIAN_12, gcc_versions=gcc_versions)
    cuda = needs(node(survey=survey, backends=nvidia_card("72", toolkit)))["cuda"]
    assert cuda.options["CMAKE_CUDA_HOST_COMPILER"] == host_compiler
    assert packages <= set(cuda.packages)
    assert bool(packages) == bool(cuda.packages)


@pytest.mark.parametrize(
    ("cores", "gib", "name", "jobs"),
    [(6, 4, "cuda", 2), (6, 4, "server", 4), (4, 0.4, "worker", 1), (0.25, 8, "cpu", 1), (16, 64, "cuda", 16)],
)
def test_jobs_are_limited_by_cores_and_memory(cores, gib, name, jobs):
    member = node(cores=cores, gib=gib, backends=nvidia_card())
    assert schedule.jobs(member, needs(member)[name]) == jobs


def builders(*members):
    classes = [(component, list(members)) for component in needs(members[0]).values()]
    return {component.name: builder.name for component, builder in schedule.assign(classes)}


def test_like_nodes_build_side_by_side():
    assert len(set(builders(node("a"), node("b"), node("c")).values())) == 3


def test_a_slow_board_leaves_it_all_to_a_fast_machine():
    assert set(builders(node("board", cores=1, gb_per_s=4), node("tower", cores=16, gb_per_s=60)).values()) == {"tower"}


def test_an_interrupted_build_stays_where_it_is():
    begun = replace(DEBIAN_12, started=(needs(node())["server"].key,))
    assert builders(node("fast", cores=5), node("slow", survey=begun))["server"] == "slow"


def test_a_node_without_the_room_leaves_a_build_to_a_slower_one():
    private = nvidia_card(toolkit=Toolkit("12.9", "conda", "", 14))
    full, slow = node("full", cores=16, disk_gib=3, backends=private), node("slow", cores=1, backends=private)
    assert builders(full, slow)["cuda"] == "slow"


def test_vulkan_brings_its_loader_headers_and_shader_compiler():
    packages = needs(node(backends=nvidia_card()), failed=["cuda"])["vulkan"].packages
    assert {"libvulkan-headers", "shaderc", "spirv-headers"} <= {package.partition("=")[0] for package in packages}


def test_the_store_keeps_what_is_in_use_and_the_last_used_of_the_rest(tmp_path):
    store = Store(Remote("controller"), str(tmp_path))
    wanted, old, recent = (f"cpu-{digit * 12}" for digit in "123")
    records = {f"builds/{key}.json": f"builds/{key}-0123456789ab.tar" for key in (wanted, old)}
    records[f"sources/{'4' * 12}.json"] = "sources/llama.cpp-0123456789ab.tar.gz"
    records[f"builds/{recent}.json"] = f"builds/{recent}-0123456789ab.tar"
    for age, (record, name) in enumerate(records.items()):
        store.write(record, {"name": name})
        (tmp_path / name).write_bytes(bytes(100))
        os.utime(tmp_path / name, (age, age))

    def left():
        return sorted(file.name.split(".")[0] for file in tmp_path.glob("*/*"))

    pruning.prune_store(store, {wanted}, cap=150)
    assert left() == [wanted, f"{wanted}-0123456789ab", recent, f"{recent}-0123456789ab"]
    pruning.prune_store(store, set(), cap=150)  # the oldest file, but it was needed last
    assert left() == [wanted, f"{wanted}-0123456789ab"]


def test_pruning_leaves_the_users_own_files_in_the_store(tmp_path):
    theirs = [tmp_path / name for name in ("sources/linux-6.1.tar.gz", "builds/game/data.pak")]
    for file in theirs:
        file.parent.mkdir(parents=True)
        file.write_bytes(bytes(100))
    pruning.prune_store(Store(Remote("controller"), str(tmp_path)), set(), cap=0)
    assert all(file.exists() for file in theirs)


def test_one_node_builds_the_server_last():
    assert list(builders(node())) == ["worker", "cpu", "server"]


@pytest.mark.parametrize(
    "line",
    [
        "c++: fatal error: Killed signal terminated program cc1plus",
        "nvcc error   : 'cicc' died due to signal 9 (Kill signal)",
        "cc1plus: out of memory allocating 65536 bytes",
    ],
)
def test_a_killed_compiler_is_called_out_of_memory(line):
    error = compiler.explain(node(gib=1), needs(node())["server"], ["[1/9] Building", line], "server.log")
    assert "node1: ran out of memory compiling server" in str(error)


def test_a_compile_error_is_quoted():
    lines = ["-- Configuring", "FAILED: a.o", "c++ -Werror=return-type a.cpp", "a.cpp:1:2: error: no such thing"]
    message = str(compiler.explain(node(), needs(node())["cpu"], lines, "cpu.log"))
    assert message.splitlines()[1:] == ["  a.cpp:1:2: error: no such thing"]


def gpu(vendor, pci="", **facts):
    return Device(f"{vendor} {pci}", vendor, ["vulkan"], "", pci=pci, **facts)


def listed(name, description, pci=""):
    return {"name": name, "description": description, "pci": pci, "type": "discrete", "memory": 8 * GIB}


@pytest.mark.parametrize(
    ("wanted", "others", "seen", "names"),
    [
        ([gpu("amd", "02")], [gpu("nvidia", "01")], [("V0", "NVIDIA", "01"), ("V1", "AMD", "02")], ["V1"]),
        ([gpu("amd", "02")], [gpu("amd", "01")], [("V0", "AMD Radeon", "01")], [None]),
        ([gpu("amd", "01")], [], [("V0", "V3D 7.1"), ("V1", "AMD Radeon RX 580")], ["V1"]),
        ([gpu("amd", "01")], [], [("V0", "llvmpipe (LLVM 15)")], [None]),
        ([gpu("amd", "01"), gpu("amd", "02")], [], [("V0", "AMD Radeon")], ["V0", None]),
        ([gpu("nvidia")], [], [("CUDA0", "Xavier", "0000:00:00.0")], ["CUDA0"]),
    ],
    ids=["mixed vendors", "excluded twin", "Pi with a card", "software only", "one of two", "Jetson"],
)
def test_each_card_is_matched_with_its_own_device(wanted, others, seen, names):
    pairs = devices.match(wanted, [listed(*device) for device in seen], wanted + others)
    assert [found and found["name"] for __, found in pairs] == names


def test_the_reserve_comes_off_a_card():
    described = devices.describe(gpu("intel", reserve=GIB), listed("Vulkan0", "Intel Arc"), "vulkan")
    assert described["memory"] == 7 * GIB


@pytest.mark.parametrize(
    ("mib", "worker_only", "heads"),
    [([512, 4096], [], {"1"}), ([400, 512], [], {"1"}), ([4096, 8192], ["1"], {"0"}), ([512, 8192], ["1"], {"0"})],
)
def test_some_node_can_always_be_the_head(mib, worker_only, heads):
    memory = {str(index): size * MIB for index, size in enumerate(mib)}
    assert settings.heads(memory, {name: name in worker_only for name in memory}) == heads


def test_a_cluster_of_only_workers_is_refused():
    with pytest.raises(Refusal, match="one must run the server"):
        settings.heads({"a": GIB}, {"a": True})


def test_cmake_options_are_spelled_as_cmake_wants():
    options = settings.cmake_options("a", {"hip": {"X": False, "GPU_TARGETS": ["gfx90a", 1030]}, "blas": None})
    assert options == {"hip": {"X": "OFF", "GPU_TARGETS": "gfx90a;1030"}, "blas": {}}


@pytest.mark.parametrize("value", [{"GGML_HIP": True}, {"cuda": "-DX=1"}, "-DX=1"])
def test_cmake_options_without_a_component_are_refused(value):
    with pytest.raises(Refusal, match="node1: llama_cpp_cmake_options is"):
        settings.cmake_options("node1", value)
