"""Which hosts a run goes without: those that are paused, down, leaving, or no longer in the inventory."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from llamaherd.choices import check_choice
from llamaherd.errors import Refusal

RECORD, ABSENT_RECORD = "hosts.json", "absent.json"
PAUSED, DOWN = "paused", "down"


@dataclass(frozen=True)
class Roster:
    controller: str
    nodes: Sequence[str]
    answers: Mapping[str, bool]  # for each host that this run has tried to reach
    known: Collection[str]  # the hosts that an earlier run has seen
    was_absent: Mapping[str, str]
    pause: Sequence[str] = ()
    resume: Sequence[str] = ()
    leave: Sequence[str] = ()

    @cached_property
    def members(self) -> list[str]:
        listed = dict.fromkeys(filter(None, [self.controller, *self.nodes]))
        return [name for name in listed if name == self.controller or name not in self.leave]

    @cached_property
    def absent(self) -> dict[str, str]:
        """The nodes that plans leave out, each with the reason."""
        return {name: reason for name in self.nodes if name in self.members and (reason := self._reason(name))}

    @property
    def serving(self) -> list[str]:
        return [name for name in self.nodes if name in self.members and name not in self.absent]

    @property
    def untouched(self) -> list[str]:
        """The hosts that no task runs on."""
        return [name for name in self.nodes if name not in self.serving and name != self.controller]

    @property
    def departed(self) -> list[str]:
        return [name for name in self.known if name not in self.members]

    def problems(self, k3s_servers: Collection[str]) -> Iterator[str]:
        for name in (*self.pause, *self.resume, *self.leave):
            if name in self.leave and name in (self.controller, *k3s_servers):
                yield f"{name} holds the state of the cluster or of its k3s, so it can be reset only with all others."
                continue
            try:
                check_choice(name, self.nodes, "there is no node")
            except Refusal as refusal:
                yield str(refusal)

    def _reason(self, name: str) -> str:
        if name in self.pause or (self.was_absent.get(name) == PAUSED and name not in self.resume):
            return PAUSED
        answers = self.answers.get(name, self.was_absent.get(name) != DOWN)
        # A host that has never answered is more likely misspelt than down.
        return "" if answers or name == self.controller or name not in self.known else DOWN


def explanation(name: str, reason: str) -> str:
    if reason == PAUSED:
        return f"{name} is paused, so plans go without it. `llamaherd resume {name}` takes it back."
    return f"{name} is down, so plans go without it. Check that it is on, and its address; then `up` takes it back."
