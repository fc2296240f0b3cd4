"""The image of this host's pods: its own Python and the system libraries of its own llama.cpp, and nothing else."""

from __future__ import annotations

import hashlib
import io
import json
import os
import pwd
import re
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from pathlib import Path
from typing import IO, Any, Iterable, Iterator

from .records import PodImage
from .runtimes import gpu_groups
from .seals import sha256_of
from .service import USER, Home

# k3s imports what appears here, and keeps it from being collected as garbage.
_IMPORTS = Path("/var/lib/rancher/k3s/agent/images")
_NOT_NEEDED = re.compile(r"tests?|(site|dist)-packages|config-.*|idlelib|tkinter|ensurepip|lib2to3|pydoc_data")
# NVIDIA's container runtime brings these, in the version of the running driver.
_NVIDIA_DRIVER = re.compile(r"(/libcuda\.so|nvidia/?|/tegra(-egl)?/)[^/]*$")
_FOR_JOBS = ("dl", "pthread", "rt", "util", "resolv", "nss_files")  # parts of glibc that Open MPI and its SSH load
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def prepare(home: Home, check: bool) -> PodImage:
    """Offer the image to k3s, and return what a pod's spec must know of this host."""
    python = os.path.realpath(sys.executable)
    files = _files(home, Path(python))
    sources = [(str(it), it.stat().st_size, it.stat().st_mtime) for it in files if it.suffix != ".pyc"]
    tag = hashlib.sha256(repr(sources).encode()).hexdigest()[:12]
    name, archive = f"localhost/llamaherd-node:{tag}", _IMPORTS / f"llamaherd-node-{tag}.tar"
    if not check and not archive.exists():
        _IMPORTS.mkdir(parents=True, exist_ok=True)
        for old in _IMPORTS.glob("llamaherd-node-*"):
            old.unlink()
        folders = sorted({str(file.parent) for file in files if re.match(r"lib.*\.so", file.name)})
        write_archive(archive, name, files, {"Env": [f"LD_LIBRARY_PATH={':'.join(folders)}"]})
    user, groups = pwd.getpwnam(USER), [group.gr_gid for group in gpu_groups()]
    return {"image": name, "python": python, "uid": user.pw_uid, "gid": user.pw_gid, "gpu_groups": groups}


def _files(home: Home, python: Path) -> list[Path]:
    engine = home.engine()
    files = {python, Path("/bin/sh"), *_standard_library()}
    if any(device["backend"] == "vulkan" for device in engine.get("devices", [])):
        files.update(_vulkan_drivers())
    built = Path(engine["dir"]).iterdir() if engine else ()  # a controller that is no node has only a job's pod
    programs = [python, *(file for file in files if ".so" in file.name), *built]
    files.update(_libraries_of(programs))
    libc = next(file for file in files if file.name == "libc.so.6")
    files.update(file for name in _FOR_JOBS for file in libc.parent.glob(f"lib{name}.so.?"))
    # Pods mount the data folder.
    return sorted(it for it in files if home.path not in it.parents and not _NVIDIA_DRIVER.search(str(it)))


def _standard_library() -> Iterator[Path]:
    for folder, below, names in os.walk(sysconfig.get_path("stdlib")):
        below[:] = [name for name in below if not _NOT_NEEDED.fullmatch(name)]
        yield from filter(Path.is_file, (Path(folder, name) for name in names))


def _vulkan_drivers() -> Iterator[Path]:
    """All of them, with their layers, so that a pod numbers the devices as its host does."""
    libraries = Path("/usr/lib", f"{os.uname().machine}-linux-gnu")
    found = [libraries / "libEGL.so.1", *Path("/usr/share").glob("libdrm/*"), *Path("/usr/share").glob("drirc.d/*")]
    for top in ("/etc/vulkan", "/usr/share/vulkan"):
        for manifest in (*Path(top).glob("icd.d/*.json"), *Path(top).glob("implicit_layer.d/*.json")):
            named = re.findall(r'"library_path"\s*:\s*"([^"]+)"', manifest.read_text())
            found += [manifest, *(libraries / name for name in named)]
    return filter(Path.is_file, found)


def _libraries_of(files: Iterable[Path]) -> Iterator[Path]:
    # ldd complains of files that are no programs, and goes on.
    command = ["/sbin/runuser", "-u", USER, "--", "ldd", *map(str, files)]  # it may run what it looks at
    listing = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    return (Path(os.path.normpath(path)) for path in re.findall(r"(?:=> |^\t)(/.*) \(0x", listing, re.MULTILINE))


def write_archive(path: Path, name: str, files: Iterable[Path], settings: dict[str, Any], root: str = "/") -> None:
    """One layer with `files` at their paths below `root`, in the format of `docker save`."""
    draft = path.with_suffix(".part")
    with tempfile.TemporaryFile(dir=path.parent) as layer, tarfile.open(draft, "w") as archive:
        with tarfile.open(fileobj=layer, mode="w", dereference=True) as content:
            for file in files:
                content.add(file, str(file.relative_to(root)))
        layer.seek(0)
        config = {
            "architecture": _ARCHITECTURES[os.uname().machine],
            "os": "linux",
            "config": settings,
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{sha256_of(layer)}"]},
        }
        manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
        _add(archive, "layer.tar", layer)
        _add(archive, "config.json", io.BytesIO(json.dumps(config).encode()))
        _add(archive, "manifest.json", io.BytesIO(json.dumps(manifest).encode()))
    with draft.open("rb") as written:
        os.fsync(written.fileno())
    draft.replace(path)


def _add(archive: tarfile.TarFile, name: str, content: IO[bytes]) -> None:
    member = tarfile.TarInfo(name)
    member.size = content.seek(0, os.SEEK_END)
    content.seek(0)
    archive.addfile(member, content)
