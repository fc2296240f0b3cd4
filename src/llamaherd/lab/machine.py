"""This machine: its programs, its cache, and the download settings that lab hosts inherit."""

import ast
import fcntl
import os
import shutil
import ssl
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from llamaherd.cluster.folder import user_cache
from llamaherd.errors import HerdError, Refusal

HOST_CA_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
_PIP_SETTINGS = ("index-url", "find-links", "constraint", "trusted-host", "default-timeout")
_ERROR_LINES = 15


def run(*argv: object, cwd: Path | None = None) -> str:
    command = [str(part) for part in argv]
    result = subprocess.run(
        command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", check=False
    )
    if result.returncode:
        reason = "\n".join((result.stdout + result.stderr).strip().splitlines()[-_ERROR_LINES:])
        raise HerdError(f"{command[0]} ended with status {result.returncode}:\n{reason}")
    return result.stdout


def podman(*argv: object) -> str:
    # crun cannot handle a machine with hybrid cgroups. A container out of memory leaves a file in the working folder.
    return run("podman", "--runtime=runc", "--log-level=error", *argv, cwd=cache("scratch"))


def require_root() -> None:
    if sys.platform != "linux" or os.geteuid():
        raise Refusal("The lab makes containers and networks, which needs root on Linux. Run this with sudo.")


def install(packages: dict[str, str]) -> None:
    """Install the Debian packages that are missing; `packages` maps a program or file to its package."""
    missing = sorted({package for program, package in packages.items() if not shutil.which(program, os.F_OK)})
    if not missing:
        return
    if not shutil.which("apt-get"):
        raise Refusal(f"The lab needs Debian or Ubuntu, with these packages: {' '.join(missing)}")
    note(f"Installing {' '.join(missing)}")
    apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-o", "DPkg::Lock::Timeout=300"]
    run(*apt, "update")
    run(*apt, "install", "--yes", "--no-install-recommends", *missing)


def cache(name: str) -> Path:
    folder = user_cache() / "lab" / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def lock(name: str) -> Iterator[None]:
    """Labs that start together make each shared thing once."""
    with (cache("locks") / name).open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def ca_bundle() -> str:
    return ssl.get_default_verify_paths().cafile or HOST_CA_BUNDLE


def download_settings() -> dict[str, str]:
    """The environment in which a host reaches the same package index and model hub as this machine."""
    settings = {name: value for name, value in os.environ.items() if name.startswith(("HF_HUB_", "HF_ENDPOINT"))}
    settings.pop("HF_HUB_CACHE", None)
    listing = subprocess.run(
        [sys.executable, "-m", "pip", "config", "list"], capture_output=True, text=True, check=False
    ).stdout
    # Reversed, so that pip's environment, which is listed first, wins over its files.
    for line in reversed(listing.splitlines()):
        key, value = line.split("=", 1)
        if (option := key.rpartition(".")[2]) in _PIP_SETTINGS:
            settings[f"PIP_{option.upper().replace('-', '_')}"] = " ".join(ast.literal_eval(value).split())
    return settings | dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT"), HOST_CA_BUNDLE)


def local_paths(settings: dict[str, str]) -> set[str]:
    """The wheel folders and constraint files that such settings name."""
    words = {word for value in settings.values() for word in value.split()}
    return {word for word in words - {HOST_CA_BUNDLE} if word.startswith("/") and Path(word).exists()}


def note(text: str) -> None:
    print(text, file=sys.stderr)
