"""What a model's `source` means: the starter model, a URL, a file on the control machine, or a hub repository."""

import os
import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, urlsplit

from llamaherd.errors import Refusal

from . import projector
from .estimate import estimate
from .model import Model
from .origin import PAIR, Denied, Origin, SourceFile, is_url, part_names, parts_of, shown, web_file

STARTER = "starter"
_STARTER_GGUF = "HuggingFaceTB/SmolLM2-360M-Instruct-GGUF:Q8_0"
_STARTER_WEIGHTS = "HuggingFaceTB/SmolLM2-360M-Instruct:Q8_0"
_REPOSITORY = re.compile(r"(?:hf\.co/|huggingface\.co/)?(\w[\w.-]*/\w[\w.-]*)(?::(.+))?", re.ASCII)


def local_path(source: str, folder: Path) -> Path | None:
    """The file that `source` names, if it is that kind of source. A relative path starts from `folder`."""
    if "://" in source or source == STARTER:
        return None
    if source.startswith(("/", "./", "../", "~")) or (source.lower().endswith(".gguf") and ":" not in source):
        return folder.absolute() / os.path.expanduser(source)
    return None


def repository_of(source: str) -> str | None:
    match = None if local_path(source, Path()) else _REPOSITORY.fullmatch(source)
    return match[1] if match else None


def resolve(source: str, folder: Path) -> Origin:
    if PAIR in source:
        return _pair(source, folder)
    if path := local_path(source, folder):
        paths = parts_of(str(path))
        return Origin(list(map(_local_file, part_names(len(paths)), map(Path, paths))))
    if source == STARTER:
        try:
            return resolve(_STARTER_GGUF, folder)
        except Denied:
            return resolve(_STARTER_WEIGHTS, folder)
    if is_url(source):
        return _web_origin(source)
    if match := _REPOSITORY.fullmatch(source):
        from . import hub  # slow to import, and a run that fetches nothing can do without

        return hub.resolve(match[1], match[2])
    raise Refusal(
        f"{shown(source)!r} is no model source. "
        f"Use a hub repository (OWNER/REPO or OWNER/REPO:QUANT), an http(s) URL, the path of a GGUF, or {STARTER}."
    )


def inspect(origin: Origin, source: str) -> Model:
    """Read the headers, and refuse whatever is no complete, usable model."""
    if origin.convert_to:
        return estimate(origin, source)
    return projector.model_of({file.name: file.header() for file in origin.files}, shown(source))


def _pair(source: str, folder: Path) -> Origin:
    model, second = (resolve(part, folder) for part in source.split(PAIR))
    if model.convert_to or len(second.files) > 1 or model.is_local != second.is_local:
        raise Refusal(
            f"{shown(source)} cannot be fetched together. Name a GGUF model and one projector file, "
            "either both on the control machine or both on the web."
        )
    own = [file for file in model.files if file.name != projector.FILE]
    return Origin([*own, replace(second.files[0], name=projector.FILE)])


def _local_file(name: str, path: Path) -> SourceFile:
    if os.path.isdir(path):
        raise Refusal(f"{path} is a folder. Name the .gguf file in it, or the hub repository that it came from.")
    if not os.path.isfile(path):
        raise Refusal(f"There is no readable file {path} on the control machine. Check the path.")
    status = path.stat()
    return SourceFile(name, str(path), status.st_size, version=str(status.st_mtime_ns))


def _web_origin(source: str) -> Origin:
    from . import hub

    try:
        url = urlsplit(quote(source, safe="%/:=&?~#+!$,;'@()*[]"))
        __ = url.port  # only reading it checks it
    except ValueError as error:
        raise Refusal(f"{shown(source)} is no valid URL: {error}. Correct it.") from None
    if url.username:
        raise Refusal(
            f"{shown(source)} has a login in it, which would be kept in the open. Download the file yourself."
        )
    checksum = re.fullmatch(r"sha256=([0-9a-f]{64})", url.fragment.lower())
    if url.fragment and not checksum:
        raise Refusal(f"{shown(source)} ends in #{url.fragment}. Write #sha256= and 64 hexadecimal digits, or nothing.")
    paths = parts_of(url.path)
    files = []
    for name, path in zip(part_names(len(paths)), paths, strict=True):
        address = url._replace(path=path, fragment="").geturl()
        sha256 = checksum[1] if checksum and path == url.path else ""
        files.append(web_file(name, address, sha256, hub.token_for(address)))
    return Origin(files)
