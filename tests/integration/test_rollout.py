"""Real CMake, Ninja and device checks. The source is a stand-in that copies a built engine instead of compiling."""

import json
import multiprocessing
import platform
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from support.build_nodes import DEBIAN_12, node, nvidia_card
from support.miscompiled import CRASH, DO_NOTHING, miscompile
from support.serving import eventually

from llamaherd.errors import HerdError, Refusal
from llamaherd.llama_cpp import devices, toolchain
from llamaherd.llama_cpp.backends import Backends, Build, Device
from llamaherd.llama_cpp.build_queue import BuildQueue
from llamaherd.llama_cpp.node import Survey
from llamaherd.llama_cpp.rollout import Rollout, is_settled
from llamaherd.llama_cpp.source import Source
from llamaherd.remote.host import Remote
from llamaherd.remote.store import Store

AVX2 = ["avx2", "bmi2", "f16c", "fma"]
x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="It writes x86 instructions.")
FOR_VULKAN = toolchain.for_vulkan
# Each target runs steps/NAME, and only until that has succeeded once.
PROJECT = """
cmake_minimum_required(VERSION 3.14)
project(stand_in NONE)
function(step name)
    add_custom_command(OUTPUT ${name}.done WORKING_DIRECTORY ${CMAKE_BINARY_DIR}/bin
        COMMAND sh -e "STEPS/${name}" COMMAND touch ${CMAKE_CURRENT_BINARY_DIR}/${name}.done)
    add_custom_target(${name} ALL DEPENDS ${name}.done)
endfunction()
file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
foreach(name common llama-app ggml-cpu ggml-cuda ggml-vulkan)
    step(${name})
endforeach()
add_dependencies(llama-app common)
add_subdirectory(tools/rpc)
"""


class Cluster:
    def __init__(self, folder, engine):
        self.folder = folder
        self.store = Store(Remote("controller"), str(folder / "store"))
        for name, text in {
            "CMakeLists.txt": PROJECT.replace("STEPS", str(folder / "steps")),
            "ggml/CMakeLists.txt": "",
            "tools/rpc/CMakeLists.txt": "step(rpc)",
        }.items():
            (folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / "source" / name).write_text(text)
        (folder / "steps").mkdir()
        self.step("rpc", f"cp -P {engine}/libggml*.so* .; rm libggml-cpu*; cp {engine}/ggml-rpc-server rpc-server")
        self.step("common", f"cp -P {engine}/libllama*.so* {engine}/libmtmd.so* .")
        self.step("llama-app", f"cp {engine}/llama .")
        self.step("ggml-cpu", f"cp {engine}/libggml-cpu.so .")
        self.step("ggml-cuda", "echo 'a.cu(1): error: no such instruction'; false")
        self.step("ggml-vulkan", f"cp {engine}/libggml-rpc.so libggml-vulkan.so")  # loads, but has no device

    def step(self, name, script):
        (self.folder / "steps" / name).write_text(f"echo {name} >> {self.folder}/ran\n{script}\n")

    def ran(self, name):
        return (self.folder / "ran").read_text().split().count(name)

    def node(self, name="node1", **facts):
        member = node(name, data_dir=self.folder / name, **facts)
        seen = Survey.take(member.remote)
        return replace(member, survey=replace(seen, compiler=DEBIAN_12.compiler, gcc_versions=DEBIAN_12.gcc_versions))

    def up(self, *members):
        source = Source(str(self.folder / "source"))
        self.revision = source.stored(self.store).revision
        Rollout(BuildQueue(self.store, source, lambda host, text: None), self.revision).run(list(members))

    def current(self, name="node1"):
        return self.folder / name / "llama.cpp" / "current"

    def engine(self, name="node1"):
        return json.loads((self.current(name) / "engine.json").read_text())


@pytest.fixture
def cluster(tmp_path, engine, monkeypatch):
    monkeypatch.setattr(toolchain, "for_vulkan", toolchain.for_cpp)  # nothing is fetched from conda-forge
    return Cluster(tmp_path, engine)


