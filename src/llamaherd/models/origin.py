"""The files behind a model's source, and reading their beginnings from the control machine."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.client import HTTPException, HTTPResponse
from io import BufferedIOBase
from urllib.error import HTTPError
from urllib.parse import urlsplit

from llamaherd.digest import digest
from llamaherd.errors import Refusal
from llamaherd.node.standalone.download import open_url, whole_size

from .gguf import Header, read_header

MAX_PARTS = 512
PAIR = "\n"  # joins a model's source and its projector's into one, and can be in neither
SHOWN_PAIR = " + "
_PART = re.compile(r"(.*)-[0-9]{5}-of-([0-9]{5})\.gguf", re.DOTALL)


class Denied(Refusal):
    """The server answered, and will not hand the file over."""


@dataclass(frozen=True)
class SourceFile:
    name: str  # in the download folder
    location: str = field(repr=False)  # a URL, or a path on the control machine
    size: int
    sha256: str = ""  # if the publisher gives one
    version: str = ""  # what tells this file from a later one at the same location
    token: str = field(default="", repr=False)

    @property
    def is_local(self) -> bool:
        return not is_url(self.location)

    @contextmanager
    def open(self) -> Iterator[BufferedIOBase]:
        with (
            _explained(self.location),
            open(self.location, "rb") if self.is_local else open_url(self.location, self.token, patience(), {}) as file,
        ):
            yield file

    def header(self) -> Header:
        with self.open() as file:
            return read_header(file.read, self.size, shown(self.location))


@dataclass(frozen=True)
class Origin:
    files: list[SourceFile]  # of GGUF files, a projector comes last
    convert_to: str = ""  # the quantization to make, if the files are a publisher's weights and no GGUF
    title: str = ""  # the name to give the converted model

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    @property
    def is_local(self) -> bool:
        return self.files[0].is_local

    @property
    def fingerprint(self) -> str:
        """Changes when the files do, without reading them."""
        return digest([(file.location, file.size, file.sha256, file.version) for file in self.files])


def is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def shown(location: str) -> str:
    """A source as messages and records give it: a URL's query or login may be a secret."""
    return SHOWN_PAIR.join(
        re.sub(r"(?<=://)[^/]*@|[?#].*", "", it) if "://" in it else it for it in location.split(PAIR)
    )


def patience() -> float:
    """Seconds of silence before a request fails. A mirror that must first fetch the file may need more."""
    return max(60.0, float(os.environ.get("HF_HUB_DOWNLOAD_TIMEOUT", 0)))


def parts_of(path: str) -> list[str]:
    """All parts of the split GGUF that `path` belongs to, or itself alone."""
    if not (match := _PART.fullmatch(path)):
        return [path]
    if not 1 <= int(match[2]) <= MAX_PARTS:
        raise Refusal(f"{path} claims {int(match[2])} parts, and the limit is {MAX_PARTS}. Choose another file.")
    return [f"{match[1]}-{number:05}-of-{match[2]}.gguf" for number in range(1, int(match[2]) + 1)]


def part_names(count: int) -> list[str]:
    """Our own names for a model's files, in the form by which llama.cpp finds the other parts."""
    return parts_of(f"model-00001-of-{count:05}.gguf") if count > 1 else ["model.gguf"]


def web_file(name: str, url: str, sha256: str = "", token: str = "") -> SourceFile:
    """Ask the server for a file's size and version."""
    with _explained(url), open_url(url, token, patience(), {"Range": "bytes=0-0"}) as response:
        size = whole_size(response)
        if response.headers.get_content_type() == "text/html" and size is None:
            raise Refusal(f"{shown(url)} is a web page. Use the address of the file itself.")
        if size is None:
            raise Refusal(f"{shown(url)} does not say how large it is. Download it yourself and name the file.")
        return SourceFile(name, url, size, sha256, _version(response), token)


def _version(response: HTTPResponse) -> str:
    etag = response.headers.get("ETag", "")
    return etag if etag.startswith('"') else response.headers.get("Last-Modified", "")


@contextmanager
def _explained(location: str) -> Iterator[None]:
    try:
        yield
    except HTTPError as error:
        fix = "Check the address."
        if error.code in (401, 403):
            fix = "If the model is gated or private, accept its terms on the hub and set HF_TOKEN."
        raise Denied(f"{shown(location)} answered {error.code}. {fix}") from None
    except (OSError, HTTPException, UnicodeError) as error:
        fix = f"Check that {urlsplit(location).hostname} can be reached" if is_url(location) else "Check the file"
        raise Refusal(f"Cannot read {shown(location)}: {error}. {fix}.") from None
