"""What can be checked without reaching any host: the groups, and the names and values of variables."""

import difflib
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from ipaddress import IPv4Network
from pathlib import Path, PurePosixPath
from typing import Any

from llamaherd.errors import Refusal
from llamaherd.llama_cpp.settings import cmake_options
from llamaherd.models.catalog import wanted_models
from llamaherd.node.probe.k3s import POD_NETWORK
from llamaherd.text import as_utf8
from llamaherd.units import MIB

from .addresses import ipv4

# Other roles that share the inventory may use prefixes such as gateway_, so there only a near miss counts.
OUR_PREFIXES = ("llamaherd_", "llama_cpp_", "inference_")
NEAR_MISS, NEAR_MISS_WITH_PREFIX = 0.9, 0.85
FOLDERS = ("llamaherd_store_dir", "llamaherd_data_dir", "llamaherd_mount_dir")
SYSTEM_FOLDERS = {"/", "/etc", "/home", "/media", "/mnt", "/opt", "/root", "/srv", "/tmp", "/usr", "/var", "/var/lib"}
# Read from the controller's variables alone.
CLUSTER_WIDE = (
    *("llamaherd_models", "llamaherd_store_dir", "inference_mode", "inference_runtime"),
    *("k3s_version", "k3s_mirror", "k3s_server_config", "dashboard_kind", "volcano_enabled"),
)
RANGES = {
    "gateway_port": (1, 65535),
    "gateway_queue": (1, 10_000),
    "gateway_max_request_mib": (1, 200),  # HAProxy's buffers end at 256 MiB
    "k3s_wait_seconds": (1, 86_400),
    "nvidia_device_plugin_time_slices": (1, 1000),
}
FORMS = {
    "gateway_hostname": (r"[\w.-]*", "a host name alone, such as llm.example.org"),
    "gateway_tls_pem": (r"(/[^\0-\x1f]+)?", "the file's full path, starting with /"),
    "k3s_version": (r"v1\.\d+\.\d+(-rc\d+)?\+k3s\d+", "an exact release, such as v1.35.7+k3s1"),
}
VARIABLE_SUFFIXES = (".yml", ".yaml", ".json")
OUR_K3S_KEYS = ("server", "token", "token-file", "agent-token", "agent-token-file", "node-name", "node-ip", "data-dir")


def group_problems(groups: Mapping[str, list[str]]) -> Iterator[str]:
    others = [name for name in groups if name not in ("all", "ungrouped", "controller", "nodes")]
    for name, fix in (("controller", "one host"), ("nodes", "the hosts that run the model")):
        if not groups.get(name):
            near = difflib.get_close_matches(name, others, 1)
            hint = f" Is the group {near[0]} misspelt?" if near else ""
            yield f"the group {name} is empty or missing. List {fix} in it.{hint}"
    if len(groups.get("controller", [])) > 1:
        yield f"the group controller has several hosts ({', '.join(groups['controller'])}). Keep one."


def shadowed_files(folder: Path) -> Iterator[str]:
    """Ansible reads a group's or a host's folder and then, without a word, not the file of the same name."""
    for file in _variable_files(folder):
        if file.suffix in VARIABLE_SUFFIXES and file.with_suffix("").is_dir():
            yield f"Ansible ignores {file}, because there is a folder {file.stem} beside it. Move the file into it."


def undecodable_files(folder: Path) -> Iterator[str]:
    for file in sorted(folder.glob("[!.]*")):
        if file.is_file() and file.stat().st_size < MIB and as_utf8(content := file.read_bytes()) != content:
            yield f"Ansible may be unable to read {file}. Save it as UTF-8 without a byte-order mark."


def unread_files(folder: Path, groups: Mapping[str, list[str]]) -> Iterator[str]:
    for file in _variable_files(folder):
        kind, names = ("group", list(groups)) if file.parent.name == "group_vars" else ("host", groups["all"])
        if (file.stem if file.suffix in VARIABLE_SUFFIXES else file.name) not in names:
            yield f"{file} is not read, because no {kind} has that name."


def _variable_files(folder: Path) -> list[Path]:
    return sorted([*folder.glob("group_vars/[!.]*"), *folder.glob("host_vars/[!.]*")])


