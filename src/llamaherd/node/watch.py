"""Report this host again and again, for `top` and for measuring energy. It needs no root, and ends with its reader."""

from __future__ import annotations

import contextlib
import json
import os
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from . import report, web
from .probe import network
from .probe.machine import Machine
from .records import GatewayStatus, HeadLoad, Sample
from .sensors.host import Sensors
from .service import Home, Service, url_of

# A head answers only between two batches, which on a slow board take longer than anyone would wait here.
_PATIENCE_SECONDS = 2


def watch(home: Home, seconds: float, key: str = "") -> None:
    """Print a line of JSON every `seconds`, with the fields that have changed. Without `key`, no head is asked."""
    machine, traffic = Machine(), Traffic(key)
    sensors, interfaces = Sensors(machine), network.interfaces(machine)
    last: Sample = {}
    with contextlib.suppress(BrokenPipeError), open(os.dup(sys.stdout.fileno()), "w") as output:
        while True:
            started, status = time.monotonic(), report.status(home)
            heads = [
                service
                for service in home.services()
                if key
                and service["role"] == "head"
                and status["services"].get(service["name"], {}).get("state") == "ready"
            ]
            sample: Sample = {
                **status,
                "interfaces": interfaces,
                "sensors": sensors.read(),
                "heads": traffic.of(heads),
                "queues": _queues(status["gateway"], key) if key and status["gateway"].get("up") else {},
            }
            changed = {name: value for name, value in sample.items() if last.get(name) != value}
            print(json.dumps(changed), file=output, flush=True)
            last = sample
            time.sleep(max(started + seconds - time.monotonic(), 0))


class Traffic:
    """Each head's requests and tokens per second."""

    def __init__(self, key: str) -> None:
        self._key = key
        self._counted: dict[str, tuple[float, float]] = {}  # when, and how many tokens until then

    def of(self, heads: list[Service]) -> dict[str, HeadLoad | None]:
        with ThreadPoolExecutor() as pool:
            return dict(zip((head["name"] for head in heads), pool.map(self._ask, heads)))

    def _ask(self, head: Service) -> HeadLoad | None:
        url = url_of(head)
        # llama.cpp adds an answer's tokens to its total only at the end, and until then counts them in the slot.
        # So an answer that ends between the two questions would be missed or counted twice.
        for __ in range(3):
            before = _metrics(url, self._key)
            slots: Any = before and web.ask(f"{url}/slots", key=self._key, timeout=_PATIENCE_SECONDS)
            after = _metrics(url, self._key) if slots else {}
            if not after:
                break
            if (ended := after["llamacpp:tokens_predicted_total"]) == before["llamacpp:tokens_predicted_total"]:
                busy = [slot for slot in slots if slot["is_processing"]]
                tokens = ended + sum(slot["next_token"][0]["n_decoded"] for slot in busy)
                waiting = int(after["llamacpp:requests_deferred"])
                return {"busy": len(busy), "waiting": waiting, "tokens_per_s": self._rate(head["name"], tokens)}
        return None

    def _rate(self, name: str, tokens: float) -> float | None:
        before, now = self._counted.get(name), time.monotonic()
        self._counted[name] = now, tokens
        return max(tokens - before[1], 0) / (now - before[0]) if before else None


def _queues(gateway: GatewayStatus, key: str) -> dict[str, int]:
    """The requests that wait in each of the gateway's back ends, for any head or for a certain one."""
    queues: dict[str, int] = {}
    for name, count in _metrics(gateway["local_url"], key).items():
        if found := re.match(r'haproxy_(?:backend|server)_current_queue\{proxy="([^"]+)"', name):
            queues[found[1]] = queues.get(found[1], 0) + int(count)
    return queues


def _metrics(url: str, key: str) -> dict[str, float]:
    try:
        with web.send(f"{url}/metrics", key=key, timeout=_PATIENCE_SECONDS) as response:
            lines = re.findall(r"^(\w.*) (\S+)$", response.read().decode(), re.MULTILINE)
            return {name: float(value) for name, value in lines}
    except web.ERRORS:
        return {}
