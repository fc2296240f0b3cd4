"""Nodes as the build code sees them."""

from llamaherd.llama_cpp.backends import Backends, Build, Device, Toolkit
from llamaherd.llama_cpp.node import Node, Survey
from llamaherd.remote.host import Remote
from llamaherd.units import GIB

DEBIAN_12 = Survey(compiler=12, cmake=(3, 25), ninja=True, gcc_versions=(12,))
INSTALLED_CUDA = Toolkit("12.4", "system", "/usr/local/cuda/bin/nvcc", newest_gcc=13)
NO_GPU = Backends()


def node(
    name="node1",
    *,
    data_dir="/var/lib/llamaherd",
    arch="x86_64",
    os="12",
    flags=("avx2",),
    cores=4,
    gb_per_s=20,
    gib=16,
    disk_gib=100,
    driver="",
    backends=NO_GPU,
    survey=DEBIAN_12,
    **settings,
):
    facts = {
        "arch": arch,
        "os": {"id": "debian", "version": os, "glibc": "2.36"},
        "cpu": {"model": "A CPU", "flags": list(flags), "cores": cores, "threads": max(1, int(cores))},
        "memory": {"total": int(gib * GIB), "available": int(gib * GIB)},
        "disk": {"data_free": int(disk_gib * GIB)},
        "gpus": [],
        "nvidia": {"driver": driver},
        "backends": backends.to_dict(),
        "python": "python3",
    }
    facts["cpu"]["gb_per_s"] = gb_per_s
    return Node(Remote(name, data_dir=str(data_dir)), facts, survey, **settings)


def nvidia_card(architecture="86", toolkit=INSTALLED_CUDA, requested=False):
    card = Device("GeForce", "nvidia", ["cuda"] if requested else ["cuda", "vulkan"], "", pci="0000:01:00.0")
    cuda = Build("cuda", {"CMAKE_CUDA_ARCHITECTURES": architecture}, toolkit=toolkit)
    return Backends([card], [cuda], [] if requested else [Build("vulkan", {})], requested)
