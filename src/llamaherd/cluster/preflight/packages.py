"""The system packages that a host needs."""

from collections.abc import Iterator

from llamaherd.llama_cpp.backends import Backends
from llamaherd.node.probe.facts import Os, Probe

EVERY_HOST = ["python3-venv"]  # any host with the memory may be asked to convert a model
CONTROLLER = ["haproxy"]
NODE = ["g++", "cmake", "ninja-build"]
BUILD_TOOLS = ("c++", "cmake", "ninja")
# By an ID in os-release: the install command, and the package of each build tool.
INSTALLERS = {
    "debian": ("apt-get install", NODE),
    "fedora": ("dnf install", ["gcc-c++", "cmake", "ninja-build"]),
    "suse": ("zypper install", ["gcc-c++", "cmake", "ninja"]),
    "arch": ("pacman -S", ["gcc", "cmake", "ninja"]),
    "alpine": ("apk add", ["g++", "cmake", "samurai"]),
}


def missing(probe: Probe, backends: Backends, is_controller: bool, is_node: bool, nfs: bool) -> list[str]:
    wanted = [*EVERY_HOST, *(CONTROLLER if is_controller else []), *(NODE if is_node else [])]
    wanted.append("nftables" if probe["kernel"]["nftables"] else "iptables")
    if nfs:
        wanted.append("nfs-kernel-server" if is_controller else "nfs-common")
    wanted += [name for build in backends.builds + backends.fallbacks for name in build.packages]
    wanted += backends.driver_packages
    return sorted(set(wanted) - set(probe["installed"]))


def problems_without_root(probe: Probe, backends: Backends) -> Iterator[str]:
    """What the user has to install, when we may not."""
    absent = [tool for tool in BUILD_TOOLS if tool not in probe["tools"]]
    family = _family(probe["os"])
    if absent and not family:
        yield f"building llama.cpp needs {', '.join(absent)}. Install them with the system's package manager."
    elif family:
        command, names = INSTALLERS[family]
        needed = [name for tool, name in zip(BUILD_TOOLS, names, strict=True) if tool in absent]
        if family == "debian":
            needed += [name for build in backends.builds for name in build.packages if name not in probe["installed"]]
        if needed:
            yield f"tools to build llama.cpp are missing. Run: sudo {command} {' '.join(needed)}"


def _family(os: Os) -> str | None:
    return next((name for name in (os["id"], *os["like"]) if name in INSTALLERS), None)
