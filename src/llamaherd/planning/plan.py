"""What the planner is asked, and what it answers."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, cast

from llamaherd.errors import Refusal
from llamaherd.models.model import Model

from .hardware import CPU, Node, Pool, after_holding, without_devices
from .options import Options
from .records import GroupRecord

DEFAULT_CONTEXT = 4096


@dataclass(frozen=True)
class Request:
    name: str
    model: Model
    context: int
    users: int = 1
    options: Options = field(default_factory=Options)
    draft: Model | None = None

    @property
    def slots(self) -> int:
        return self.options.slots or self.users

    @property
    def ubatch(self) -> int | None:
        """None if the planner may choose. Text to embed must fit one batch, unless its last token decides."""
        in_one_batch = self.model.is_encoder or self.model.pooling not in (None, "last")
        return self.options.ubatch or (self.context if in_one_batch else None)


def context_for(name: str, model: Model, asked: int | None) -> int:
    if asked and asked > model.training_context:
        raise Refusal(
            f"{name!r} was trained on a context of {model.training_context} tokens, and llama.cpp would cut "
            f"{asked} down to that. Ask for {model.training_context} or less."
        )
    return asked or min(DEFAULT_CONTEXT, model.training_context)


@dataclass(frozen=True)
class Share:
    """One device's part of a group."""

    node: str
    device: str
    backend: str
    pool: str  # the device whose memory it uses
    layers: int  # the output counts as one
    weights: int
    bytes: int  # all that it must hold
    threads: int
    host_bytes: int = 0  # what the worker of a card with memory of its own needs in its node's
    fraction: float = 1.0  # of each layer, in a tensor split

    @property
    def id(self) -> str:
        return f"{self.node}/{self.device}"


@dataclass(frozen=True)
class Group:
    """One running copy of the model. Shares are in the order of their layers."""

    head: str
    # none, layer or tensor. Two more only ever get measured, and put even the head's own devices behind a worker:
    # stock, which leaves the split to llama.cpp, and loopback, which calibrates a worker without the network.
    split: str
    shares: tuple[Share, ...]
    head_bytes: int  # the head's host memory, unless a share on the head has taken it in
    slots: int
    ubatch: int
    threads: int
    prefill_threads: int
    decode_tps: float  # of a lone request
    busy_tps: float  # of each request, when all slots are in use
    prefill_tps: float
    host_expert_layers: int = 0  # this many layers keep their experts in the head's host memory
    speculation: str = "none"
    projector_device: str = CPU  # of the head's devices, the one that reads a vision model's images

    @property
    def nodes(self) -> list[str]:
        return list(dict.fromkeys([self.head, *(share.node for share in self.shares)]))

    def is_remote(self, share: Share) -> bool:
        """llama.cpp cannot give its own CPU a part in a tensor split, so that goes through a worker too."""
        over_rpc = self.split == "tensor" and any(it.node != self.head or it.device == CPU for it in self.shares)
        return over_rpc or self.split in ("stock", "loopback") or share.node != self.head

    def describe(self) -> str:
        devices = " + ".join(share.id for share in self.shares)
        text = devices if self.split == "none" else f"{self.split} split over {devices}"
        if self.head not in (share.node for share in self.shares):
            text += f", head on {self.head}"
        if self.host_expert_layers:
            text += f", experts of {self.host_expert_layers} layers in host memory"
        return text if self.speculation == "none" else f"{text}, {self.speculation} speculation"

    def to_dict(self) -> GroupRecord:
        record = asdict(self)
        record["predicted"] = {key: record.pop(key) for key in ("decode_tps", "busy_tps", "prefill_tps")}
        record["devices"] = list(record.pop("shares"))
        return cast(GroupRecord, record)

    @classmethod
    def from_dict(cls, record: GroupRecord) -> "Group":
        rest: dict[str, Any] = {key: value for key, value in record.items() if key not in ("devices", "predicted")}
        rest |= record["predicted"]
        return cls(shares=tuple(Share(**share) for share in record["devices"]), **rest)


Layout = tuple[Group, ...]  # the replicas of one model, fastest first


def total_tps(layout: Layout) -> float:
    """With every slot busy. The slowest replica sets the pace, since a batch of requests ends with its last."""
    return sum(group.slots for group in layout) * min(group.busy_tps for group in layout)


def describe(layout: Layout) -> str:
    if len(layout) == 1:
        return layout[0].describe()
    copies = (f"{group.describe()} ({group.slots} slot{'s' * (group.slots > 1)})" for group in layout)
    return f"{len(layout)} replicas: {'; '.join(copies)}"


def fit_in(groups: Iterable[Group], free: Mapping[Pool, int]) -> bool:
    return all(count <= free[pool] for pool, count in held_by(groups).items())


def left_by(group: Group, nodes: Sequence[Node]) -> list[Node]:
    """What another copy may use: the memory that `group` does not hold, and no device on a pool that it has."""
    pools = {(share.node, share.pool) for share in group.shares}
    taken = {device.id for node in nodes for device in node.devices if device.pool in pools}
    return without_devices(after_holding(nodes, held_by([group])), taken)


def held_by(groups: Iterable[Group]) -> Counter[Pool]:
    held: Counter[Pool] = Counter()
    for group in groups:
        held[group.head, CPU] += group.head_bytes
        for share in group.shares:
            held[share.node, share.pool] += share.bytes
            held[share.node, CPU] += share.host_bytes
    return held
