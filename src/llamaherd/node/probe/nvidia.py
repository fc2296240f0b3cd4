"""NVIDIA's driver, its cards as nvidia-smi lists them, and the CUDA toolkit."""

from __future__ import annotations

import re
from typing import NamedTuple

from .facts import Nvidia
from .machine import Machine, Output

QUERY = "pci.bus_id,uuid,name,memory.total,driver_version,display_active"


class Card(NamedTuple):
    pci: str
    uuid: str
    name: str
    memory: int  # without what the driver keeps for itself; 0 where the card has none of its own
    driver: str
    display: bool
    capability: str


def query(machine: Machine, names: str) -> Output:
    return machine.run("nvidia-smi", f"--query-gpu={names}", "--format=csv,noheader,nounits")


def rows(output: Output) -> list[list[str]]:
    """For a query that starts with pci.bus_id, whose domain has eight digits here and four in sysfs."""
    # One card that has fallen off the bus fails the command, but the others are still listed.
    listed = (line.split(", ") for line in output.text.splitlines())
    return [[bus[-12:].lower(), *rest] for bus, *rest in listed if re.match(r"\w+:\w+:\w+\.\d$", bus)]


def survey(machine: Machine) -> tuple[Nvidia, list[Card]]:
    output = query(machine, f"{QUERY},compute_cap,memory.reserved")
    if "not a valid field" in output.text:  # an old driver rejects the whole query
        output = query(machine, QUERY)
    cards = [_card(*row) for row in rows(output) if len(row) in (6, 8)]
    nvcc, toolkit = _newest_toolkit(machine)
    driver = cards[0].driver if cards else ""
    error = "" if output.ok else output.text.partition("\n")[0]
    return {"driver": driver, "error": error, "nvcc": nvcc, "toolkit": toolkit}, cards


def _card(
    pci: str, uuid: str, name: str, mib: str, driver: str, display: str, capability: str = "", reserved: str = ""
) -> Card:
    """Any value may be [N/A]."""
    return Card(
        pci=pci,
        uuid=uuid if uuid.startswith("GPU-") else "",
        name=name,
        memory=(int(mib) - (int(reserved) if reserved.isdigit() else 0)) * 2**20 if mib.isdigit() else 0,
        driver=driver,
        display=display == "Enabled",
        capability=capability if capability[:1].isdigit() else "",
    )


def _newest_toolkit(machine: Machine) -> tuple[str, str]:
    """Only a toolkit with the headers that llama.cpp includes counts. NVIDIA's own installs are not on PATH."""
    found = []
    for prefix in ["/usr", "/opt/cuda", *machine.glob("/usr/local", "cuda*")]:
        if all(machine.exists(f"{prefix}/{part}") for part in ("bin/nvcc", "include/cublas_v2.h", "include/nvml.h")):
            release = re.search(r"release (\d+)\.(\d+)", machine.run(f"{prefix}/bin/nvcc", "--version").text)
            if release:
                found.append((int(release[1]), int(release[2]), f"{prefix}/bin/nvcc"))
    if not found:
        return "", ""
    major, minor, nvcc = max(found, key=lambda each: (*each[:2], len(each[2])))  # cuda-12.4 before its link, cuda
    return nvcc, f"{major}.{minor}"
