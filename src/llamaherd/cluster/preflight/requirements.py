"""What a host must be for `up` to succeed on it."""

from collections.abc import Iterator, Mapping
from typing import Any

from llamaherd.node.probe.facts import Os, Probe
from llamaherd.units import GIB, MIB, size_text
from llamaherd.versions import version

OLDEST_RELEASE = {"debian": (11,), "raspbian": (11,), "ubuntu": (18, 4)}
SUPPORTED = "Debian or Raspberry Pi OS 11 or later, or Ubuntu 18.04 or later"
# Ubuntu's HAProxy before this release cannot answer a request by itself, as the gateway does for its errors.
OLDEST_UBUNTU_CONTROLLER = (22, 4)
# Models are checked when their sizes are known; this is for the source and one build.
BUILD_SPACE = 1 * GIB
STORE_SPACE = 512 * MIB


def system_problems(os: Os, is_controller: bool, is_node: bool, managed: bool) -> Iterator[str]:
    oldest = OLDEST_RELEASE.get(os["id"])
    if managed and (not oldest or (os["version"] and version(os["version"]) < oldest)):
        yield f"{os['name']} is not supported. Install {SUPPORTED}."
    elif not os["id"]:
        yield f"{os['name']} is not supported. The model runs on Linux; name a cluster of such hosts with -i FOLDER."
    elif managed and is_controller and os["id"] == "ubuntu" and version(os["version"]) < OLDEST_UBUNTU_CONTROLLER:
        yield f"{os['name']} can be a node, but its HAProxy is too old for the gateway. Choose another controller."
    if is_node and os["bits"] == 32:
        yield "its system is 32-bit, so a process gets under 4 GiB. Install a 64-bit one, or take it out of nodes."


def disk_problems(probe: Probe, settings: Mapping[str, Any], is_controller: bool, is_node: bool) -> Iterator[str]:
    disk = probe["disk"]
    for folder, mount_point in disk["unmounted"].items():
        yield f"{folder} would fill the system's disk, because nothing is mounted at {mount_point}. Mount that disk."
    for name, free, needed in (
        ("llamaherd_data_dir", disk["data_free"], BUILD_SPACE if is_node else 0),
        ("llamaherd_store_dir", disk["store_free"], STORE_SPACE if is_controller else 0),
    ):
        if free < needed:
            yield (
                f"{settings[name]} has {size_text(free)} free and needs at least {size_text(needed)}. "
                f"Free some space, or point {name} at another disk."
            )
