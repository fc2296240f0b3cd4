"""Bring models into the store in two steps, so that downloads run while the nodes build."""

import hashlib
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from llamaherd.errors import HerdError, Refusal
from llamaherd.meter import Meter
from llamaherd.remote import transfer
from llamaherd.remote.host import CONTROL_MACHINE
from llamaherd.remote.store import Store, StoredFile
from llamaherd.remote.transfer import File
from llamaherd.units import MIB, size_text

from . import catalog, conversion, projector
from .downloads import Download, abandoned
from .model import Model
from .origin import PAIR, Origin, SourceFile, part_names, shown
from .source import inspect, local_path, resolve

# Unfinished work is kept for a later run to resume, but gives way sooner to a model that needs its space.
_KEPT_MINUTES, _KEPT_MINUTES_IF_FULL = 14 * 24 * 60, 60


@dataclass(frozen=True)
class Missing:
    source: str
    origin: Origin
    model: Model


@dataclass(frozen=True)
class Fetcher:
    store: Store
    python: str  # the controller's
    converter: conversion.Converter
    folder: Path  # where relative paths start
    progress: Callable[[str], None]
    architectures: Collection[str] | None = None  # those that llama.cpp loads, if they are known
    check_mode: bool = False
    notices: list[str] = field(default_factory=list)

    def missing(self, sources: Iterable[str], refresh: bool = False, distrust: bool = False) -> list[Missing]:
        """What the store lacks, once it is known to be usable and to fit. It writes only seals.

        Only with `refresh` is a server asked whether it has a newer version of a stored model, and only with
        `distrust` are files read that nothing has written to.
        """
        stored = catalog.stored_models(self.store)
        missing = []
        for source in dict.fromkeys(sources):
            known, path = stored.get(catalog.source_key(source)), local_path(source.partition(PAIR)[0], self.folder)
            damage = self._damage(known, distrust) if known else ""
            # The stored copy of a local file also serves on a control machine that lacks the file.
            if known and not damage and not (path.exists() if path else refresh):
                continue
            try:
                origin = resolve(source, self.folder)
            except HerdError as error:
                raise type(error)(f"{damage} It cannot be fetched again: {error}" if damage else error) from None
            if not known or damage or not _is_current(known, origin):
                self.notices.extend([f"{damage} It is fetched again."] * bool(damage))
                missing.append(Missing(source, origin, inspect(origin, source)))
                self._check_usable(missing[-1])
        if missing:
            self._check_space(missing)
        return missing

    def start(self, missing: list[Missing]) -> None:
        is_full = bool(missing) and self._needed(missing) > transfer.free_bytes(self.store.host, self.store.folder)
        if leftovers := self._leftovers(missing, _KEPT_MINUTES_IF_FULL if is_full else _KEPT_MINUTES):
            self.store.host.run(["rm", "-rf", *leftovers])
        for download in self._downloads(missing):
            download.start()

    def finish(self, missing: list[Missing], served: Collection[str] = ()) -> None:
        """The store's `served` folders stay, whatever replaces them."""
        try:
            for item in missing:
                catalog.record(self.store, item.source, self._fetch(item), served)
        finally:
            if any(item.origin.convert_to for item in missing):
                self.converter.clean_up()
        # Only now, because several quantizations may be made from one download.
        for download in self._downloads(missing):
            download.clean_up()

    def _damage(self, known: catalog.StoredModel, distrust: bool) -> str:
        def reading() -> None:
            self.progress(f"{known.source}: reading it for its checksum")

        for file in (self.store.file(it.name, it.size, it.sha256) for it in known.files):
            if not file.is_whole(reading, distrust, seal=not self.check_mode):
                return f"{self.store.host.name}: {file.path}, the stored copy of {known.source}, is damaged."
        return ""

    def _check_usable(self, item: Missing) -> None:
        architecture = item.model.architecture
        if item.origin.convert_to:
            self.converter.choose(item.model, item.origin.size)
        elif self.architectures and architecture not in self.architectures:
            raise Refusal(
                f"{shown(item.source)} has the architecture {architecture!r}, which the pinned llama.cpp does not know."
                " Choose another model, or set llama_cpp_source to a revision that loads it."
            )

    def _downloads(self, missing: list[Missing]) -> list[Download]:
        origins = {item.origin.fingerprint: item.origin for item in missing if not item.origin.is_local}
        return [Download(self.store, self.python, origin) for origin in origins.values()]

    def _leftovers(self, missing: list[Missing], minutes: int) -> dict[str, int]:
        resumed = {download.folder for download in self._downloads(missing)}
        return {path: size for path, size in abandoned(self.store, minutes).items() if path not in resumed}

    def _needed(self, missing: list[Missing]) -> int:
        needed = transfer.SPARE_DISK + sum(item.origin.size for item in missing if item.origin.is_local)
        needed += sum(max(download.origin.size - download.received(), 0) for download in self._downloads(missing))
        return needed + sum(conversion.disk_needed(item.model) for item in missing if item.origin.convert_to)

    def _check_space(self, missing: list[Missing]) -> None:
        needed, free = self._needed(missing), transfer.free_bytes(self.store.host, self.store.folder)
        free += sum(self._leftovers(missing, _KEPT_MINUTES_IF_FULL).values())
        if needed > free:
            raise Refusal(
                f"{self.store.host.name}: storing {', '.join(shown(item.source) for item in missing)} needs "
                f"{size_text(needed)} but {self.store.folder} has {size_text(free)} free. "
                "Free some space, as with `llamaherd rm`, or set llamaherd_store_dir to a larger disk."
            )

    def _fetch(self, item: Missing) -> catalog.StoredModel:
        label, names = shown(item.source), [file.name for file in item.origin.files]

        def progress(text: str) -> None:
            self.progress(f"{label}: {text}")

        if item.origin.is_local:
            files = [_hashed(file, Meter("reading", file.size, progress)) for file in item.origin.files]
        else:
            download = Download(self.store, self.python, item.origin)
            files = download.wait(progress)
            if item.origin.convert_to:
                files = self.converter.convert(files, download.folder, item.model, progress)
                names = [*part_names(1), projector.FILE][: len(files)]
        named = dict(zip(names, files, strict=True))
        model = projector.model_of({name: catalog.header_of(file, label) for name, file in named.items()}, label)
        content = hashlib.sha256("".join(file.sha256 for file in files).encode()).hexdigest()[:16]
        kept = []
        for name, file in named.items():
            kept.append(StoredFile(f"models/{content}/{name}", file.size, file.sha256))
            self._keep(file, self.store.path(kept[-1].name), Meter("copying to the store", file.size, progress))
        return catalog.StoredModel(label, kept, model, item.origin.fingerprint)

    def _keep(self, file: File, path: str, meter: Meter) -> None:
        if file.host == self.store.host:
            file.move(path)
        else:
            transfer.copy(file, self.store.host, path, reach=meter.reach)


def _is_current(known: catalog.StoredModel, origin: Origin) -> bool:
    """A commit that changes only a repository's README changes the fingerprint too, but no checksum."""
    same_checksums = [file.sha256 for file in known.files] == [file.sha256 for file in origin.files]
    return same_checksums or known.fingerprint == origin.fingerprint


def _hashed(file: SourceFile, meter: Meter) -> File:
    checksum = hashlib.sha256()
    with file.open() as stream:
        while chunk := stream.read(MIB):
            checksum.update(chunk)
            meter.reach(stream.tell())
    return File(CONTROL_MACHINE, file.location, file.size, checksum.hexdigest())
