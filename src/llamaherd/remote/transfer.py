"""Move large files between hosts: resumed, checksummed, and never partial under their final name."""

import contextlib
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from llamaherd.errors import HerdError
from llamaherd.node import seals
from llamaherd.units import MIB, size_text

from .host import CONTROL_MACHINE, Remote

_SEALS = f"""
stamp() {{ echo "$2 $(LC_ALL=C stat -L -c '{seals.STAT_FORMAT}' "$1")$3"; }}
seal() {{ case $1 in *.gguf) (umask 022; stamp "$@" > "$1{seals.SUFFIX}") 2> /dev/null || : ;; esac; }}
is_sealed() {{ [ "$(stamp "$@")" = "$(cat "$1{seals.SUFFIX}" 2> /dev/null)" ]; }}
"""
# A seal also remembers damage, which is then not looked for again.
_LOOK = """
[ -f "$1" ] && [ "$(stat -L -c %s "$1")" = "$2" ] && ! is_sealed "$1" "$3" " damaged" || exit 0
if is_sealed "$1" "$3"; then echo sealed; else echo present; fi
"""
_VERIFY = """
if [ "$(sha256sum < "$1")" = "$2  -" ]; then verdict=; echo whole; else verdict=" damaged"; fi
[ -z "$3" ] || seal "$1" "$2" "$verdict"
"""
_BROKEN = f"""
cd "$1" 2> /dev/null || exit 0
for file in models/*/*.gguf; do
  [ ! -e "$file{seals.SUFFIX}" ] || is_sealed "$file" "$(head -c 64 "$file{seals.SUFFIX}")" || echo "$file"
done
"""
# Prints the size of an interrupted copy, and the free KiB.
_SURVEY = """
umask 022; mkdir -p "$(dirname "$1")"
if [ -f "$1" ]; then stat -c %s "$1"; else echo 0; fi
df -Pk "$(dirname "$1")" | awk 'NR == 2 {print $4}'
"""
_CHECK_COPY = """
[ "$(sha256sum < "$2")" = "$3  -" ] || { rm -f "$2"; echo "the copy of $1 has the wrong checksum" >&2; exit 1; }
"""
_PUBLISH = 'umask 022; mkdir -p "$(dirname "$1")"; chmod "${4:-644}" "$2"; sync "$2"; mv -T "$2" "$1"; seal "$1" "$3"'
_FREE_KIB = """folder=$1; until [ -d "$folder" ]; do folder=$(dirname "$folder"); done
df -Pk "$folder" | awk 'NR == 2 {print $4}'"""
SPARE_DISK = 256 * MIB
# Each stream logs in anew, and sshd begins to drop logins when ten are pending.
_STREAMS = threading.Semaphore(6)


class DiskFull(HerdError):
    """The destination's disk cannot hold the file."""


@dataclass(frozen=True)
class File:
    host: Remote
    path: str
    size: int
    sha256: str

    def is_whole(self, reading: Callable[[], None] = lambda: None, distrust: bool = False, seal: bool = True) -> bool:
        """A model with an unbroken seal is not read, unless we `distrust` the disk itself. Else `reading` is called."""
        found = self.host.shell(_SEALS + _LOOK, self.path, str(self.size), self.sha256).strip()
        if not found or (found == "sealed" and not distrust):
            return bool(found)
        reading()
        return bool(self.host.shell(_SEALS + _VERIFY, self.path, self.sha256, "seal" * seal))

    def move(self, path: str) -> None:
        """Within its host."""
        self.host.shell(_SEALS + _PUBLISH, path, self.path, self.sha256)


def local_file(path: Path) -> File:
    with path.open("rb") as file:
        return File(CONTROL_MACHINE, str(path), path.stat().st_size, seals.sha256_of(file))


def with_broken_seals(host: Remote, store_dir: str) -> list[str]:
    """The models' files that have been written to since they were last read."""
    return host.shell(_SEALS + _BROKEN, store_dir).splitlines()


def free_bytes(host: Remote, folder: str) -> int:
    """On the disk where `folder` is, or would be made."""
    return 1024 * int(host.shell(_FREE_KIB, folder))


def used_bytes(host: Remote, folder: str) -> int:
    return 1024 * int(host.shell('[ ! -d "$1" ] || du -sk "$1" | cut -f1', folder) or 0)


def copy(
    source: File,
    host: Remote,
    path: str,
    mounted_at: str | None = None,
    reach: Callable[[int], None] = lambda __: None,
    mode: str = "644",
) -> bool:
    """Bring `source` to `path` on `host` and say whether that was needed.

    `mounted_at` is where `host` sees the source itself, over NFS; without it the bytes stream through this machine,
    and `reach` is told how far they have come.
    """
    partial = f"{path}.{source.sha256[:12]}.part"
    if replace(source, host=host, path=path).is_whole():
        return False
    received, free_kib = map(int, host.shell(_SURVEY, partial).split())
    if source.size - received + SPARE_DISK > free_kib * 1024:
        raise DiskFull(
            f"{host.name}: {path} needs {size_text(source.size - received + SPARE_DISK)} "
            f"but its disk has {size_text(free_kib * 1024)} free. Free some space or choose another folder."
        )
    if source.host == host:
        mounted_at = source.path
    if mounted_at:
        host.shell('tail -c "+$1" "$2" >> "$3"', str(received + 1), mounted_at, partial)
    else:
        with _STREAMS:
            _stream(source, received, host, partial, reach)
    host.shell(_SEALS + _CHECK_COPY + _PUBLISH, path, partial, source.sha256, mode)
    return True


def _stream(source: File, offset: int, host: Remote, path: str, reach: Callable[[int], None]) -> None:
    reader = source.host.uncompressed().start(["tail", "-c", f"+{offset + 1}", source.path])
    writer = host.uncompressed().start(["sh", "-c", 'cat >> "$1"', "sh", path])
    assert reader.stdout
    assert writer.stdin
    try:
        with contextlib.suppress(BrokenPipeError):  # the writer's own message says more
            while chunk := reader.stdout.read(MIB):
                offset += writer.stdin.write(chunk)
                reach(offset)
        host.finish(writer)
        source.host.finish(reader)
    finally:
        reader.kill()
