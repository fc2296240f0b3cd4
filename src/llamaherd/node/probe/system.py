"""The operating system, what its kernel can do, and what is installed."""

from __future__ import annotations

import gzip
import re

from .facts import Kernel, Os
from .machine import Machine, fields

TOOLS = ("c++", "gcc", "cmake", "ninja")


def parse_os(os_release: str, glibc: str, bits: str) -> Os:
    """`glibc` and `bits` are what getconf prints for GNU_LIBC_VERSION and LONG_BIT."""
    release = {name: value.strip("\"'") for name, value in fields(os_release, "=").items()}
    return {
        "id": release.get("ID", ""),
        "like": release.get("ID_LIKE", "").split(),
        "version": release.get("VERSION_ID", ""),
        "name": release.get("PRETTY_NAME", "a Linux without /etc/os-release"),
        "glibc": glibc[len("glibc ") :] if glibc.startswith("glibc ") else "",
        "bits": 32 if bits == "32" else 64,
    }


def operating_system(machine: Machine) -> Os:
    glibc, bits = (machine.run("getconf", name).text for name in ("GNU_LIBC_VERSION", "LONG_BIT"))
    return parse_os(machine.read("/etc/os-release"), glibc, bits)


def kernel(machine: Machine) -> Kernel:
    release = machine.read("/proc/sys/kernel/osrelease")
    container = any(map(machine.exists, ("/run/systemd/container", "/run/.containerenv", "/.dockerenv")))
    filesystems = machine.read("/proc/filesystems").split()
    modules = kernel_modules(machine)
    return {
        "release": release,
        "container": container,
        # A container may neither load these modules nor, as a rule, use them.
        "nfs_client": not container and ("nfs4" in filesystems or "/nfsv4.ko" in modules),
        "nfs_server": not container and ("nfsd" in filesystems or "/nfsd.ko" in modules),
        "nftables": "/nf_tables.ko" in modules if modules else _configured(machine, "NF_TABLES"),
    }


def kernel_modules(machine: Machine) -> str:
    """The paths of all, loadable or built in. Empty where the kernel's files are elsewhere, as in a container."""
    release = machine.read("/proc/sys/kernel/osrelease")
    return "".join(machine.read(f"/lib/modules/{release}/modules.{kind}") for kind in ("dep", "builtin"))


def _configured(machine: Machine, option: str) -> bool:
    """A kernel that does not show its configuration gets the benefit of the doubt."""
    if not machine.exists("/proc/config.gz"):
        return True
    return f"\nCONFIG_{option}=".encode() in gzip.decompress(machine.path("/proc/config.gz").read_bytes())


def tools(machine: Machine) -> dict[str, str]:
    versions = {}
    for tool in TOOLS:
        output = machine.run(tool, "--version")
        if output.ok:
            # gcc puts the distribution's own numbering in brackets, before its version.
            version = re.search(r"\d+(\.\d+)+", re.sub(r"\(.*?\)", "", output.text))
            versions[tool] = version.group() if version else ""
    return versions


def installed_packages(machine: Machine) -> dict[str, str]:
    """Name and version of everything that dpkg has installed."""
    entry = r"^Package: (\S+)\n(?:.+\n)*?Status: \w+ ok installed\n(?:.+\n)*?Version: (\S+)"
    return dict(re.findall(entry, machine.read("/var/lib/dpkg/status"), re.MULTILINE))
