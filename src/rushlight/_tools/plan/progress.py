"""Counts a dry run's steps, and says when it has seen enough."""

from __future__ import annotations

import collections
import weakref
from dataclasses import dataclass, field
from typing import Any

from rushlight._tools.plan.locations import Line

# One optimizer may take this many steps for each of another's, as a GAN's critic does.
_PATIENCE = 10
# Without an optimizer, how often one line may call `backward`, or `grad`, for each step asked for.
_BACKWARDS, _GRADS = 4, 40
_IDLE_BACKWARDS = 5000  # with an optimizer that never steps


@dataclass
class EventLog:
    """Something that recurs once a step, with the time and the FLOPs so far at each occurrence."""

    times: list[int] = field(default_factory=list)
    flops: list[int] = field(default_factory=list)

    def note(self, time: int, flops: int) -> int:
        self.times.append(time)
        self.flops.append(flops)
        return len(self.times)

    def typical_flops(self) -> int:
        """The commonest, or else the latest: one step may include an evaluation, or be short."""
        each = [now - before for before, now in zip([0, *self.flops], self.flops, strict=False)]
        return collections.Counter(reversed(each)).most_common(1)[0][0]


class Progress:
    def __init__(self, steps: int) -> None:
        self._wanted = steps
        self._optimizers: dict[int, tuple[weakref.ref[Any], EventLog]] = {}
        self._stepped: list[EventLog] = []
        self._passes: dict[Line, EventLog] = collections.defaultdict(EventLog)
        self._idle = 0

    def add_optimizer(self, optimizer: Any) -> EventLog:
        entry = self._optimizers.get(id(optimizer))
        if entry is None or entry[0]() is not optimizer:
            entry = self._optimizers[id(optimizer)] = weakref.ref(optimizer), EventLog()
        return entry[1]

    def optimizers(self) -> list[tuple[Any, EventLog]]:
        pairs = [(reference(), log) for reference, log in self._optimizers.values()]
        return [(optimizer, log) for optimizer, log in pairs if optimizer is not None]

    def after_step(self, optimizer: Any, time: int, flops: int) -> bool:
        """Whether that was the last step needed."""
        log, self._idle = self.add_optimizer(optimizer), 0
        count = log.note(time, flops)
        if count == 1:
            self._stepped.append(log)
        fewest = min(len(each.times) for _, each in self.optimizers())
        return fewest >= self._wanted or count >= _PATIENCE * self._wanted

    def after_backward(self, line: Line, accumulates: bool, time: int, flops: int) -> bool:
        """Whether so many passes have gone by without a step that none will come."""
        count = self._passes[line].note(time, flops)
        self._idle += 1
        if self._optimizers:
            return self._idle >= _IDLE_BACKWARDS
        return count >= self._wanted * (_BACKWARDS if accumulates else _GRADS)

    def steps(self) -> tuple[str, EventLog | None]:
        """What counts as a step, and those that were seen."""
        if self._stepped:
            recurring = [log for log in self._stepped if len(log.times) > 1] or self._stepped
            # One that has fallen silent belongs to an earlier stage of the training.
            latest = max(recurring, key=lambda log: log.times[-1])
            active = [log for log in recurring if log.times[-1] >= latest.times[0]]
            return "optimizer", min(active, key=lambda log: len(log.times))
        if self._passes:
            logs = [log for log in self._passes.values() if len(log.times) > 1]
            return "backward", min(logs or self._passes.values(), key=lambda b: len(b.times))
        return "program", None
