"""The applied plan, which the controller keeps as plan.json."""

from collections.abc import Mapping
from typing import NotRequired, TypedDict

from llamaherd.node.records import EngineRecord
from llamaherd.node.service import Service
from llamaherd.planning.records import GroupRecord, Report

Services = dict[str, list[Service]]  # by host


class ReplicaRecord(TypedDict):
    group: GroupRecord
    head_port: int
    worker_ports: dict[str, int]
    caching: list[str]


class Choice(Report):
    faults: list[str]  # of the layouts that were tried


class ModelEntry(TypedDict):
    request: str  # the fingerprint of its ModelSpec
    source_key: str
    hardware: str  # a digest of the hosts that it was tuned on; empty if it was not
    without: list[str]  # the nodes that were absent
    report: Choice
    replicas: list[ReplicaRecord]
    decode_tps: NotRequired[float]  # measured when it first starts


class AppliedPlan(TypedDict, total=False):
    """Before the first plan it has at most `absent`."""

    serving: bool
    models: dict[str, ModelEntry]
    services: Services
    engines: dict[str, EngineRecord]
    absent: dict[str, str]
    faults: list[str]


def replicas_of(models: Mapping[str, ModelEntry]) -> list[ReplicaRecord]:
    return [replica for entry in models.values() for replica in entry["replicas"]]


def hosted_services(plan: AppliedPlan) -> list[tuple[str, Service]]:
    return [(host, service) for host, listed in plan.get("services", {}).items() for service in listed]
