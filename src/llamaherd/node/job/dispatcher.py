"""Which head gets which prompt. It does no input or output, and holds only the prompts that are being answered."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Iterator, Sequence

from .job import Head

# A head's predicted speed weighs as much as having seen it work through this many tokens.
_PREDICTION_TOKENS = 200
# A head with at least this part of the fastest one's speed is trusted with the last prompts.
_PEER = 0.5


@dataclass
class HeadState:
    """What one head holds, and how it has done."""

    slots: int
    tokens: float
    busy_seconds: float
    ready: bool = False
    holding: set[int] = field(default_factory=set)

    @property
    def speed(self) -> float:
        return self.tokens / self.busy_seconds


class Dispatcher:
    def __init__(self, heads: Sequence[Head], prompts: Iterator[tuple[int, Any]], count: int, now: float) -> None:
        """`prompts` yields `count` unanswered prompts, each with its number."""
        self.heads = [
            HeadState(it["slots"], _PREDICTION_TOKENS, _PREDICTION_TOKENS / it["predicted_tps"]) for it in heads
        ]
        self.unanswered = count
        self._prompts, self._now = prompts, now
        self._open: dict[int, Any] = {}

    def dispatch(self, now: float) -> Iterator[tuple[int, int, Any]]:
        """Each prompt to send now, as its head, its number and itself."""
        for state in self.heads:
            state.busy_seconds += (now - self._now) * bool(state.holding)
        self._now = now
        speeds = {index: state.speed for index, state in enumerate(self.heads) if state.ready}
        combined, fastest = sum(speeds.values()), max(speeds.values(), default=0)
        for index in sorted(speeds, key=lambda index: -speeds[index]):
            state, is_fast = self.heads[index], speeds[index] >= _PEER * fastest
            # Holding no more than its part of what is left, every head ends at about the same time.
            # A slow one holds half of that, as its prompts may turn out long.
            part = self.unanswered * speeds[index] / combined
            limit = min(state.slots, max(int(part), 1) if is_fast else int(part / 2))
            while len(state.holding) < limit and len(self._open) < self.unanswered:
                number, self._open[number] = next(self._prompts)  # pylint: disable=stop-iteration-return
                state.holding.add(number)
                yield index, number, self._open[number]
            if is_fast and (overdue := self._worth_repeating(state)) is not None:
                state.holding.add(overdue)
                yield index, overdue, self._open[overdue]

    def _worth_repeating(self, state: HeadState) -> int | None:
        """At the very end, an idle head races the slowest one for a prompt, in case that one has slowed down."""
        if len(self._open) < self.unanswered or len(state.holding) >= state.slots or state.holding & self._open.keys():
            return None
        for other in sorted(self.heads, key=lambda other: other.speed):
            for number in other.holding & self._open.keys():
                if sum(number in it.holding for it in self.heads) == 1:
                    return number
        return None

    def answered(self, head: int, number: int, tokens: int) -> Any:
        """The prompt, or None if another head has answered it first."""
        state = self.heads[head]
        state.holding.remove(number)
        state.tokens += tokens
        self.unanswered -= number in self._open
        return self._open.pop(number, None)
