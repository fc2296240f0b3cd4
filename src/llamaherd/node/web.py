"""HTTP between the cluster's own processes."""

from __future__ import annotations

import http.client
import json
import ssl
import urllib.error
import urllib.request
from typing import Any, Iterable, Iterator

ERRORS = (OSError, http.client.HTTPException, ValueError)


def send(url: str, body: Any = None, key: str = "", timeout: float = 5) -> Any:
    """GET, or POST a JSON body. The caller closes the response."""
    headers = {"Content-Type": "application/json", **({"Authorization": f"Bearer {key}"} if key else {})}
    request = urllib.request.Request(url, None if body is None else json.dumps(body).encode(), headers)
    # HTTPS only ever leads to this host's own gateway on loopback, which its certificate does not name.
    unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=unverified)
    )
    return opener.open(request, timeout=timeout)


def ask(url: str, body: Any = None, key: str = "", timeout: float = 5) -> Any:
    """The JSON answer, or None if there is no good one in time."""
    try:
        with send(url, body, key, timeout) as response:
            return json.load(response)
    except ERRORS:
        return None


def events(response: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    """The JSON objects of a streamed answer."""
    return (json.loads(line[len("data: ") :]) for line in response if line.startswith(b"data: {"))


def asks_for_key(url: str) -> bool:
    try:
        send(url).close()
    except ERRORS as error:
        return isinstance(error, urllib.error.HTTPError) and error.code == 401
    return False