def name_problems(names: Iterable[str], known: Iterable[str]) -> Iterator[str]:
    for name, nearest, is_misspelt in _unknown(names, list(known)):
        if is_misspelt:
            yield f"there is no variable {name}. Did you mean {nearest}?"


def name_notices(names: Iterable[str], known: Iterable[str]) -> Iterator[str]:
    for name, nearest, is_misspelt in _unknown(names, list(known)):
        if not is_misspelt:
            yield f"llamaherd does not read the variable {name}. Its nearest is {nearest}."


def _unknown(names: Iterable[str], known: list[str]) -> Iterator[tuple[str, str, bool]]:
    """The names that look like ours and are not: each with the nearest, and whether that is surely what was meant."""
    prefixes = ("llama", *{name.partition("_")[0] + "_" for name in known})
    for name in sorted(set(names) - set(known)):
        plain = name.lower().replace("-", "_")
        has_prefix = plain.startswith(prefixes)
        for nearest in difflib.get_close_matches(plain, known, 1, cutoff=0 if has_prefix else NEAR_MISS):
            is_close = difflib.SequenceMatcher(None, nearest, plain).ratio() >= NEAR_MISS_WITH_PREFIX
            yield name, nearest, is_close or plain.startswith(OUR_PREFIXES)


def check_value(host: str, name: str, value: Any) -> None:
    """What an argument spec cannot say about a value whose type is right already."""
    if "\N{REPLACEMENT CHARACTER}" in str(value):
        raise Refusal(f"{name} has letters that are not Unicode. Save its file as UTF-8.")
    if name in FOLDERS and (problem := folder_problem(value)):
        raise Refusal(f"{name} is {value!r}. {problem}")
    if name == "llamaherd_address" and value and not ipv4(value):
        raise Refusal(f"{name} is {value!r}. Give an IPv4 address; llama.cpp's RPC has no other kind.")
    if name.endswith(("_gib", "_batch_context", "_batch_max_tokens")) and not 0 <= value < math.inf:
        raise Refusal(f"{name} is {value!r}. Give 0 or more.")
    if name == "llamaherd_models":
        wanted_models(value)
    if name == "llama_cpp_cmake_options":
        cmake_options(host, value)
    if name in FORMS and not re.fullmatch(FORMS[name][0], value):
        raise Refusal(f"{name} is {value!r}. Give {FORMS[name][1]}.")
    if name in ("k3s_server_config", "k3s_node_config"):
        _check_k3s_config(name, value)
    if name in RANGES and not RANGES[name][0] <= value <= RANGES[name][1]:
        raise Refusal(f"{name} is {value!r}. Give {RANGES[name][0]} or more, and at most {RANGES[name][1]}.")


def _check_k3s_config(name: str, config: Mapping[str, Any]) -> None:
    for key in config:
        if key in OUR_K3S_KEYS:
            raise Refusal(f"{name} has {key}, which llamaherd sets itself. Remove it.")
    if not isinstance(config.get("kubelet-arg", []), list):
        raise Refusal(f"{name} has the kubelet-arg {config['kubelet-arg']!r}. Make it a list.")
    try:
        IPv4Network(str(config.get("cluster-cidr", POD_NETWORK)))
    except ValueError:
        raise Refusal(f"{name} has the cluster-cidr {config['cluster-cidr']!r}. Give one IPv4 network.") from None


def cluster_wide_problems(given: Mapping[str, Any], controller: Mapping[str, Any]) -> Iterator[str]:
    for name in CLUSTER_WIDE:
        if name in given and given[name] != controller[name]:
            yield f"{name} differs from the controller's, which is the one that counts. Set it in group_vars/all."


def store_problems(controller: Mapping[str, Any]) -> Iterator[str]:
    store, data = controller["llamaherd_store_dir"], controller["llamaherd_data_dir"]
    if PurePosixPath(data).is_relative_to(store):
        yield f"llamaherd_data_dir ({data}) holds secrets, and nodes may read the store ({store}). Move it outside."


def folder_problem(path: str) -> str:
    if not path.startswith("/") or not path.isprintable() or ".." in PurePosixPath(path).parts:
        return "Give the folder's full path, starting with /."
    if str(PurePosixPath("/", path.lstrip("/"))) in SYSTEM_FOLDERS:
        return f"Give it a folder of its own, such as {PurePosixPath(path, 'llamaherd')}."
    return ""