def test_like_nodes_share_one_build_under_either_name_of_the_worker(cluster):
    cluster.up(cluster.node("a"), cluster.node("b"), cluster.node("c", head=False))
    cluster.up(cluster.node("d"))
    assert [cluster.ran(step) for step in ("rpc", "ggml-cpu", "llama-app")] == [1, 1, 1]
    assert [(cluster.current(name) / "llama").exists() for name in "abcd"] == [True, True, False, True]
    assert is_settled(cluster.node("d"), cluster.revision)
    usage = subprocess.run(
        [cluster.current("c") / "ggml-rpc-server", "--help"], capture_output=True, text=True, check=False
    )
    assert "--port" in usage.stderr


def test_a_killed_server_build_spares_the_workers_and_resumes(cluster, engine):
    cluster.step("llama-app", "echo 'c++: fatal error: Killed signal terminated program cc1plus'; false")
    with pytest.raises(HerdError, match="head: ran out of memory compiling server"):
        cluster.up(cluster.node("head"), cluster.node("worker", head=False))
    assert cluster.current("worker").exists()
    assert not cluster.current("head").exists()
    cluster.step("llama-app", f"cp {engine}/llama .")
    cluster.up(cluster.node("head"))
    assert cluster.engine("head")["head"]
    assert cluster.ran("common") == 1


def test_an_automatic_choice_falls_to_the_next_and_a_missing_gpu_is_left_out(cluster):
    cluster.up(cluster.node(head=False, backends=nvidia_card()))
    fell_back, left_out = cluster.engine()["notes"]
    assert "GeForce falls back to vulkan" in fell_back
    assert "no such instruction" in fell_back
    assert "GeForce is missing from llama.cpp's vulkan back end" in left_out
    assert [device["name"] for device in cluster.engine()["devices"]] == ["CPU"]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        ("false", "cuda did not compile"),
        ("echo 'cicc died due to signal 9'; false", "ran out of memory compiling cuda"),
        ("cp {engine}/libggml-rpc.so libggml-cuda.so", "GeForce is missing"),
    ],
)
def test_a_back_end_that_was_asked_for_fails_the_run_and_the_old_install_stays(cluster, engine, build, message):
    cluster.up(cluster.node(head=False))
    before = cluster.engine()
    cluster.step("ggml-cuda", build.format(engine=engine))
    with pytest.raises(HerdError, match=message):
        cluster.up(cluster.node(head=False, backends=nvidia_card(requested=True)))
    assert cluster.engine() == before
    subprocess.run([cluster.current() / "ggml-rpc-server", "--help"], capture_output=True, check=True)


