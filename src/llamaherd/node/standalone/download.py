"""Download files into one folder: resumed, checked, and never partial under their final name.

The controller runs this file alone, as a script, so it imports nothing of ours. The job arrives on standard input,
which keeps tokens out of the process list. Runs for one folder take turns, so a second run waits for the first and
finishes whatever that left. It prints the bytes received every second, then each file's SHA-256, as lines of JSON.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import sys
import threading
import time
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

_CHUNK = 2**20
_RETRY_PAUSES = (0, 1, 2, 5, 15, 30)  # seconds; an attempt that gets further starts them afresh
_PASSING_TROUBLE = (408, 429, 500, 502, 503, 504)


class _KeepTokenHome(HTTPRedirectHandler):
    def redirect_request(self, req: Request, *details: Any, **options: Any) -> Request | None:
        onward = super().redirect_request(req, *details, **options)
        if onward and urlsplit(onward.full_url)[:2] != urlsplit(req.full_url)[:2]:
            onward.remove_header("Authorization")
        return onward


def open_url(url: str, token: str, timeout: float, headers: dict[str, str]) -> HTTPResponse:
    """GET `url`. The token goes to that host alone, wherever it redirects to."""
    authorization = {"Authorization": f"Bearer {token}"} if token else {}
    request = Request(url, headers={"User-Agent": "llamaherd", **authorization, **headers})
    response: HTTPResponse = build_opener(_KeepTokenHome).open(request, timeout=timeout)
    return response


def whole_size(response: HTTPResponse) -> int | None:
    """The size of the file that `response` is all or part of."""
    size = response.headers.get("Content-Range", response.headers.get("Content-Length", "")).rpartition("/")[2]
    return int(size) if size.isdecimal() else None


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def _receive(file: dict[str, Any], partial: Path, timeout: float) -> None:
    headers = {"Range": f"bytes={_size(partial)}-"}
    if file["version"]:
        headers["If-Range"] = file["version"]
    with open_url(file["location"], file["token"], timeout, headers) as response:
        if whole_size(response) != file["size"]:
            sys.exit(f"{file['name']} changed on the server during the download. Run again.")
        with partial.open("ab" if response.status == 206 else "wb") as output:
            for chunk in iter(lambda: response.read1(_CHUNK), b""):
                output.write(chunk)
            output.flush()
            os.fsync(output.fileno())


def _receive_all(file: dict[str, Any], partial: Path, timeout: float) -> None:
    partial.parent.mkdir(parents=True, exist_ok=True)
    partial.touch()
    failures, furthest, reason = 0, _size(partial), "the server hung up"
    while _size(partial) < file["size"]:
        if failures == len(_RETRY_PAUSES):
            sys.exit(f"cannot download {file['name']}: {reason}. Check the network and the disk; a rerun resumes.")
        time.sleep(_RETRY_PAUSES[failures])
        try:
            _receive(file, partial, timeout)
        except (OSError, HTTPException) as error:
            if isinstance(error, HTTPError) and error.code not in _PASSING_TROUBLE:
                sys.exit(f"cannot download {file['name']}: {error}. Check that this host may fetch it.")
            reason = str(error)
        failures = 0 if _size(partial) > furthest else failures + 1
        furthest = max(furthest, _size(partial))


def download(file: dict[str, Any], folder: Path, timeout: float) -> str:
    """Bring one file into `folder` and return its SHA-256."""
    final, partial, checksum = (folder / f"{file['name']}{ending}" for ending in ("", ".part", ".sha256"))
    if not final.exists():
        _receive_all(file, partial, timeout)
        digest = hashlib.sha256()
        with partial.open("rb") as received:
            for chunk in iter(lambda: received.read(_CHUNK), b""):
                digest.update(chunk)
        if file["sha256"] not in ("", digest.hexdigest()):
            partial.unlink()
            sys.exit(
                f"{file['name']} arrived with SHA-256 {digest.hexdigest()} instead of {file['sha256']} "
                "and was discarded. Check the source and its checksum."
            )
        with checksum.open("w") as note:
            print(digest.hexdigest(), file=note, end="", flush=True)
            os.fsync(note.fileno())
        partial.rename(final)
    return checksum.read_text()


def _say(**message: Any) -> None:
    os.write(1, json.dumps(message).encode() + b"\n")


def _report(names: list[str], folder: Path, done: threading.Event) -> None:
    while not done.wait(1):
        _say(received=sum(_size(folder / f"{name}.part") or _size(folder / name) for name in names))


def _detach() -> None:
    if os.fork():
        os._exit(0)
    os.setsid()
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nowhere, stream)


def main() -> None:
    job = json.loads(sys.stdin.readline())
    folder, files = Path(job["folder"]), job["files"]
    os.umask(0o022)
    if job["background"]:
        _detach()
    done = threading.Event()
    reporter = threading.Thread(target=_report, args=([file["name"] for file in files], folder, done), daemon=True)
    reporter.start()
    with (folder / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        checksums = [download(file, folder, job["timeout"]) for file in files]
    done.set()
    reporter.join()
    _say(sha256=checksums)


if __name__ == "__main__":
    main()
