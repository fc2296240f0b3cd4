"""From a host's facts and variables to the caps and the mode that it should have."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from llamaherd.errors import Refusal
from llamaherd.llama_cpp.backends_choice import check_entries, matches
from llamaherd.node.probe.facts import Gpu, HostFacts


@dataclass(frozen=True)
class CardCap:
    vendor: str
    pci: str
    watts: int
    persistent: bool = True  # NVIDIA's persistence mode, without which an unused card forgets its cap


@dataclass(frozen=True)
class State:
    caps: dict[str, CardCap] = field(default_factory=dict)  # by _identity
    mode: tuple[str, int] | None = None  # its name and number

    def __bool__(self) -> bool:
        return bool(self.caps or self.mode)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        mode = data.get("mode")
        return cls({card: CardCap(**cap) for card, cap in data.get("caps", {}).items()}, mode and (mode[0], mode[1]))


@dataclass(frozen=True)
class Decision:
    wanted: State  # what the variables ask for
    originals: State  # what those had been before the first change
    restorable: State  # the same, and the originals of what is no longer asked for
    now: State  # what must be set for the host to have what is wanted, and the other originals
    is_due: bool
    notices: list[str]


def decide(host: HostFacts, watts: int, by_card: Mapping[Any, Any], mode: str, excluded: Sequence[str]) -> Decision:
    power, notices = host["power"], list[str]()
    if power["damaged"]:
        raise Refusal(
            f"{power['damaged']} is damaged. Run the script `restore` beside it as root, then delete the file."
        )
    applied, known = (State.from_dict(power["record"].get(part, {})) for part in ("wanted", "originals"))
    limits = {reading["pci"]: reading["cap"] for reading in host["sensors"] if reading["cap"]}
    current = State(
        {
            _identity(gpu): CardCap(gpu["vendor"], gpu["pci"], cap["watts"], cap["persistent"])
            for gpu in host["gpus"]
            if (cap := limits.get(gpu["pci"]))
        },
        (power["mode"], power["modes"][power["mode"]]) if power["mode"] in power["modes"] else None,
    )
    caps = {}
    for gpu, asked in _asked(host["gpus"], watts, by_card, excluded):
        card, cap = _identity(gpu), limits.get(gpu["pci"])
        if cap:
            caps[card] = CardCap(gpu["vendor"], gpu["pci"], min(max(asked, cap["least"]), cap["most"]))
            allows = f"{gpu['name']} allows {cap['least']} to {cap['most']} W, so it gets {caps[card].watts} W."
            notices += [allows] * (caps[card].watts != asked)
        else:
            notices.append(f"the driver of {gpu['name']} offers no power cap at present, so none was set.")
            caps |= {card: applied.caps[card]} if card in applied.caps else {}  # as while it waits for a reboot
    wanted = State(caps, _mode(host, mode, current))
    originals = State(
        {card: known.caps.get(card) or current.caps[card] for card in wanted.caps},
        wanted.mode and (known.mode or current.mode),
    )
    released = State(
        {card: cap for card, cap in known.caps.items() if card not in wanted.caps}, None if wanted.mode else known.mode
    )
    final_mode = wanted.mode or released.mode
    now = State(
        {card: cap for card, cap in (released.caps | wanted.caps).items() if current.caps.get(card, cap) != cap},
        final_mode if final_mode != current.mode else None,
    )
    is_due = bool(now) or (wanted, originals) != (applied, known) or power["at_boot"] != bool(wanted.caps)
    restorable = State(released.caps | originals.caps, originals.mode or released.mode)
    return Decision(wanted, originals, restorable, now, is_due, notices)


def _identity(gpu: Gpu) -> str:
    """Another model in the same slot is another card."""
    return f"{gpu['pci']} {gpu['pci_id']}"


def _asked(
    gpus: list[Gpu], watts: int, by_card: Mapping[Any, Any], excluded: Sequence[str]
) -> Iterator[tuple[Gpu, int]]:
    named = {str(entry): value for entry, value in by_card.items()}
    check_entries("power_gpu_watts_by_card", list(named), gpus)
    for name, value in [("power_gpu_watts", watts), *(("power_gpu_watts_by_card", it) for it in named.values())]:
        if not str(value).isdecimal():
            raise Refusal(f"{name} has {value!r}. Give a whole number of watts, or 0 for no cap of ours.")
    for gpu in gpus:
        is_ours = gpu["vendor"] in ("nvidia", "amd") and not gpu["shared_memory"]
        general = watts if is_ours and not any(matches(gpu, str(entry)) for entry in excluded) else 0
        if asked := next((int(value) for entry, value in named.items() if matches(gpu, entry)), general):
            yield gpu, asked


def _mode(host: HostFacts, asked: str, current: State) -> tuple[str, int] | None:
    if not asked or not host["jetson"]:
        return None
    if not current.mode:
        raise Refusal("power_jetson_mode is set, but `nvpmodel -q` names no mode to go back to. Repair nvpmodel.")
    modes = host["power"]["modes"]
    # The desktop's menu shows MODE_15W as 15W.
    found = (it for it in modes.items() if asked.upper() in (it[0].upper(), it[0].upper().removeprefix("MODE_")))
    if not (mode := next(found, None)):
        raise Refusal(f"power_jetson_mode is {asked!r}. Give one of this board's modes: {', '.join(modes)}.")
    return mode[0], mode[1]
