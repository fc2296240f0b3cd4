"""Move large files between hosts: resumed, checksummed, and never partial under their final name."""

import contextlib
import threading
from collections.abc import Callable
from dataclasses import dataclass

from ..module_utils.errors import HerdError
from ..module_utils.gguf import Header, read_header
from .remote import Remote
from .units import MIB, size_text

# Prints the size of the finished file (-1 if absent), the size of an interrupted copy, and the free KiB.
_SURVEY = """
size() { if [ -f "$1" ]; then stat -L -c %s "$1"; else echo "$2"; fi; }
umask 022; mkdir -p "$(dirname "$1")"
size "$1" -1; size "$2" 0; df -Pk "$(dirname "$1")" | awk 'NR == 2 {print $4}'
"""
_PUBLISH = """
[ "$(sha256sum < "$2")" = "$3  -" ] || { rm -f "$2"; echo "the copy of $1 has the wrong checksum" >&2; exit 1; }
chmod 644 "$2"; sync "$2"; mv "$2" "$1"
"""
_FREE_KIB = """folder=$1; until [ -d "$folder" ]; do folder=$(dirname "$folder"); done
df -Pk "$folder" | awk 'NR == 2 {print $4}'"""
SPARE_DISK = 256 * MIB
# Each stream logs in anew, and sshd begins to drop logins when ten are pending.
_STREAMS = threading.Semaphore(6)


class NoRoom(HerdError):
    """The destination's disk cannot hold the file."""


@dataclass(frozen=True)
class File:
    host: Remote
    path: str
    size: int
    sha256: str

    def header(self, label: str, with_words: bool = False) -> Header:
        """Of a GGUF. The rest of the file does not travel."""
        with self.host.start(["cat", self.path]) as reader:
            assert reader.stdout
            return read_header(reader.stdout.read, self.size, label, with_words)


def free_bytes(host: Remote, folder: str) -> int:
    """On the disk where `folder` is, or would be made."""
    return 1024 * int(host.shell(_FREE_KIB, folder))


def used_bytes(host: Remote, folder: str) -> int:
    return 1024 * int(host.shell('[ ! -d "$1" ] || du -sk "$1" | cut -f1', folder) or 0)


def copy(
    source: File, host: Remote, path: str, mounted_at: str | None = None, reach: Callable[[int], None] = lambda _: None
) -> bool:
    """Bring `source` to `path` on `host` and say whether that was needed.

    A file of the right size at `path` counts as done, so `path` must be a name that changes with the content.
    `mounted_at` is where `host` sees the source itself, over NFS; without it the bytes stream through this machine,
    and `reach` is told how far they have come.
    """
    partial = f"{path}.{source.sha256[:12]}.part"
    finished, received, free_kib = map(int, host.shell(_SURVEY, path, partial).split())
    if finished == source.size:
        return False
    if source.size - received + SPARE_DISK > free_kib * 1024:
        raise NoRoom(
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
    host.shell(_PUBLISH, path, partial, source.sha256)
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
