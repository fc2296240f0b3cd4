"""The JSON that the control machine reads from a host. Where a record may be missing, it is empty."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypedDict

if TYPE_CHECKING:  # llamaherd-job is packed without these
    from .probe.facts import Interface
    from .sensors.reading import Reading


class EngineDevice(TypedDict, total=False):
    name: str  # as llama.cpp calls it
    backend: str
    description: str
    pci: str  # the CPU has none
    memory: int  # that plans may use
    shared_memory: bool
    gb_per_s: float | None


class EngineRecord(TypedDict, total=False):
    """engine.json, which describes an install of llama.cpp."""

    format: int
    id: str
    dir: str
    revision: str
    head: bool  # it has the server as well as the worker
    env: dict[str, str]
    devices: list[EngineDevice]  # those that passed their check, the CPU first
    notes: list[str]
    request: str  # a digest of what was asked for; empty if a device is still to be checked


class Listener(TypedDict):
    addresses: list[str]
    port: int
    tunnel: bool  # clients get there over SSH
    url: str
    local_url: str


class GatewayStatus(Listener, total=False):
    web_chat: bool
    up: bool


class ServiceStatus(TypedDict, total=False):
    state: str
    detail: str
    error: str | None
    crash: str | None
    pid: int | None
    resident: int


class NodeStatus(TypedDict, total=False):
    services: dict[str, ServiceStatus]
    committed: list[str]
    measuring: bool
    engine: EngineRecord
    disk_free: int
    plan: dict[str, Any]  # the scheduler's AppliedPlan, which the controller passes on unread
    gateway: GatewayStatus  # on the controller
    damaged: list[str]
    error: str  # in place of all else, from whoever could not ask the host


class HeadLoad(TypedDict):
    busy: int
    waiting: int
    tokens_per_s: float | None


class Sample(NodeStatus, total=False):
    """What `llamaherd-node watch` reports."""

    interfaces: list[Interface]
    sensors: list[Reading]
    heads: dict[str, HeadLoad | None]  # by service
    queues: dict[str, int]  # by the gateway's back end


class PodImage(TypedDict):
    image: str
    python: str
    uid: int
    gid: int
    gpu_groups: list[int]
