"""Which compiler and tools build a component: the system's where they are new enough, else private ones."""

from dataclasses import dataclass, field

from llamaherd.remote.conda import SUBDIRS

from .backends import Toolkit
from .node import Node

# Stands for the private toolchain's folder, which differs between hosts and so must stay out of keys.
PREFIX = "@TOOLCHAIN@"

_OLDEST_GCC = 10
_OLDEST_CMAKE = (3, 22)
_PRIVATE_GCC = 13
_CUDA_PACKAGES = ("cuda-nvcc", "cuda-cudart-dev", "cuda-driver-dev", "libcublas-dev", "cuda-nvml-dev")
# Debian 12's headers are too old to compile against, and its glslc leaves out the integer dot product kernels.
# The shader tools must be of one age: left to the solver, glslang emits code that spirv-tools rejects.
_VULKAN_PACKAGES = ("libvulkan-headers=1.4.341", "shaderc=2025.5", "glslang=16.1", "spirv-tools=2025", "spirv-headers")


@dataclass(frozen=True)
class Toolchain:
    packages: tuple[str, ...] = ()  # from conda-forge
    options: dict[str, str] = field(default_factory=dict)  # point CMake at them

    def __or__(self, other: "Toolchain") -> "Toolchain":
        return Toolchain(self.packages + other.packages, self.options | other.options)


def for_cpp(node: Node) -> Toolchain:
    compiler = Toolchain() if node.survey.compiler >= _OLDEST_GCC else _private_gcc(node, _PRIVATE_GCC)
    return _build_tools(node) | compiler


def for_vulkan(node: Node) -> Toolchain:
    options = {
        "Vulkan_INCLUDE_DIR": f"{PREFIX}/include",
        "Vulkan_GLSLC_EXECUTABLE": f"{PREFIX}/bin/glslc",
        "SPIRV-Headers_ROOT": PREFIX,
        # The system's loader is the one that knows where the system's drivers are.
        "Vulkan_LIBRARY": f"/usr/lib/{node.facts['arch']}-linux-gnu/libvulkan.so.1",
    }
    return for_cpp(node) | Toolchain(_VULKAN_PACKAGES, options)


def for_cuda(node: Node, toolkit: Toolkit) -> Toolchain:
    accepted = [version for version in node.survey.gcc_versions if _OLDEST_GCC <= version <= toolkit.newest_gcc]
    # A private toolkit gets a private compiler too, since CUDA 12's headers clash with those of the newest glibc.
    if accepted and toolkit.source != "conda":
        compiler = _gcc(f"/usr/bin/gcc-{max(accepted)}", f"/usr/bin/g++-{max(accepted)}")
    else:
        compiler = _private_gcc(node, min(toolkit.newest_gcc, _PRIVATE_GCC))
    options = {"CMAKE_CUDA_HOST_COMPILER": compiler.options["CMAKE_CXX_COMPILER"], "CMAKE_CUDA_COMPILER": toolkit.nvcc}
    packages: tuple[str, ...] = ()
    if toolkit.source == "conda":
        packages = (f"cuda-version={toolkit.version}", *_CUDA_PACKAGES, *(["nccl"] if toolkit.nccl else []))
        options["CMAKE_CUDA_COMPILER"] = f"{PREFIX}/bin/nvcc"
        options["CMAKE_PREFIX_PATH"] = PREFIX
    elif toolkit.nccl:
        packages = ("nccl", f"cuda-version={toolkit.version}")
        options["NCCL_ROOT"] = PREFIX
    return _build_tools(node) | compiler | Toolchain(packages, options)


def _build_tools(node: Node) -> Toolchain:
    suffice = node.survey.cmake >= _OLDEST_CMAKE and node.survey.ninja
    return Toolchain() if suffice else Toolchain(("cmake>=3.28", "ninja"))


def _private_gcc(node: Node, version: int) -> Toolchain:
    sysroot = f"sysroot_{SUBDIRS.get(node.facts['arch'])}<=2.28"
    return Toolchain((f"gcc={version}", f"gxx={version}", sysroot)) | _gcc(f"{PREFIX}/bin/gcc", f"{PREFIX}/bin/g++")


def _gcc(c: str, cxx: str) -> Toolchain:
    return Toolchain(options={"CMAKE_C_COMPILER": c, "CMAKE_CXX_COMPILER": cxx})
