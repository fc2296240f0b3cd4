"""The files of a k3s release: fetched once into the controller's store, and checked against its checksum list."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote

from llamaherd.errors import HerdError, Refusal
from llamaherd.models.downloads import Download
from llamaherd.models.origin import Origin, SourceFile, is_url, shown, web_file
from llamaherd.node.probe.facts import HostFacts
from llamaherd.remote.host import CONTROL_MACHINE
from llamaherd.remote.store import Store, StoredFile
from llamaherd.remote.transfer import File

_BINARIES = {"amd64": "k3s", "arm64": "k3s-arm64", "arm": "k3s-armhf"}
_ARCHIVE_ENDINGS = (".tar.zst", ".tar.gz", ".tar")
_LONGEST_LIST = 2**16


def architecture(host: str, facts: HostFacts) -> str:
    """By the userland, because a 32-bit Raspberry Pi OS may run a 64-bit kernel."""
    if facts["arch"].startswith(("arm", "aarch64")):
        return "arm64" if facts["os"]["bits"] == 64 else "arm"
    if facts["arch"] == "x86_64":
        return "amd64"
    raise HerdError(f"{host}: there is no k3s for {facts['arch']}. Set k3s_enabled to false for this host.")


@dataclass(frozen=True)
class Assets:
    binary: StoredFile
    images: StoredFile | None


@dataclass(frozen=True)
class Release:
    mirror: str  # a URL, or a folder on the control machine
    version: str
    store: Store
    python: str  # the controller's
    progress: Callable[[str], None]
    fetched: list[str] = field(default_factory=list)

    def fetch(self, arch: str, with_images: bool) -> Assets:
        try:
            listing = self._source(f"sha256sum-{arch}.txt")
            with listing.open() as file:
                rows = re.findall(r"([0-9a-f]{64}) +\*?(\S+)", file.read(_LONGEST_LIST).decode(errors="replace"))
            checksums = {name.rpartition("/")[2]: checksum for checksum, name in rows}
            if _BINARIES[arch] not in checksums:
                raise Refusal(f"{shown(listing.location)} has no checksum for {_BINARIES[arch]}.")
            archives = [f"k3s-airgap-images-{arch}{ending}" for ending in _ARCHIVE_ENDINGS]
            archive = next((name for name in archives if name in checksums and with_images), None)
            binary = self._stored(_BINARIES[arch], checksums)
            return Assets(binary, self._stored(archive, checksums) if archive else None)
        except Refusal as refusal:
            raise HerdError(f"Cannot get k3s {self.version}: {refusal} See k3s_version and k3s_mirror.") from None

    def _source(self, name: str) -> SourceFile:
        if is_url(self.mirror):
            return web_file(name, f"{self.mirror.rstrip('/')}/{quote(self.version)}/{name}")
        path = Path(self.mirror, self.version, name)
        if not path.is_file():
            raise Refusal(f"there is no file {path} on the control machine.")
        return SourceFile(name, str(path), path.stat().st_size)

    def _stored(self, name: str, checksums: Mapping[str, str]) -> StoredFile:
        checksum = checksums[name]
        stored = f"k3s/{checksum[:16]}/{name}"
        if size := self.store.host.shell('[ ! -e "$1" ] || stat -c %s "$1"', self.store.path(stored)):
            return StoredFile(stored, int(size), checksum)
        source = replace(self._source(name), sha256=checksum)
        self.fetched.append(name)
        if source.is_local:
            self.store.add(File(CONTROL_MACHINE, source.location, source.size, checksum), stored)
        else:
            download = Download(self.store, self.python, Origin([source]))
            self.store.add(download.wait(lambda text: self.progress(f"{name}: {text}"))[0], stored)
            download.clean_up()
        return StoredFile(stored, source.size, checksum)
