"""Which CUDA toolkit suits a host's cards and driver."""

from dataclasses import replace

from llamaherd.node.probe.facts import Gpu, Probe
from llamaherd.versions import version

from .backends import Build, Toolkit

# Fetched when the installed toolkit does not suit. It is the last to support Maxwell, Pascal and Volta.
PRIVATE_TOOLKIT = "12.9"
# By the toolkit's major version. Before 11 there is no C++17, which llama.cpp needs.
OLDEST_CAPABILITY = {11: "3.5", 12: "5.0", 13: "7.5"}
OLDEST_DRIVER = {11: "450", 12: "525", 13: "580"}
# Each table below maps "from this version on" to a value.
FIRST_TOOLKIT_BY_CAPABILITY = {
    "0": "11.0",
    "8.6": "11.1",
    "8.7": "11.4",
    "8.9": "11.8",
    "10.0": "12.8",
    "10.3": "12.9",
    "11.0": "13.0",
    "12.0": "12.8",
    "12.1": "12.9",
}
NEWEST_GCC_BY_TOOLKIT = {"0": "9", "11.1": "10", "11.5": "11", "12.0": "12", "12.4": "13", "12.8": "14", "13.0": "15"}
TOOLKIT_BY_L4T = {"0": "10.2", "34": "11.4", "36": "12.2", "36.4": "12.6", "38": "13.0", "39": "13.2"}
JETSON_PACKAGES = ("cuda-nvcc", "cuda-cudart-dev", "cuda-driver-dev", "cuda-nvml-dev", "libcublas-dev")


def toolkit_for(probe: Probe, cards: list[Gpu]) -> Toolkit:
    """The toolkit that serves the most cards, and the installed one in a tie."""
    installed, nvcc = probe["nvidia"]["toolkit"], probe["nvidia"]["nvcc"]
    offers = [_toolkit(installed, "system", nvcc)] if installed else []
    if probe["jetson"]:  # conda-forge's Arm packages are for servers
        stock = _from_version_on(TOOLKIT_BY_L4T, probe["jetson"]["l4t"] or "0")
        offers.append(_toolkit(stock, "apt", f"/usr/local/cuda-{stock}/bin/nvcc"))
    else:  # Debian's toolkit would bring a driver along
        offers.append(_toolkit(PRIVATE_TOOLKIT, "conda", ""))
    return max(offers, key=lambda offer: sum(not objection(probe, card, offer) for card in cards))


def objection(probe: Probe, card: Gpu, toolkit: Toolkit) -> str:
    """Why `toolkit` cannot serve `card`; empty if it can."""
    major, capability, driver = version(toolkit.version)[0], card["capability"], probe["nvidia"]["driver"]
    if major < min(OLDEST_CAPABILITY):
        return f"CUDA {toolkit.version} is too old for llama.cpp, which needs 11"
    if major not in OLDEST_CAPABILITY:
        return f"CUDA {toolkit.version} is newer than llamaherd knows"
    if not capability:
        return "its compute capability is unknown"
    if version(capability) < version(OLDEST_CAPABILITY[major]):
        suited = [each for each, oldest in OLDEST_CAPABILITY.items() if version(capability) >= version(oldest)]
        remedy = f"; CUDA {max(suited)} does" if suited else ""
        return f"CUDA {toolkit.version} does not support compute capability {capability}{remedy}"
    first = _from_version_on(FIRST_TOOLKIT_BY_CAPABILITY, capability)
    if version(toolkit.version) < version(first):
        return f"compute capability {capability} needs CUDA {first} or later, not {toolkit.version}"
    if not probe["jetson"] and version(driver) < version(OLDEST_DRIVER[major]):
        return f"CUDA {toolkit.version} needs driver {OLDEST_DRIVER[major]} or later, not {driver}"
    return ""


def reason(probe: Probe, card: Gpu, toolkit: Toolkit) -> str:
    which = {"system": "the installed", "apt": "JetPack's", "conda": "a private"}[toolkit.source]
    text = f"{which} CUDA {toolkit.version} supports compute capability {card['capability']}"
    if toolkit.source != "system" and probe["nvidia"]["toolkit"]:
        text += f"; the installed {probe['nvidia']['toolkit']} does not suit this host's cards and driver"
    return text


def build(cards: list[Gpu], toolkit: Toolkit) -> Build:
    capabilities = sorted({card["capability"] for card in cards}, key=version)
    nccl = len(cards) > 1
    suffix = toolkit.version.replace(".", "-")
    return Build(
        backend="cuda",
        cmake_options={
            "GGML_CUDA": "ON",
            # CMake's own detection needs a visible card, and llama.cpp's default list has no Jetson.
            "CMAKE_CUDA_ARCHITECTURES": ";".join(capability.replace(".", "") for capability in capabilities),
            "GGML_CUDA_NCCL": "ON" if nccl else "OFF",
        },
        packages=[f"{name}-{suffix}" for name in JETSON_PACKAGES] if toolkit.source == "apt" else [],
        toolkit=replace(toolkit, nccl=nccl),
    )


def _toolkit(number: str, source: str, nvcc: str) -> Toolkit:
    return Toolkit(number, source, nvcc, newest_gcc=int(_from_version_on(NEWEST_GCC_BY_TOOLKIT, number)))


def _from_version_on(table: dict[str, str], number: str) -> str:
    return table[max((start for start in table if version(start) <= version(number)), key=version)]
