"""The components of an install. Each has a key made of what affects it, and nodes with equal keys share one build."""

from dataclasses import dataclass, replace
from typing import Any

from llamaherd.digest import digest
from llamaherd.remote.ownership import OTHER_BACKENDS
from llamaherd.units import GIB

from . import toolchain
from .backends import Build
from .node import Node
from .toolchain import Toolchain

_OPTIONS = {
    "CMAKE_BUILD_TYPE": "Release",
    # Libraries are looked for beside the program, so an install can be moved.
    "CMAKE_BUILD_WITH_INSTALL_RPATH": "ON",
    "CMAKE_INSTALL_RPATH": "$ORIGIN",
    "CMAKE_INSTALL_RPATH_USE_LINK_PATH": "ON",
    "GGML_BACKEND_DL": "ON",
    "GGML_CCACHE": "OFF",
    "GGML_CPU": "OFF",
    "GGML_NATIVE": "OFF",
    "LLAMA_BUILD_EXAMPLES": "OFF",
    "LLAMA_BUILD_TESTS": "OFF",
    "LLAMA_OPENSSL": "OFF",
    "LLAMA_USE_PREBUILT_UI": "OFF",
}
_ENGINE_OPTIONS = {"GGML_RPC": "ON", "GGML_RPC_RDMA": "OFF"}
# CMake refuses a native CPU back end that is also loadable, but the macro alone makes it loadable.
_CPU_OPTIONS = {"GGML_CPU": "ON", "GGML_NATIVE": "ON", "GGML_BACKEND_DL": "OFF", "CMAKE_CXX_FLAGS": "-DGGML_BACKEND_DL"}
_AVX2_FLAGS = {"avx2", "bmi2", "f16c", "fma"}
_AVX2_OPTIONS = ("GGML_SSE42", "GGML_AVX", "GGML_AVX2", "GGML_BMI2", "GGML_F16C", "GGML_FMA")


@dataclass(frozen=True)
class Kind:
    target: str
    files: str  # shell patterns for what to keep of the build's bin folder
    minutes: float  # roughly, on one server core; only their proportions matter
    result_mib: int
    work_mib: int  # of its build folder
    job_memory: float = GIB


_KINDS = {
    "worker": Kind("tools/rpc/all", "*rpc-server libggml*.so*", 1, 2, 20),
    "cpu": Kind("ggml-cpu", "libggml-cpu.so", 2, 2, 20),
    "server": Kind("llama-app", "llama libllama*.so* libmtmd.so*", 11, 25, 100),
    "vulkan": Kind("ggml-vulkan", "libggml-vulkan.so", 12, 60, 350, 2 * GIB),
    "cuda": Kind("ggml-cuda", "libggml-cuda.so", 44, 250, 500, 1.5 * GIB),
    **{name: Kind(f"ggml-{name}", f"libggml-{name}.so", 20, 250, 700, 1.5 * GIB) for name in OTHER_BACKENDS},
}


@dataclass(frozen=True)
class Component:
    name: str
    revision: str
    options: dict[str, str]  # for CMake
    packages: tuple[str, ...]  # of its private toolchain
    platform: dict[str, Any]  # what else two nodes must have in common to share it

    @property
    def kind(self) -> Kind:
        return _KINDS[self.name]

    @property
    def configuration(self) -> str:
        """The worker and the server are configured alike, so a node that builds both compiles ggml once."""
        return digest([self.revision, self.options, self.packages, self.platform])

    @property
    def key(self) -> str:
        return f"{self.name}-{self.configuration}"

    @property
    def source(self) -> str:
        """Like `toolchain`, a name in the builder's work folder."""
        return f"source-{self.revision[:12]}"

    @property
    def toolchain(self) -> str:
        return f"toolchain-{digest(self.packages)}"


def cpu_builds(node: Node) -> list[tuple[str, dict[str, str]]]:
    """The CPU back ends to try, fastest first, each with its options."""
    flags = set(node.facts["cpu"]["flags"])
    plain = dict.fromkeys(("GGML_NATIVE", *_AVX2_OPTIONS, "GGML_CPU_REPACK", "GGML_LLAMAFILE"), "OFF")
    return [
        ("native", {"LLAMAHERD_KEEP_TILE_CONFIG": "ON"} if "amx_tile" in flags else {}),  # see flags.cmake
        *[("AVX2", {"GGML_NATIVE": "OFF", **dict.fromkeys(_AVX2_OPTIONS, "ON")})] * (flags >= _AVX2_FLAGS),
        ("plain", plain),
    ]


def components(node: Node, revision: str) -> list[Component]:
    facts, cpp = node.facts, toolchain.for_cpp(node)
    system = {"arch": facts["arch"], "os": [facts["os"][part] for part in ("id", "version", "glibc")]}

    def component(name: str, tools: Toolchain, options: dict[str, str], **platform: Any) -> Component:
        options = _OPTIONS | tools.options | options | node.cmake_options.get(name, {})
        return Component(name, revision, options, tools.packages, system | platform)

    cpu = component("cpu", cpp, _CPU_OPTIONS, flags=sorted(facts["cpu"]["flags"]))
    needed = [
        component("worker", cpp, _ENGINE_OPTIONS),
        replace(cpu, options=cpu.options | cpu_builds(node)[node.failed_cpu_builds][1]),
    ]
    if node.head:
        needed.append(component("server", cpp, _ENGINE_OPTIONS))
    for build in gpu_builds(node):
        options = {f"GGML_{build.backend.upper()}": "ON"} | build.cmake_options
        if build.toolkit:
            options["GGML_CUDA_NCCL"] = "ON" if build.toolkit.nccl else "OFF"
            tools = toolchain.for_cuda(node, build.toolkit)
            needed.append(component("cuda", tools, options, toolkit=build.toolkit.version))
        else:
            needed.append(
                component(build.backend, toolchain.for_vulkan(node) if build.backend == "vulkan" else cpp, options)
            )
    return needed


def gpu_builds(node: Node) -> list[Build]:
    """The back ends beside the CPU's: those the user added, then each GPU's first choice."""
    backends = node.backends
    chosen = {device.backends[0] for device in backends.devices if device.backends}
    offered = {build.backend: build for build in [*backends.fallbacks, *backends.builds]}
    added = [Build(name, {}) for name in OTHER_BACKENDS if name in node.cmake_options]
    return added + [build for name, build in sorted(offered.items()) if name in chosen]
