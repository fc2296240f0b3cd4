"""Try the few best layouts on the real cluster and keep the fastest whose output is right."""

import time
from collections.abc import Sequence
from statistics import mean

from llamaherd.errors import Fault, HerdError, Refusal
from llamaherd.planning.hardware import Node, free_memory
from llamaherd.planning.plan import Layout, Request, describe, fit_in, total_tps
from llamaherd.planning.planner import best_single, speculating
from llamaherd.planning.report import load_seconds

from . import measure, prompts
from .deployer import Deployer
from .replica import Allocator, Replica, Served

_MOST_LAYOUTS = 3
# A layout predicted below this part of the best one's speed has clearly lost, and is not tried.
_CONTENDER = 0.7
# Within the noise of a measurement, the simpler layout stays.
_WORTHWHILE = 1.03
# Wrong guesses cost time, and three prompts say little about how often they will be wrong.
_WORTH_SPECULATING = 1.1
_DISK_BYTES_PER_S = 200e6


def is_experimental(layout: Layout) -> bool:
    return any(group.split == "tensor" for group in layout)


def untried_choice(candidates: Sequence[Layout]) -> Layout:
    """Without a trial to compare outputs, a tensor split is used only if nothing else is on offer."""
    return next((layout for layout in candidates if not is_experimental(layout)), candidates[0])


def shortlist(request: Request, nodes: Sequence[Node], candidates: Sequence[Layout]) -> list[Layout]:
    """Simplest first. Layouts that differ only in which of several like nodes they use count once."""
    single = best_single(request, nodes)
    shapes: dict[object, Layout] = {}
    for layout in candidates:
        shapes.setdefault(tuple(sorted((group.split, len(group.shares), group.slots) for group in layout)), layout)
    chosen = [*list(shapes.values())[:_MOST_LAYOUTS], *([single] if single in candidates and single else [])]
    contenders = [layout for layout in chosen if total_tps(layout) >= _CONTENDER * total_tps(candidates[0])]
    # A layout that is not experimental always goes first, because its output is what the others must match.
    layouts = dict.fromkeys(
        [untried_choice(candidates), *contenders] if all(map(is_experimental, contenders)) else contenders
    )
    return sorted(
        layouts, key=lambda layout: (is_experimental(layout), len({n for group in layout for n in group.nodes}))
    )


class Tuning:
    def __init__(
        self,
        deployer: Deployer,
        ports: Allocator,
        serving: Sequence[Replica],
        served: Served,
        request: Request,
        deadline: float,
    ) -> None:
        self.deployer, self.ports, self.serving = deployer, ports, serving
        self.served, self.request, self.deadline = served, request, deadline
        self.measured: dict[Layout, float | str] = {}
        self.faults: list[str] = []
        self._reference: measure.Sample | None = None
        self._best: Layout | None = None

    def choose(self, nodes: Sequence[Node], candidates: Sequence[Layout]) -> Layout:
        if self.served.kind == "embedding":  # trials compare and time written tokens
            return untried_choice(candidates)
        layouts = shortlist(self.request, nodes, candidates)
        self._tokens = measure.answer_length(min(group.busy_tps for group in candidates[0]))
        if len(layouts) == 1 and not self._speculations(nodes, layouts[0]):
            return layouts[0]
        for layout in layouts:
            self._try(nodes, layout)
        for layout in self._speculations(nodes, self._best) if self._best else []:
            self._try(nodes, layout)
        untried = [layout for layout in candidates if layout not in self.measured]
        if not self._best and not untried:
            raise HerdError("\n".join(f"{describe(layout)}: {reason}" for layout, reason in self.measured.items()))
        return self._best or untried_choice(untried)

    def _speculations(self, nodes: Sequence[Node], layout: Layout) -> list[Layout]:
        """Guessing ahead uses compute that a lone request leaves idle, and that several requests do not."""
        request, free = self.request, free_memory(nodes)
        if request.slots > 1 or request.options.speculation or "speculation" in request.options.forbid:
            return []
        if request.model.recurrent_layers:  # their state cannot take back a wrong guess
            return []
        layouts = [speculating(request, layout, kind) for kind in ("ngram", "draft")[: 2 if request.draft else 1]]
        return [it for it in layouts if fit_in(it, free)]

    def _try(self, nodes: Sequence[Node], layout: Layout) -> None:
        if time.monotonic() + self._expected_seconds(nodes, layout) > self.deadline:
            return
        cluster, head = self.deployer.cluster, layout[0].head
        cluster.progress(head, f"trying {describe(layout)}")
        try:
            self.measured[layout] = speed = self._measure([self.ports.replica(self.served, group) for group in layout])
        except Refusal:
            raise
        except HerdError as error:
            self.measured[layout] = str(error)
            if isinstance(error, Fault):
                self.faults.append(f"{self.served.name!r} cannot run as {describe(layout)}. {error}")
            cluster.progress(head, f"rejected: {str(error).splitlines()[0]}")
            return
        cluster.progress(head, f"measured {speed:.1f} tokens/s")
        margin = _WORTHWHILE if layout[0].speculation == "none" else _WORTH_SPECULATING
        if not self._best or speed > margin * float(self.measured[self._best]):
            self._best = layout

    def _measure(self, replicas: Sequence[Replica]) -> float:
        self.deployer.try_out([*self.serving, *replicas])
        urls = [replica.url(self.deployer.cluster) for replica in replicas]
        for replica, url in zip(replicas, urls, strict=True):
            if replica.group.speculation == "none":  # the model itself checks every guessed token
                sample = measure.sample(self.deployer, url)
                self._reference = self._reference or sample
                if not measure.agrees(self._reference, sample):
                    raise Fault(f"the output of {replica.group.describe()} is wrong")
        if self.request.slots == 1:
            return mean(measure.one_user(self.deployer, urls[0], self.served, prompts.TUNING, self._tokens).values())
        each_slot = [url for replica, url in zip(replicas, urls, strict=True) for __ in range(replica.group.slots)]
        return measure.many_users(self.deployer, each_slot, self.served, self._tokens)

    def _expected_seconds(self, nodes: Sequence[Node], layout: Layout) -> float:
        loading = load_seconds(nodes, layout) + sum(file.size for file in self.served.files) / _DISK_BYTES_PER_S
        answers, prompt_tokens = (3, 250) if self.request.slots == 1 else (1, 50 * layout[0].slots)
        return loading + max(answers * self._tokens / it.busy_tps + prompt_tokens / it.prefill_tps for it in layout)
