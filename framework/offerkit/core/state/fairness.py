"""What each queue has used lately, and who was served last. Turns and reservations go by both."""

from collections.abc import Iterable
from operator import attrgetter
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from offerkit.core.state.asks import Ask
from offerkit.core.state.clock import Clock
from offerkit.core.state.holds import Nomination
from offerkit.core.state.outbox import Outbox
from offerkit.core.state.queues import Queue, Queues
from offerkit.model.queues import Use
from offerkit.model.resources import PODS, add_amounts
from offerkit.model.state import State

T = TypeVar("T", float, NDArray[np.float64])

# What runs now counts for this much beside the remembered mean. Without it, the queue that is
# behind would take all that is free at one moment.
PRESENT = 0.07
_NUMBER = attrgetter("number")
_CLEARLY = 0.02  # Of the cluster. Leads waver by about this much where shares are met.


def fading(age: T, half_life: float) -> T:
    """What is left of a use that is so old."""
    left: T = np.exp2(-age / half_life)
    return left


def blend(past: T, running: T, faded: T, now: T) -> T:
    """The amount that counts: the mean that has moved from `past` towards `running`, and `now`."""
    return (running + (past - running) * faded) * (1 - PRESENT) + now * PRESENT


class Fairness:
    def __init__(self, clock: Clock, outbox: Outbox, queues: Queues) -> None:
        self._clock = clock
        self._outbox = outbox
        self._queues = queues
        self.use: dict[str, Use] = {}  # By the queue's path, as are the others.
        self.leads: dict[str, float] = {}  # Added to its share. See `pending/arrears`.
        # The sequence of the last run that started something in its turn. There is at most one.
        self.last_turn: dict[str, float] = {}
        self.last_gang: dict[str, float] = {}  # That of the last gang that went past its line.

    def dump(self, state: State) -> None:
        state.use, state.last_turn, state.last_gang = self.use, self.last_turn, self.last_gang
        state.leads = self.leads

    def load(self, state: State) -> None:
        self.leads = dict(state.leads)
        self.use, self.last_turn = dict(state.use), dict(state.last_turn)
        self.last_gang = dict(state.last_gang)
        self.follow_queues()

    def follow_queues(self) -> None:
        """Forgets the queues that the settings no longer have."""
        for path in sorted((self.use.keys() | self.last_gang.keys()) - self._queues.by_path.keys()):
            if self.use.pop(path, None):
                self._outbox.note("use", path, None)
            if self.last_gang.pop(path, None) is not None:
                self._outbox.note("last_gang", path, None)

    def counted(self, queue: Queue, usage: dict[str, int], half_life: float) -> dict[str, float]:
        """A queue's use for its rank, if `usage` is what it has now."""
        if not half_life:
            return dict(usage)
        use = self.use.get(queue.path) or Use(self._clock.now, {}, {})
        faded = float(fading(max(self._clock.now - use.at, 0.0), half_life))
        return {
            name: blend(
                use.past.get(name, 0.0), use.running.get(name, 0), faded, usage.get(name, 0)
            )
            for name in usage.keys() | use.past.keys()
        }

    def settle(self, half_life: float, nominations: Iterable[Nomination]) -> None:
        """Charges the queues whose use has changed in this step for the time up to now."""
        changed, now = self._queues.unsettled, self._clock.now
        levels = sorted({level for leaf in changed for level in leaf.chain}, key=_NUMBER)
        changed.clear()
        running = {level: level.usage.copy() for level in levels}
        for each in nominations:
            for level in running.keys() & each.lead.run.queue.chain:
                add_amounts(running[level], each.lead.charge, -len(each.nodes))
        for level, amounts in running.items():
            amounts.pop(PODS, None)
            if 0 in amounts.values():
                amounts = {name: amount for name, amount in amounts.items() if amount}
            last = self.use.get(level.path) or Use(now, {}, {})
            if amounts != last.running:
                self.use[level.path] = use = Use(now, _mean_until(now, last, half_life), amounts)
                for name in amounts:
                    use.past.setdefault(name, 0.0)
                self._outbox.note("use", level.path, use)
                self._queues.recounted.add(level)

    def is_behind(self, queue: Queue) -> bool:
        """Whether it, or a queue above it, has had clearly less than its waiting siblings."""
        return any(self.leads.get(level.path, 0.0) < -_CLEARLY for level in queue.chain)

    def set_lead(self, path: str, lead: float) -> None:
        queue = self._queues.by_path.get(path)
        lead = lead if queue else 0.0
        if lead != self.leads.pop(path, 0.0):
            self._outbox.note("leads", path, lead or None)
            self._queues.recounted.update([queue] if queue else [])
        if lead:
            self.leads[path] = lead

    def take_turn(self, ask: Ask) -> None:
        """Records a start that went by turns, and not by held room."""
        path, sequence = ask.run.queue.path, ask.run.record.sequence
        if len(self._queues.numbered) > 1 and self.last_turn.get(path) != sequence:
            for other in self.last_turn:
                self._outbox.note("last_turn", other, None)
            self.last_turn = {path: sequence}
            self._outbox.note("last_turn", path, sequence)

    def pass_line(self, lead: Ask) -> None:
        """Records that a gang has started by a reservation, ahead of whoever is older."""
        path, sequence = lead.run.queue.path, lead.run.record.sequence
        if sequence > self.last_gang.get(path, 0):
            self.last_gang[path] = sequence
            self._outbox.note("last_gang", path, sequence)


def _mean_until(now: float, use: Use, half_life: float) -> dict[str, float]:
    faded = float(fading(max(now - use.at, 0.0), half_life)) if half_life else 0.0
    means = {}
    for name, mean in use.past.items():
        rate = use.running.get(name, 0)
        means[name] = rate + (mean - rate) * faded
    return means
