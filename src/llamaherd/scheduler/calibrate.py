"""Measure each device and each link with two models of zeros: a tiny one for fixed costs, a large one for rates."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from statistics import mean, median
from typing import Any

from llamaherd.digest import digest
from llamaherd.errors import HerdError, Refusal
from llamaherd.planning.hardware import CPU, Device, Link, Node, Speed, free_memory
from llamaherd.planning.options import Options
from llamaherd.planning.placement import Placement, build
from llamaherd.planning.plan import Request
from llamaherd.planning.workload import Workload
from llamaherd.remote.host import in_parallel
from llamaherd.remote.store import StoredFile
from llamaherd.units import GIB, MIB

from .deployer import Deployer, copy_path
from .replica import CONTROL_OFFSET, Allocator, Replica, Served
from .survey import current
from .synthetic import Synthetic

RECORD = "calibration.json"
_TINY_LAYERS = 16
_WIDTH, _INNER = 2048, 8192
_SLOTS = 4
_PATIENCE_SECONDS = 90
# Tokens of the prompt, tokens of each answer, and passes. A GPU compiles or loads its kernels during the first pass.
_CPU_TRIAL, _GPU_TRIAL = (32, 8, 1), (200, 32, 2)
_LEAST_MEMORY = 400 * MIB
_FEWER_THREADS_GAIN = 1.03


@dataclass(frozen=True)
class Job:
    """One arrangement to time. Without `head`, the device's own node runs it directly."""

    device: Device
    layers: int = 0  # of the large model; 0 means the tiny one
    head: str = ""
    partner: Device | None = None  # the other half of a tensor split
    threads: int | None = None

    @property
    def nodes(self) -> set[str]:
        return {self.device.node, self.head or self.device.node}


@dataclass(frozen=True)
class Timing:
    token_s: float
    batch_s: float = 0  # a step of all slots
    prefill_s: float = 0
    link_bytes_per_s: float = 0


