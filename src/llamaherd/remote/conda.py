"""Private programs from conda-forge: solved and fetched on the control machine, so a node needs only sh and tar."""

import asyncio
import contextlib
import os
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from llamaherd.errors import HerdError

from .host import Remote

SUBDIRS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}

# A stream that is cut between two files looks whole to tar.
_LAST = ".llamaherd-whole"
_UNPACK = f"""
umask 022; rm -rf "$1.part"; mkdir -p "$1.part"; touch "$1.part/.llamaherd"
tar -x --no-same-owner --no-same-permissions -C "$1.part"
[ -e "$1.part/{_LAST}" ] || {{ echo "$1 did not arrive whole" >&2; exit 1; }}
sync -f "$1.part"; rm -rf "$1"; mv "$1.part" "$1"
"""


@dataclass(frozen=True)
class Target:
    """The system that the programs must run on."""

    host: Remote
    arch: str
    glibc: str
    channel: str


def provide(target: Target, specs: Sequence[str], prefix: str) -> None:
    """Put an environment with `specs` at `prefix` on the target, unless it is there."""
    host = target.host
    if host.exists(f"{prefix}/conda-meta", "-d"):
        return
    if target.arch not in SUBDIRS:
        raise HerdError(f"{host.name}: conda-forge has no {', '.join(specs)} for {target.arch}. Use a 64-bit system.")
    with _environment(specs, target.channel, target, prefix) as folder:
        unpacker = host.uncompressed().start(["sh", "-ec", _UNPACK, "sh", prefix])
        # If the host stops reading, its own message says why.
        with contextlib.suppress(BrokenPipeError), tarfile.open(fileobj=unpacker.stdin, mode="w|") as stream:
            for entry in folder.iterdir():
                stream.add(entry, entry.name)
            stream.addfile(tarfile.TarInfo(_LAST))
        host.finish(unpacker)


def borrowed(specs: Sequence[str], channel: str) -> contextlib.AbstractContextManager[Path]:
    """An environment with `specs` for the control machine itself, in a folder that goes when the block ends."""
    return _environment(specs, channel, None, None)


@contextlib.contextmanager
def _environment(specs: Sequence[str], channel: str, target: Target | None, prefix: str | None) -> Iterator[Path]:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "llamaherd", "conda")
    cache.mkdir(parents=True, exist_ok=True)
    is_lent = not target and os.geteuid() == 0
    # Beside the cache, files are only linked. But root lends this to another user, who cannot enter root's home.
    with tempfile.TemporaryDirectory(dir="/var/tmp" if is_lent else cache) as folder:
        try:
            asyncio.run(_create(specs, channel, target, prefix, Path(folder), cache))
        except Exception as error:  # rattler's errors share no base class
            system = f"{target.host.name} ({target.arch}, glibc {target.glibc})" if target else "the control machine"
            raise HerdError(
                f"Could not get {', '.join(specs)} for {system}: {error}\n"
                "Check the control machine's network, or set llama_cpp_conda_channel to a conda-forge mirror."
            ) from None
        yield Path(folder)


async def _create(
    specs: Sequence[str], channel: str, target: Target | None, prefix: str | None, folder: Path, cache: Path
) -> None:
    import rattler  # slow to import, and needed only once

    if target:
        subdir = rattler.Subdir(SUBDIRS[target.arch])
        system = [
            rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
            for name, version in (("__unix", "0"), ("__linux", "4.9"), ("__glibc", target.glibc))
        ]
    else:
        subdir, system = rattler.Subdir.current(), [it.into_generic() for it in rattler.VirtualPackage.detect()]
    records = await rattler.solve(
        [channel],
        specs,
        gateway=rattler.Gateway(cache_dir=cache / "repodata"),
        platforms=[subdir, "noarch"],
        virtual_packages=system,
    )
    await rattler.install(
        records,
        folder,
        cache_dir=cache / "packages",
        platform=subdir,
        alternative_target_prefix=prefix,
        execute_link_scripts=False,
        show_progress=False,
    )
