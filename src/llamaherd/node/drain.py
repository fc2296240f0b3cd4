"""Let the heads of a replaced plan finish the answers that they have begun."""

from __future__ import annotations

import time

from . import web
from .service import Service, url_of

_PATIENCE_SECONDS = 60
# Long enough for the gateway to hand over a request that was waiting for a slot.
_QUIET_SECONDS = 0.5


def drain(heads: list[Service], key: str) -> None:
    started = last_busy = time.monotonic()
    while time.monotonic() < min(last_busy + _QUIET_SECONDS, started + _PATIENCE_SECONDS):
        time.sleep(0.1)
        if any(_is_busy(head, key) for head in heads):
            last_busy = time.monotonic()


def _is_busy(head: Service, key: str) -> bool:
    """A head in the middle of a long prompt answers nothing but /health."""
    url = url_of(head)
    slots = web.ask(f"{url}/slots", key=key)
    return any(slot["is_processing"] for slot in slots) if slots else bool(web.ask(f"{url}/health"))