class Calibration:
    """Fills the gaps in `record`, beside the replicas that are `serving`, in the memory that `nodes` have left."""

    def __init__(
        self, deployer: Deployer, ports: Allocator, serving: Sequence[Replica], nodes: Sequence[Node], kind: str
    ) -> None:
        self.deployer, self.ports, self.serving, self.kind = deployer, ports, serving, kind
        self.cluster, self.free = deployer.cluster, free_memory(nodes)
        spacious = [node for node in nodes if node.memory > _LEAST_MEMORY]
        self.nodes = {node.name: node for node in sorted(spacious, key=lambda node: -node.devices[0].speed.bytes_per_s)}
        self.timings: dict[Job, Timing] = {}
        self._faults: dict[str, dict[str, str]] = defaultdict(dict)  # by node and device
        self._written: set[tuple[str, str]] = set()
        self._tiny = Synthetic.of("F16", _TINY_LAYERS, 128, 256)

    def update(self, record: dict[str, Any]) -> bool:
        known = {name: current(record, self.cluster.hosts[name]) for name in self.nodes}
        stale = [node for node in self.nodes.values() if self._is_stale(node, known[node.name])]
        jobs = [job for node in stale for job in self._jobs(node, needs_link="link" not in known[node.name])]
        for batch in self._rounds(list(dict.fromkeys(jobs))):
            self._run(batch, done=len(self.timings), total=len(set(jobs)))
        for node in stale:
            record[node.name] = self._results(node, known[node.name])
        return bool(stale)

    def _is_stale(self, node: Node, known: dict[str, Any]) -> bool:
        return self.kind not in known.get("speeds", {}) or ("link" not in known and bool(self._partner(node)))

    def _partner(self, node: Node) -> Node | None:
        """The next faster head: a slower one would add its own delays, and a single one for all would take long."""
        heads = [other for other in self.nodes.values() if other.can_head or other is node]
        index = heads.index(node)
        return next(iter(heads[:index][-1:] or heads[index + 1 :]), None)

    def _distinct(self, node: Node) -> dict[Device, Device]:
        """Each device with the first of its kind in the node, which is measured for both."""
        listed = {it["name"]: it for it in self.cluster.hosts[node.name].engine["devices"]}
        first: dict[tuple[str, str], Device] = {}
        return {it: first.setdefault((it.backend, listed[it.name]["description"]), it) for it in node.devices}

    def _large(self, device: Device, **how: Any) -> Job:
        """Large enough to defeat the processor's caches, and small enough to leave memory for its buffers."""
        wanted = 0.3 * GIB if device.name == CPU and self.nodes[device.node].cores <= 8 else 1.5 * GIB
        per_layer = Synthetic.of(self.kind, 1, _WIDTH, _INNER).size
        return Job(device, max(int(min(wanted, self.free[device.pool] / 3) / per_layer), 1), **how)

    def _thread_counts(self, node: Node) -> list[int]:
        fewer = [node.cores - 1] if node.cores <= 4 else [node.cores * 3 // 4, node.cores // 2]
        return [node.cores, *filter(None, fewer)]

    def _jobs(self, node: Node, needs_link: bool) -> Iterator[Job]:
        partner, cpu = self._partner(node), node.devices[0]
        for device in dict.fromkeys(self._distinct(node).values()):
            if node.can_head:
                yield Job(device)
                yield from (self._large(device, threads=count) for count in self._thread_counts(node) if device is cpu)
                yield from [self._large(device)] * (device is not cpu)
            if self._worker_head(node) and (device is cpu or not node.can_head):
                yield self._large(device, head=self._worker_head(node))
        if partner and needs_link:
            yield Job(cpu, head=partner.name)
            yield self._halves(cpu, partner)

    def _halves(self, cpu: Device, partner: Node) -> Job:
        """With layers of a real size, so that the time which the two spend waiting for each other counts too."""
        return self._large(cpu, head=partner.name, partner=partner.devices[0])

    def _worker_head(self, node: Node) -> str:
        """A node times its own worker over loopback where it can, since then all nodes can do so at once."""
        partner = self._partner(node)
        return node.name if node.can_head and len(self.nodes) > 1 else partner.name if partner else ""

    def _rounds(self, jobs: list[Job]) -> Iterator[list[Job]]:
        def machines(job: Job) -> set[str]:
            return {self.cluster.hosts[node].machine for node in job.nodes}

        while jobs:
            batch: list[Job] = []
            for job in jobs:
                if not any(machines(job) & machines(other) for other in batch):
                    batch.append(job)
            jobs = [job for job in jobs if job not in batch]
            yield batch

    def _run(self, batch: list[Job], done: int, total: int) -> None:
        for job in batch:
            self.cluster.progress(
                job.device.node, f"calibrating {job.device.name} ({done} of {total} measurements done)"
            )
        try:
            replicas = dict(zip(batch, map(self._replica, batch), strict=True))
            self.deployer.try_out([*self.serving, *replicas.values()])
            self.timings.update(zip(batch, in_parallel(lambda job: self._time(job, replicas[job]), batch), strict=True))
        except Refusal:
            raise
        except HerdError as error:
            if len(batch) == 1:
                device = batch[0].device
                self._faults[device.node].setdefault(
                    device.name, f"{device.id} failed while it was calibrated. {error}"
                )
            for job in batch if len(batch) > 1 else []:
                self._run([job], done, total)

    def _model(self, job: Job) -> Synthetic:
        return Synthetic.of(self.kind, job.layers, _WIDTH, _INNER) if job.layers else self._tiny

    def _replica(self, job: Job) -> Replica:
        synthetic, head = self._model(job), self.cluster.hosts[job.head or job.device.node]
        file = StoredFile(f"calibration-{digest(synthetic.header.hex())}.gguf", synthetic.size, "")
        if (head.name, file.name) not in self._written:  # a head may be running it
            head.remote.write(copy_path(head, file), synthetic.header)
            head.remote.run(["truncate", "-s", str(file.size), copy_path(head, file)])
            self._written.add((head.name, file.name))
        options = Options(threads=job.threads)
        load = Workload(Request("calibration", synthetic.model, 256, options=options), _SLOTS if job.layers else 1, 256)
        parts = ((job.partner, 1), (job.device, 1)) if job.partner else ((job.device, load.layers),)
        group = build(Placement(head.name, "tensor" if job.partner else "layer", parts), load, self.nodes)
        if job.head == job.device.node:
            group = replace(group, split="loopback")
        return self.ports.replica(Served("calibration", 256, [file], in_store=False), group)

    def _time(self, job: Job, replica: Replica) -> Timing:
        def ask(prompt_tokens: int, tokens: int) -> dict[str, Any]:
            body = {"prompt": [300] * prompt_tokens, "n_predict": tokens, "ignore_eos": True, "cache_prompt": False}
            url = f"{replica.url(self.cluster)}/completion"
            return {"url": url, "body": {**body, "response_fields": ["timings"]}, "patience": _PATIENCE_SECONDS}

        def seconds(answers: Sequence[dict[str, Any]], phase: str) -> list[float]:
            return [answer["timings"][f"{phase}_per_token_ms"] / 1000 for answer in answers]

        head = replica.group.head
        if not job.layers:
            port = replica.worker_ports.get(job.device.node, 0) + CONTROL_OFFSET
            bulk = {"url": f"http://{self.cluster.hosts[job.device.node].address}:{port}/bulk", "body": None}
            answers = self.deployer.send([ask(1, 24)] * 3 + [bulk] * bool(job.head), sender=head)
            return Timing(median(seconds(answers[:3], "predicted")), link_bytes_per_s=answers[-1]["bytes_per_s"])
        prompt, tokens, passes = _CPU_TRIAL if job.device.name == CPU else _GPU_TRIAL
        for __ in range(passes):
            alone = self.deployer.send([ask(1, tokens), ask(prompt, tokens), ask(1, tokens)], sender=head)
            if job.partner:
                return Timing(median(seconds(alone, "predicted")))
            together = self.deployer.send([ask(1, tokens)] * _SLOTS, at_once=_SLOTS, sender=head)
        return Timing(
            median(seconds(alone, "predicted")), mean(seconds(together, "predicted")), seconds(alone, "prompt")[1]
        )

    def _results(self, node: Node, known: dict[str, Any]) -> dict[str, Any]:
        cpu, partner = node.devices[0], self._partner(node)
        tried = [job for count in self._thread_counts(node) if (job := self._large(cpu, threads=count)) in self.timings]
        cost = {
            job: self.timings[job].token_s * (1 if job.threads == node.cores else _FEWER_THREADS_GAIN) for job in tried
        }
        fastest = min(cost, key=cost.__getitem__, default=None)
        speeds = {}
        for device, measured in self._distinct(node).items():
            direct = self._speed(fastest if measured is cpu else self._large(measured))
            worker = self._speed(self._large(measured, head=self._worker_head(node)))
            if direct and worker:  # noise only slows, and a worker is never the faster one
                direct = {key: max(worker[key], value) for key, value in direct.items()}
            if direct or worker:
                speeds[device.name] = {"speed": direct or worker, "worker_speed": worker or direct}
        link = self._link(node, partner) if partner else None
        return {
            **known,
            "faults": list(self._faults[node.name].values()),
            "threads": fastest.threads if fastest else node.threads,
            "speeds": {**known.get("speeds", {}), self.kind: speeds},
            **({"link": asdict(link)} if link else {}),
        }

    def _layer_s(self, device: Device) -> float:
        timing = self.timings.get(Job(device))
        return timing.token_s / (_TINY_LAYERS + 1) if timing else device.speed.layer_s

    def _speed(self, job: Job | None) -> dict[str, float] | None:
        if not job or job not in self.timings:
            return None
        timing, model, layer_s = self.timings[job], self._model(job).model, self._layer_s(job.device)
        reading_s = max(timing.token_s - (job.layers + 1) * layer_s, timing.token_s / 4)
        further_s = max((timing.batch_s - timing.token_s) / (_SLOTS - 1), timing.prefill_s / 2)
        weights = sum(model.layer_bytes) + model.output_bytes
        return asdict(
            Speed(layer_s, weights / reading_s, model.parameters / timing.prefill_s, model.parameters / further_s)
        )

    def _link(self, node: Node, partner: Node) -> Link | None:
        cpu = node.devices[0]
        visit = self.timings.get(Job(cpu, head=partner.name))
        if not visit:
            return None
        hop_s = max(visit.token_s - (_TINY_LAYERS + 1) * self._layer_s(cpu), visit.token_s / 10)
        split, alone = self._halves(cpu, partner), self._large(cpu, head=self._worker_head(node))
        reduce_s = hop_s
        if split in self.timings and alone in self.timings:
            halved_s = (self.timings[alone].token_s + (alone.layers + 1) * self._layer_s(cpu)) / 2
            reduce_s = max((self.timings[split].token_s - halved_s - hop_s) / (2 * split.layers), hop_s / 4)
        return Link(hop_s, reduce_s, visit.link_bytes_per_s)