def test_old_installs_go_unless_they_are_running_or_committed(cluster, engine):
    def update(number):
        cluster.step("ggml-cpu", f"cp {engine}/libggml-cpu.so .; echo {number} >> libggml-cpu.so")
        cluster.up(cluster.node(head=False, flags=[str(number)]))
        return Path(cluster.engine()["dir"])

    committed = update(-1)  # whose service happens to be between two starts
    services = {"services": [{"argv": [f"{committed}/ggml-rpc-server"]}]}
    (cluster.folder / "node1" / "committed.json").write_text(json.dumps(services))
    running = update(0)
    hold = "import ctypes, sys; ctypes.CDLL(sys.argv[1]); print(flush=True); sys.stdin.read()"
    command = [shutil.which("python3"), "-c", hold, running / "libggml.so"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        later = [update(number) for number in (1, 2, 3)]
    assert [folder.exists() for folder in (committed, running, *later)] == [True, True, False, True, True]


def test_the_check_tells_a_wrong_answer_from_a_right_one(cluster, engine, monkeypatch):
    install = devices.Install(cluster.node(), str(engine), {})
    assert devices.fault(install, "cpu", "CPU") is None
    # As if the device ignored the positions of the tokens, which is one small operation among many.
    broken = cluster.folder / "broken.py"
    broken.write_text(devices.PROGRAM.read_text().replace("(I32, positions,", '(I32, array("i", [0] * count),'))
    monkeypatch.setattr(devices, "PROGRAM", broken)
    assert "attention for a batch is off by" in devices.fault(install, "cpu", "CPU")


def test_the_check_puts_weights_in_the_buffers_that_a_head_does(cluster, engine, small_model):
    model = cluster.folder / "q4_0.gguf"
    quantize = [engine / "llama", "quantize", "--allow-requantize", small_model, model, "Q4_0"]
    load = [engine / "llama", "completion", "-m", model, "-c", "256", "-n", "1", "-no-cnv", "-p", "a", "-lv", "4"]
    log = [subprocess.run(it, capture_output=True, text=True, check=True).stderr for it in (quantize, load)][-1]
    in_a_head = {name.removesuffix("_Mapped") for name in re.findall(r"(\w+) model buffer size", log)}
    results = devices.Install(cluster.node(), str(engine), {}).ask("cpu", "CPU")
    assert in_a_head
    assert in_a_head <= {result["buffer"] for result in results.values()}


def break_cpu_builds(cluster, engine, unless, *how):
    """The CPU builds are miscompiled, but for those that have the CMake option `unless`."""
    broken = shutil.copy(engine / "libggml-cpu.so", cluster.folder / "broken.so")
    miscompile(broken, *how)
    choose = f"grep -q '^{unless}$' ../CMakeCache.txt && from={engine}/libggml-cpu.so || from={broken}"
    cluster.step("ggml-cpu", f"{choose}; cp $from libggml-cpu.so")


@x86_only
@pytest.mark.parametrize(
    ("code", "kernels", "finding"),
    [
        (CRASH, "gemm", r"was ended by SIGILL.* at Q4_0 weights for a batch"),
        (DO_NOTHING, "gemm", "for a batch is off by"),
        (DO_NOTHING, "gemv", "is off by"),
    ],
)
def test_a_cpu_build_that_fails_on_repacked_weights_gives_way_to_a_plainer(cluster, engine, code, kernels, finding):
    results = devices.Install(cluster.node(), str(engine), {}).ask("cpu", "CPU")
    if results["Q4_0 weights for a batch"]["buffer"] != "CPU_REPACK":
        pytest.skip("This processor has other kernels for Q4_0.")
    break_cpu_builds(cluster, engine, "GGML_NATIVE:.*=OFF", code, kernels)
    cluster.up(cluster.node(flags=AVX2))
    (note,) = cluster.engine()["notes"]
    assert re.fullmatch(f"The native CPU build failed its check .*{finding}.* the slower AVX2 build.", note)
    assert is_settled(cluster.node(flags=AVX2), cluster.revision)
    assert [cluster.ran(step) for step in ("ggml-cpu", "llama-app")] == [2, 1]


def test_when_no_cpu_build_passes_nothing_is_installed(cluster):
    cluster.step("ggml-cpu", "echo rubbish > libggml-cpu.so")
    with pytest.raises(HerdError, match=r"(?s)not installed.*The native CPU.*The AVX2 CPU.*The plain CPU build failed"):
        cluster.up(cluster.node(flags=AVX2, head=False))
    assert not cluster.current().exists()


def test_a_gpu_that_fails_its_check_is_tried_with_the_next_back_end(cluster, engine):
    cluster.step("ggml-cuda", f"cp {engine}/libggml-rpc.so libggml-cuda.so")
    cluster.up(cluster.node(head=False, backends=nvidia_card()))
    first, second = cluster.engine()["notes"]
    assert (first.endswith("falls back to vulkan."), second.endswith("is left out.")) == (True, True)
    assert cluster.ran("ggml-vulkan") == 1
    assert not list(cluster.current().glob("libggml-cuda*"))


def test_a_card_that_our_own_model_fills_stays_and_is_checked_next_time(cluster, engine, monkeypatch):
    """The card's answers are made up."""
    real, card = devices.Install.ask, {"name": "CUDA0", "description": "GeForce", "pci": "0000:01:00.0"}
    is_full = False

    def ask(install, backend, *device):
        if backend == "cuda" and is_full:
            raise devices.CheckFailed("it was ended by SIGABRT: CUDA error: out of memory")
        return real(install, "cpu", "CPU") if device else [{**card, "memory": 2**33, "type": "discrete"}]

    monkeypatch.setattr(devices.Install, "ask", ask)
    cluster.step("ggml-cuda", f"cp {engine}/libggml-rpc.so libggml-cuda.so")
    cluster.up(cluster.node(head=False, backends=nvidia_card()))
    before, is_full = cluster.engine(), True
    cluster.up(cluster.node(head=False, backends=nvidia_card()))
    assert [device["name"] for device in before["devices"]] == ["CPU", "CUDA0"]
    assert (cluster.engine()["id"], cluster.ran("ggml-vulkan")) == (before["id"], 0)
    assert not is_settled(cluster.node(head=False, backends=nvidia_card()), cluster.revision)


def test_a_stored_build_that_is_damaged_is_compiled_again(cluster):
    cluster.up(cluster.node("a", head=False))
    (archive,) = Path(cluster.store.folder).glob("builds/cpu-*.tar")
    archive.write_bytes(archive.read_bytes()[::-1])
    cluster.up(cluster.node("b", head=False))
    assert (cluster.ran("ggml-cpu"), cluster.ran("rpc")) == (2, 1)


def test_an_install_that_crashes_is_not_made_current(cluster):
    cluster.step("llama-app", r"printf '#!/bin/sh\necho loading >&2; kill -ILL $$' > llama; chmod +x llama")
    with pytest.raises(HerdError, match="not installed: it was ended by SIGILL"):
        cluster.up(cluster.node())
    assert not cluster.current().exists()


def test_a_revision_that_lacks_one_of_our_flags_is_not_made_current(cluster, engine):
    cluster.step(
        "llama-app", rf"""printf '#!/bin/sh\n{engine}/llama "$@" | grep -v load-mode' > llama; chmod +x llama"""
    )
    with pytest.raises(HerdError, match="not installed: `llama serve` does not know --load-mode"):
        cluster.up(cluster.node())
    assert not cluster.current().exists()


def test_without_a_shader_compiler_nothing_is_compiled_for_vulkan(cluster, monkeypatch):
    monkeypatch.setattr(toolchain, "for_vulkan", FOR_VULKAN)
    monkeypatch.setenv("XDG_CACHE_HOME", str(cluster.folder))
    empty_channel = cluster.folder / "channel"
    (empty_channel / "noarch").mkdir(parents=True)
    (empty_channel / "noarch" / "repodata.json").write_text("{}")
    radeon = Backends([Device("Radeon", "amd", ["vulkan"], "")], [Build("vulkan", {})], requested=True)
    with pytest.raises(HerdError, match=r"not get .*shaderc"):
        cluster.up(cluster.node(head=False, backends=radeon, conda_channel=empty_channel.as_uri()))
    assert cluster.ran("ggml-vulkan") == 0


def test_a_disk_that_is_too_small_is_refused_before_any_build(cluster):
    message = r"small: building worker, cpu, server, cuda needs [\d.]+ GiB in \S+small, which has 1.5 GiB free"
    with pytest.raises(Refusal, match=message):
        cluster.up(cluster.node("small", disk_gib=1.5, backends=nvidia_card()))
    assert not (cluster.folder / "ran").exists()


def test_a_run_that_is_killed_in_mid_build_is_finished_by_the_next(cluster, engine):
    cluster.step("llama-app", f"install /dev/null llama; touch {cluster.folder}/begun; sleep 600")
    run = multiprocessing.get_context("fork").Process(target=cluster.up, args=[cluster.node()])
    run.start()
    eventually((cluster.folder / "begun").exists)
    run.kill()
    run.join()
    cluster.step("llama-app", f"cp {engine}/llama .")
    cluster.up(cluster.node())
    assert is_settled(cluster.node(), cluster.revision)
    assert [cluster.ran(step) for step in ("rpc", "ggml-cpu", "common", "llama-app")] == [1, 1, 1, 2]
    assert not Path(cluster.node().work_dir).exists()


def test_a_build_that_a_power_cut_has_spoilt_starts_again(cluster, engine):
    cluster.step("llama-app", "false")
    with pytest.raises(HerdError, match="server did not compile"):
        cluster.up(cluster.node())
    (library,) = Path(cluster.node().work_dir).glob("*/bin/libmtmd.so")
    library.resolve().write_bytes(b"")
    (library.parents[1] / "boot_id").write_text("an earlier boot")
    cluster.step("llama-app", f"test -s libmtmd.so; cp {engine}/llama .")
    cluster.up(cluster.node())
    assert cluster.ran("common") == 2


def test_failed_builds_do_not_pile_up(cluster):
    def leftovers(architecture):
        cluster.up(cluster.node(head=False, backends=nvidia_card(architecture)))
        return {path.name for path in Path(cluster.node().work_dir).iterdir()}

    first, second = leftovers("61"), leftovers("86")
    assert len(first - second) == len(second - first) == 1
