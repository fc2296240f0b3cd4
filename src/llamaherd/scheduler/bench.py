"""Measure the applied plan beside the best single node and the stock recipe, in turns, through the HTTP API."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from statistics import mean
from typing import Any

from llamaherd.errors import HerdError, Refusal
from llamaherd.planning.hardware import CPU, Node
from llamaherd.planning.layers import MAX_OFFLOAD_DEVICES
from llamaherd.planning.options import Options
from llamaherd.planning.plan import Group, Layout, Request, Share, describe
from llamaherd.planning.planner import best_single, candidates, speculating

from . import energy, measure, prompts
from .applied import Services
from .deployer import Deployer
from .replica import Allocator, Replica

_MOST_CANDIDATES = 4
_GATEWAY_CHECK_SECONDS = 1.5


def stock(request: Request, nodes: Sequence[Node], plan: Group) -> Layout:
    """The usual recipe: a worker on every node, with one thread per core, and llama.cpp's own split."""
    shares = [
        Share(node.name, device.name, device.backend, device.pool[1], layers=0, weights=0, bytes=0, threads=node.cores)
        for node in nodes
        for device in [device for device in node.devices if device.name != CPU] or node.devices
    ]
    cores = next(node.cores for node in nodes if node.name == plan.head)
    recipe = {"slots": request.users, "ubatch": 512, "threads": cores, "prefill_threads": cores, "speculation": "none"}
    return (replace(plan, split="stock", shares=tuple(shares[:MAX_OFFLOAD_DEVICES]), host_expert_layers=0, **recipe),)  # type: ignore[arg-type]


class Bench:
    def __init__(
        self, deployer: Deployer, ports: Allocator, plan: Sequence[Replica], services: Services, url: str
    ) -> None:
        """`services` are the applied ones, and `url` is where users reach them."""
        self.deployer, self.ports, self.plan, self.services, self.url = deployer, ports, plan, services, url
        self.served = plan[0].served
        self.tokens = measure.answer_length(plan[0].group.decode_tps)
        self.meter = energy.Meter(deployer.cluster)

    def run(self, request: Request, nodes: Sequence[Node], rounds: int, every: bool) -> dict[str, Any]:
        if self.served.kind == "embedding":
            raise Refusal(
                f"{self.served.name!r} is an embedding model, and `bench` times written tokens. Name another."
            )
        plain = replace(request, options=Options())
        layouts: dict[str, Layout | None] = {
            "plan": tuple(replica.group for replica in self.plan),
            "best_single": best_single(plain, nodes),
            "stock": stock(request, nodes, self.plan[0].group),
        }
        if every:
            ranked = candidates(plain, nodes)[:_MOST_CANDIDATES]
            guessing = [speculating(plain, ranked[0], "ngram")] * (request.users == 1)
            others = [layout for layout in (*ranked, *guessing) if layout not in layouts.values()]
            layouts |= {f"candidate_{number}": layout for number, layout in enumerate(others, 1)}
            layouts = {"plan": layouts["plan"], "plan_without_gateway": layouts["plan"], **layouts}
        runs: dict[str, list[dict[str, float]]] = {name: [] for name, layout in layouts.items() if layout}
        errors: dict[str, str] = {}
        with self.deployer.trial():
            for index in range(rounds):
                for name in (name for name in runs if name not in errors):
                    layout = layouts[name] or ()
                    self.deployer.cluster.progress(layout[0].head, f"round {index + 1} of {rounds}: {name}")
                    try:
                        runs[name].append(self._turn(name, layout, request.users, index))
                    except HerdError as error:
                        if name == "plan":
                            raise
                        errors[name] = str(error)
        if self.deployer.cluster.has_gateway:
            self.deployer.wait(self.services)
            time.sleep(_GATEWAY_CHECK_SECONDS)
        results = {
            name: layout and _summary(layout, runs[name], errors.get(name), self.meter)
            for name, layout in layouts.items()
        }
        return {"model": self.served.name, "users": request.users, "rounds": rounds, "tokens": self.tokens, **results}

    def _turn(self, name: str, layout: Layout, users: int, index: int) -> dict[str, float]:
        replicas = self.plan if name.startswith("plan") else [self.ports.replica(self.served, it) for it in layout]
        self.deployer.try_out(replicas)
        urls = [replica.url(self.deployer.cluster) for replica in replicas for __ in range(replica.group.slots)]
        urls = [self.url] if name == "plan" else urls
        if name == "plan":
            time.sleep(_GATEWAY_CHECK_SECONDS)  # until the gateway has seen that the heads are back
        speeds = measure.one_user(
            self.deployer, urls[0], self.served, prompts.BENCH[index % len(prompts.BENCH)], self.tokens
        )
        decode_tps = total_tps = mean(speeds.values())
        each_user = [urls[user % len(urls)] for user in range(users)]
        together = partial(measure.many_users, self.deployer, each_user, self.served, self.tokens, (index + 1) * users)
        if users > 1:
            total_tps = together()
        turns = math.ceil(energy.SECONDS_OF_LOAD * total_tps / (users * self.tokens))
        drawn = self.meter.measure(layout, partial(together, turns))
        return {"decode_tps": decode_tps, "total_tps": total_tps, **drawn, **speeds}


def _summary(
    layout: Layout, runs: Sequence[dict[str, float]], error: str | None, meter: energy.Meter
) -> dict[str, Any]:
    means = {key: mean(run[key] for run in runs if key in run) for key in (runs[0] if runs else ())}
    return {
        "layout": describe(layout),
        "decode_tps": means.pop("decode_tps", None),
        "total_tps": means.pop("total_tps", None),
        "watts": means.pop("watts", None),
        "tokens_per_joule": means.pop("tokens_per_joule", None),
        "metered": meter.devices.get(layout, []),
        "decode_tps_by_kind": means,
        "predicted_decode_tps": None if layout[0].split == "stock" else layout[0].decode_tps,
        "runs": list(runs),
        "error": error,
    }
