"""Send requests from inside the cluster and time them, so that the control machine's distance plays no part."""

from __future__ import annotations

import json
import time
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from . import web
from .service import Failure

_PATIENCE_SECONDS = 900


def send_all(requests: list[dict[str, Any]], key: str, at_once: int) -> list[dict[str, Any]]:
    """Each request has a `url` and a `body`. Each answer has `start` and `end` times beside the server's fields."""
    with ThreadPoolExecutor(at_once) as pool:
        return list(pool.map(lambda request: _send(key, **request), requests))


def _send(key: str, url: str, body: dict[str, Any] | None, patience: float = _PATIENCE_SECONDS) -> dict[str, Any]:
    start = time.monotonic()
    try:
        with web.send(url, body, key, patience) as response:
            answer = _read_stream(response) if body and body.get("stream") else _read_whole(response)
    except urllib.error.HTTPError as error:
        raise Failure(f"{url} answered {error.code}: {error.read().decode(errors='replace')}") from None
    except web.ERRORS as error:
        raise Failure(f"{url} gave no answer: {error}") from None
    return {**answer, "start": start, "end": time.monotonic()}


def _read_whole(response: Any) -> dict[str, Any]:
    start, content = time.monotonic(), response.read()
    bytes_per_s = len(content) / (time.monotonic() - start)
    return {**(json.loads(content) if content.startswith(b"{") else {}), "bytes_per_s": bytes_per_s}


def _read_stream(response: Any) -> dict[str, Any]:
    arrivals: list[float] = []
    last: dict[str, Any] = {}
    for event in web.events(response):
        arrivals, last = [*arrivals[:1], time.monotonic()], event
    if "timings" not in last:
        raise ValueError(f"the stream broke off: {last.get('error', 'no error was given')}")
    return {"first_token": arrivals[0], "last_token": arrivals[-1], "timings": last["timings"]}
