"""Tokens per joule: the watts that a layout's hosts report, while it generates without a pause."""

import contextlib
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from llamaherd.cluster.watch import Watch, by_device, wait_for
from llamaherd.planning.hardware import CPU
from llamaherd.planning.plan import Layout

from .cluster import Cluster

# Sensors lag by up to a second, so the load lasts long enough for the median to miss its start.
SECONDS_OF_LOAD = 6
_SECONDS_BETWEEN_SAMPLES = 0.5
_PATIENCE_SECONDS = 15


class Meter:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.devices: dict[Layout, list[str]] = {}  # whose watts were counted; empty if a working device has none

    def measure(self, layout: Layout, generate: Callable[[], float]) -> dict[str, float]:
        """`generate` returns its tokens per second. It is not called where watts cannot be read."""
        if self.devices.get(layout) == []:
            return {}
        with contextlib.ExitStack() as stack:
            watches = [
                stack.enter_context(contextlib.closing(Watch(self._cluster.hosts[it].remote, _SECONDS_BETWEEN_SAMPLES)))
                for it in dict.fromkeys(node for group in layout for node in group.nodes)
            ]
            wait_for(watches, 2, _PATIENCE_SECONDS)
            devices = self.devices[layout] = counted(layout, _watts(watches))
            if not devices:
                return {}
            tokens_per_s = stack.enter_context(ThreadPoolExecutor(1)).submit(generate)
            samples: list[dict[str, float]] = []
            while not samples or not tokens_per_s.done():
                time.sleep(_SECONDS_BETWEEN_SAMPLES)
                samples.append(_watts(watches))
        if any(device not in sample for sample in samples for device in devices):
            return {}
        watts = median(sum(sample[device] for device in devices) for sample in samples)
        return {"watts": watts, "tokens_per_joule": tokens_per_s.result() / watts}


def counted(layout: Layout, watts: Mapping[str, float]) -> list[str]:
    """Each working device, and its host's CPU if that can be read. A GPU on the CPU's memory is on its supply too."""
    working = {f"{share.node}/{share.pool}" for group in layout for share in group.shares}
    cpus = {f"{node}/{CPU}" for group in layout for node in group.nodes}
    return sorted((working | cpus) & watts.keys()) if working <= watts.keys() else []


def _watts(watches: list[Watch]) -> dict[str, float]:
    return {
        f"{watch.remote.name}/{name}": reading["watts"]
        for watch in watches
        if watch.latest and not watch.error
        for name, reading in by_device(watch.latest["sensors"], watch.latest["engine"]).items()
        if reading["watts"]
    }
