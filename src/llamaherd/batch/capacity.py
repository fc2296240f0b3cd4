"""Find the memory for a job: beside what is being served, or else in its place."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from llamaherd.errors import Refusal
from llamaherd.planning.hardware import CPU, Node, after_holding
from llamaherd.planning.plan import Group, Layout, Request, held_by
from llamaherd.scheduler.applied import ModelEntry, replicas_of
from llamaherd.units import MIB

from .layout import job_layout, throughput

OWN_MEMORY = 100 * MIB  # of a host's rank, MPI daemon and SSH
_WORTH_PAUSING = 1.2


class NeedsPause(Refusal):
    """The job fits only in memory that the service holds."""


class JobPlan(NamedTuple):
    layout: Layout
    pauses_service: bool = False
    pausing_would_pay: bool = False  # but is not allowed


def plan_job(
    request: Request, nodes: Sequence[Node], prompts: int, served: Mapping[str, ModelEntry], may_pause: bool
) -> JobPlan:
    """`served` has the applied plan's models, if they run."""
    nodes = after_holding(nodes, {(node.name, CPU): OWN_MEMORY for node in nodes})
    alone = job_layout(request, nodes, prompts)
    if not served:
        return JobPlan(alone)
    # By the plan and not by what is resident now, since a service grows into what was planned for it.
    groups = [Group.from_dict(replica["group"]) for replica in replicas_of(served)]
    with contextlib.suppress(Refusal):
        beside = job_layout(request, after_holding(nodes, held_by(groups)), prompts)
        pays = throughput(alone) >= _WORTH_PAUSING * throughput(beside)
        if not (may_pause and pays):
            return JobPlan(beside, pausing_would_pay=pays)
    if not may_pause:
        raise NeedsPause(f"The job does not fit in the memory that serving {', '.join(map(repr, served))} leaves.")
    return JobPlan(alone, pauses_service=True)
