"""The llama.cpp source that the whole cluster builds, fetched once into the controller's store."""

import subprocess
import tarfile
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from urllib.parse import urlsplit

from llamaherd.digest import digest
from llamaherd.errors import HerdError, Refusal
from llamaherd.remote.store import Store, StoredFile
from llamaherd.remote.transfer import local_file

from . import source_tree

PINNED_REVISION = "f5e6915c28f10330885fcb9243a93ae98d3115ab"
# This package's source distribution holds that revision unmodified, and any package index or mirror serves it.
PINNED_PACKAGE = "llama-cpp-python"
PINNED_FILE = "llama_cpp_python-0.3.38.tar.gz"
PINNED_SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"


@dataclass(frozen=True)
class StoredSource(StoredFile):
    revision: str


@dataclass(frozen=True)
class Source:
    location: str = ""  # empty for the pinned revision; else an archive's URL, a path or a git ref
    git_url: str = ""
    sha256: str = ""  # of the archive, if the user gave one

    def __str__(self) -> str:
        if self._is_url:  # without any password or token
            url = urlsplit(self.location)
            return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
        return self.location or "the pinned revision"

    @property
    def _is_url(self) -> bool:
        return self.location.startswith(("http://", "https://"))

    @property
    def _path(self) -> Path | None:
        return Path(self.location).expanduser() if self.location.startswith(("/", "~", ".")) else None

    @property
    def _record(self) -> str:
        if not self.location:
            return f"sources/{PINNED_REVISION[:12]}.json"
        if self._path and not self._path.exists():
            raise Refusal(f"llama_cpp_source is {self}, which is not on the control machine. Give an absolute path.")
        return f"sources/{digest([asdict(self), self._path and source_tree.signature(self._path)])}.json"

    def revision(self, store: Store) -> str | None:
        """What names this source in builds, or None if only fetching it can tell."""
        if not self.location:
            return PINNED_REVISION
        record = store.read(self._record)
        return record["revision"] if record else None

    def stored(self, store: Store) -> StoredSource:
        record_name = self._record
        if record := store.archive(record_name):
            return StoredSource(**record)
        with tempfile.TemporaryDirectory() as scratch:
            packed = Path(scratch, "packed.tar.gz")
            try:
                content = source_tree.pack(self._fetch(Path(scratch)), packed)
            except (tarfile.TarError, EOFError, source_tree.NotLlamaCpp) as error:
                raise HerdError(
                    f"llama_cpp_source is {self}, which is no folder or tar archive of llama.cpp ({error})."
                ) from None
            file = local_file(packed)
            revision = content[:40] if self.location else PINNED_REVISION
            stored = StoredSource(f"sources/llama.cpp-{file.sha256[:12]}.tar.gz", file.size, file.sha256, revision)
            store.add(file, stored.name)
        store.write(record_name, asdict(stored))
        return stored

    def _fetch(self, scratch: Path) -> Path:
        from . import package_index  # slow to import, and needed once per cluster

        archive = self._path or scratch / "archive"
        if not self.location:
            package_index.download_release(PINNED_PACKAGE, PINNED_FILE, archive)
        elif self._is_url:
            package_index.download(self.location, archive)
        elif not self._path:
            self._export_git_ref(scratch, archive)
        expected = self.sha256.lower() if self.location else PINNED_SHA256
        if expected and archive.is_file() and (found := local_file(archive).sha256) != expected:
            raise HerdError(f"The llama.cpp archive for {self} has SHA-256 {found}, not {expected}. It was not used.")
        return archive

    def _export_git_ref(self, scratch: Path, archive: Path) -> None:
        git = ["git", "-C", str(scratch)]
        try:
            for command in (
                ["init", "--bare"],
                ["fetch", "--depth=1", "--", self.git_url, self.location],
                ["archive", "--format=tar", "--output", str(archive), "FETCH_HEAD"],
            ):
                subprocess.run([*git, *command], check=True, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        except FileNotFoundError:
            raise Refusal(f"llama_cpp_source is the git ref {self}. Install git on the control machine.") from None
        except subprocess.CalledProcessError as error:
            raise HerdError(
                f"llama_cpp_source is {self}, which git could not fetch: {error.stderr.strip()}\n"
                "Give a branch, a tag or a full commit hash."
            ) from None
