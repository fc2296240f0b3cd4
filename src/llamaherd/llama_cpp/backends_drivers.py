"""Whether a GPU's kernel driver can compute, and the packages that would mend it."""

from llamaherd.node.probe.facts import Gpu, Os, Probe
from llamaherd.versions import version

from .backends_cuda import OLDEST_DRIVER, PRIVATE_TOOLKIT

INSTALL = "Install one, or set llama_cpp_install_driver: true, and reboot"
# Intel's GPUs before Skylake have no complete Vulkan driver.
OLD_INTEL = ("8086:00", "8086:01", "8086:04", "8086:0a", "8086:0d", "8086:0f", "8086:16", "8086:2")
# Branch 580 is the last to run cards before Turing; these releases stop short of it.
UBUNTU_BRANCH = {"18.04": "525", "20.04": "570"}


def fault(probe: Probe, gpu: Gpu) -> str:
    """Why no back end can use `gpu`; empty if one may."""
    if gpu["vendor"] == "nvidia" and gpu["driver"] != "nvgpu":
        if probe["jetson"]:
            return "NVIDIA's L4T system is not installed, and with it the driver"
        if not gpu["uuid"] and probe["nvidia"]["error"]:
            return f"nvidia-smi says: {probe['nvidia']['error']}. After a driver upgrade, reboot"
        if not gpu["uuid"]:
            return f"no NVIDIA driver runs it. {INSTALL}"
    if gpu["driver"] == "radeon":
        return (
            "the radeon driver has no Vulkan. For a card of 2012 or later, boot with "
            "radeon.si_support=0 radeon.cik_support=0 amdgpu.si_support=1 amdgpu.cik_support=1"
        )
    if not gpu["driver"]:
        return "it has no device in /dev/dri, so its driver or firmware is missing"
    if gpu["pci_id"].startswith(OLD_INTEL):
        return "it is too old for Vulkan"
    return ""


def packages(probe: Probe, gpus: list[Gpu]) -> list[str]:
    """What llama_cpp_install_driver installs: nothing where the drivers do already."""
    if probe["jetson"] or probe["kernel"]["container"]:
        return []
    wanted = []
    cards = [gpu for gpu in gpus if gpu["vendor"] == "nvidia"]
    capabilities = [version(card["capability"]) for card in cards if card["capability"]]
    if cards and _lacks_nvidia_driver(probe, capabilities):
        wanted += [*_nvidia(probe["os"], capabilities), f"linux-headers-{probe['kernel']['release']}"]
    if any(gpu["vendor"] == "amd" and not gpu["driver"] for gpu in gpus):
        wanted.append("linux-firmware" if _is_ubuntu(probe["os"]) else "firmware-amd-graphics")
    return wanted


def apt_components(os: Os) -> list[str]:
    """Where Debian keeps those packages. Ubuntu enables its own by default."""
    if _is_ubuntu(os):
        return []
    return ["contrib", "non-free"] if os["version"] == "11" else ["contrib", "non-free", "non-free-firmware"]


def _lacks_nvidia_driver(probe: Probe, capabilities: list[tuple[int, ...]]) -> bool:
    driver = probe["nvidia"]["driver"]
    if not driver:
        return "version mismatch" not in probe["nvidia"]["error"]  # a new one is only waiting for a reboot
    is_old = version(driver) < version(OLDEST_DRIVER[version(PRIVATE_TOOLKIT)[0]])
    return is_old and not _has_kepler(capabilities)


def _has_kepler(capabilities: list[tuple[int, ...]]) -> bool:
    """Driver 470 is the last for these cards."""
    return any(capability < (5, 0) for capability in capabilities)


def _nvidia(os: Os, capabilities: list[tuple[int, ...]]) -> list[str]:
    has_kepler = _has_kepler(capabilities)
    if not _is_ubuntu(os):
        driver = "nvidia-tesla-470" if has_kepler else "nvidia"
        return [f"{driver}-driver", f"{driver}-smi", f"lib{driver}-cuda1" if has_kepler else "libcuda1"]
    if has_kepler:
        return ["nvidia-driver-470"]
    needs_open_modules = any(capability >= (10, 0) for capability in capabilities)
    return [f"nvidia-driver-{UBUNTU_BRANCH.get(os['version'], '580')}{'-open' if needs_open_modules else ''}"]


def _is_ubuntu(os: Os) -> bool:
    return "ubuntu" in (os["id"], *os["like"])
