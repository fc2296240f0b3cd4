"""Find the llama.cpp tree in a folder or an archive, and pack just that."""

import hashlib
import io
import os
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from llamaherd.digest import digest

_LANDMARK = "ggml/CMakeLists.txt"
_UNUSED_FOLDERS = ("docs", "media", "benches")
# A date in the past keeps Ninja from rebuilding for ever on a board whose clock is behind.
_MODIFIED = 1_000_000_000


class NotLlamaCpp(Exception):
    pass


def pack(origin: Path, packed: Path) -> str:
    """Write the tree at `origin` as a .tar.gz, and return a SHA-256 of its names and contents alone."""
    hashes = {}
    with tarfile.open(packed, "w:gz", compresslevel=4) as archive:
        for name, content in _read_folder(origin) if origin.is_dir() else _read_archive(origin):
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(content), _MODIFIED
            member.mode = 0o755 if content.startswith(b"#!") else 0o644
            archive.addfile(member, io.BytesIO(content))
            hashes[name] = hashlib.sha256(content).hexdigest()
    if _LANDMARK not in hashes:
        raise NotLlamaCpp(f"it has no {_LANDMARK}")
    return hashlib.sha256(repr(sorted(hashes.items())).encode()).hexdigest()


def signature(origin: Path) -> str:
    """Changes when a file under `origin` is edited, without reading any."""
    files = _walk(origin) if origin.is_dir() else [origin]
    return digest([(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files])


def _is_source(name: PurePosixPath) -> bool:
    """Leaves out git's files, which mislead the build, and the models that people keep in a checkout."""
    is_model = name.suffix in (".gguf", ".safetensors") and not name.name.startswith("ggml-vocab-")
    is_foreign = name.is_absolute() or {"..", ".git", ".venv", "node_modules"} & set(name.parts)
    return not (is_model or is_foreign or name.parts[0] in _UNUSED_FOLDERS)


def _walk(root: Path) -> Iterator[Path]:
    if not (root / _LANDMARK).exists():
        return
    for folder, subfolders, names in os.walk(root):
        if "CMakeCache.txt" in names and folder != str(root):
            subfolders.clear()
            continue
        subfolders.sort()
        files = (Path(folder, name) for name in sorted(names))
        yield from (file for file in files if _is_source(PurePosixPath(file.relative_to(root))) and file.is_file())


def _read_folder(root: Path) -> Iterator[tuple[str, bytes]]:
    for file in _walk(root):
        yield file.relative_to(root).as_posix(), file.read_bytes()


def _read_archive(path: Path) -> Iterator[tuple[str, bytes]]:
    with tarfile.open(path) as archive:
        members = [member for member in archive if member.isfile()]
        roots = [member.name.removesuffix(_LANDMARK) for member in members if member.name.endswith(_LANDMARK)]
        root = min(roots, key=len, default="")
        for member in members:
            name = PurePosixPath(member.name.removeprefix(root))
            if member.name.startswith(root) and _is_source(name) and (file := archive.extractfile(member)):
                yield str(name), file.read()
