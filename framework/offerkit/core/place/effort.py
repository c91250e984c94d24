"""Trying a gang again, with a larger budget, after a search has given up."""

import math
from enum import Enum, auto
from functools import partial

from offerkit.core.place.budget import FIRST_BUDGET
from offerkit.core.state.asks import Ask
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.dirty import Change, Dirty
from offerkit.core.state.gangs import Gang, forming

_LARGER_BUDGETS = (1500, 6000)  # The last is about two seconds.
_STEPS_A_SECOND = 750  # For all retries together, so that they take about a quarter of a core.
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 600.0


class Purpose(Enum):
    PLACING = auto()
    RESERVING = auto()
    PREEMPTING = auto()


class _Effort:
    """It lasts from a search that gave up until one that did not."""

    def __init__(self) -> None:
        self.retries = 0
        self.due = False

    @property
    def steps(self) -> int:
        return _LARGER_BUDGETS[min(self.retries, len(_LARGER_BUDGETS) - 1)]


class Efforts:
    """Between its retries, a gang whose search gave up gets only the greedy passes."""

    def __init__(self, cluster: ClusterState) -> None:
        self._cluster = cluster
        self._busy_until = -math.inf
        self._news = 0  # Counts the changes that no retry has caused.

    def note(self, dirty: Dirty) -> None:
        self._news += bool(dirty.changes - {Change.EFFORT, Change.UNBLOCKED})

    def gave_up(self, gang: Gang, purpose: Purpose) -> bool:
        return purpose in gang.memo

    def steps(self, ask: Ask, purpose: Purpose) -> int:
        """The budget for the next search for an ask or its gang."""
        gang = forming(ask)
        effort = gang.memo.get(purpose) if gang else None
        if effort is None:
            return FIRST_BUDGET
        return effort.steps if effort.due else 0

    def record(self, ask: Ask, purpose: Purpose, gave_up: bool) -> None:
        gang, clock = forming(ask), self._cluster.clock
        if gang is None:
            return
        if not gave_up:
            if (ended := gang.memo.pop(purpose, None)) and ended.due:
                gang.memo[purpose, "answered"] = self._news
            return
        first = purpose not in gang.memo
        # A retry's answer stands until there is news, or retries would set each other off for ever.
        if first and gang.memo.get((purpose, "answered")) == self._news:
            return
        effort = gang.memo.setdefault(purpose, _Effort())
        if not (first or effort.due):
            return
        effort.retries, effort.due = effort.retries + effort.due, False
        pause = min(_FIRST_PAUSE * 4 ** min(effort.retries, 9), _LONGEST_PAUSE)
        self._retry_at(clock.now + pause, (purpose.name, ask.id), gang, effort)

    def _retry_at(self, time: float, key: tuple[str, str], gang: Gang, effort: _Effort) -> None:
        clock = self._cluster.clock
        # A simulation waits for each larger budget, and not for the repeats of the largest.
        timers = clock.timers if effort.retries < len(_LARGER_BUDGETS) else clock.renewals
        timers.set(key, time, partial(self._fall_due, key, gang, effort))

    def _fall_due(self, key: tuple[str, str], gang: Gang, effort: _Effort) -> None:
        now = self._cluster.clock.now
        if not any(each is effort for each in gang.memo.values()):
            return
        if now < self._busy_until:
            self._retry_at(self._busy_until, key, gang, effort)
            return
        effort.due, self._busy_until = True, now + effort.steps / _STEPS_A_SECOND
        self._cluster.dirty.changes.add(Change.EFFORT)
        self._cluster.dirty.watchers.update(dict.fromkeys(gang.classes))
