"""Which llama.cpp back ends a host gets: the result of `backends_choice.choose`, kept as HOST["backends"]."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self


@dataclass(frozen=True)
class Device:
    """One GPU and what becomes of it."""

    name: str
    vendor: str  # nvidia, amd, intel, broadcom, or software for llvmpipe
    backends: list[str]  # the choice, then what to try if that fails; empty if the GPU is left out
    reason: str
    pci: str = ""
    pci_id: str = ""
    uuid: str = ""
    memory: int = 0  # all of it; 0 if shared, or if only the back end can tell
    reserve: int = 0  # what plans must leave free: the user's reserve and headroom for a display
    shared_memory: bool = False
    gb_per_s: float | None = None


@dataclass(frozen=True)
class Toolkit:
    """The CUDA toolkit to compile with."""

    version: str  # 12.9
    source: str  # system: installed already; apt: among the host's packages; conda: a private one from conda-forge
    nvcc: str  # its path; empty for conda
    newest_gcc: int  # the newest major version that this nvcc accepts
    nccl: bool = False


@dataclass(frozen=True)
class Build:
    """One back end to compile beside the CPU's, which every host gets."""

    backend: str  # cuda or vulkan
    cmake_options: dict[str, str]
    packages: list[str] = field(default_factory=list)  # from apt
    toolkit: Toolkit | None = None
    env: dict[str, str] = field(default_factory=dict)  # needed at run time


@dataclass(frozen=True)
class Backends:
    devices: list[Device] = field(default_factory=list)
    builds: list[Build] = field(default_factory=list)  # the first choices
    fallbacks: list[Build] = field(default_factory=list)  # compiled only if a first choice fails
    requested: bool = False  # the user named the back end, so its failure fails the run
    driver_packages: list[str] = field(default_factory=list)  # only with llama_cpp_install_driver

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        return cls(
            devices=[Device(**device) for device in data["devices"]],
            builds=[_build(build) for build in data["builds"]],
            fallbacks=[_build(build) for build in data["fallbacks"]],
            requested=data["requested"],
            driver_packages=data["driver_packages"],
        )


def _build(data: dict[str, Any]) -> Build:
    return Build(**{**data, "toolkit": data["toolkit"] and Toolkit(**data["toolkit"])})
