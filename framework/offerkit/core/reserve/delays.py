"""When an ask may reserve: after `reservations.delay`, and that long after a timeout.

A gang whose reservation has gained nothing is stalled: it no longer counts on the work in its way.
"""

from collections.abc import Callable, Collection
from functools import partial

from offerkit.core.state.asks import Ask
from offerkit.core.state.cluster import ClusterState
from offerkit.model.state import State


class Delays:
    def __init__(self, cluster: ClusterState, on_due: Callable[[Ask], None]) -> None:
        self._cluster = cluster
        self._clock = cluster.clock
        self._on_due = on_due
        self._cooldown_until: dict[str, float] = {}  # By ask, as is the next.
        self._stalled_since: dict[str, float] = {}

    def dump(self, state: State) -> None:
        state.rested, state.stalled = self._cooldown_until, self._stalled_since

    def load(self, state: State, asks: Collection[str]) -> None:
        self._cooldown_until = dict(state.rested)
        self._stalled_since = dict(state.stalled)
        for key in sorted((state.rested.keys() | state.stalled.keys()) - set(asks)):
            self._end_cooldown(key)

    def is_due(self, ask: Ask) -> bool:
        return self._due(ask) <= self._clock.now

    def _due(self, ask: Ask) -> float:
        delay = self._cluster.settings.reservations.delay
        return self._cooldown_until.get(ask.id) or ask.waiting_since + delay

    def await_due(self, ask: Ask) -> None:
        """Has `on_due` called when the ask may reserve."""
        timers = self._clock.renewals if ask.id in self._cooldown_until else self._clock.timers
        timers.set(("reserve", ask.id), self._due(ask), partial(self._on_due, ask))

    def cool_down(self, lead: Ask, at_least: float = 0) -> None:
        """Keeps an ask and its gang from reserving for a while, and then has them seek anew."""
        until = self._clock.now + max(self._cluster.settings.reservations.delay, at_least)
        for ask in lead.gang.members() if lead.gang else [lead]:
            self._cooldown_until[ask.id] = until
            self._cluster.outbox.note("rested", ask.id, until)
            if ask.pending:
                self.await_due(ask)

    def stall(self, lead: Ask, since: float) -> None:
        """Has a gang take whatever ran at `since` without a limit to stay."""
        for ask in lead.gang.members() if lead.gang else [lead]:
            if ask.pending:
                self._stalled_since[ask.id] = since
                self._cluster.outbox.note("stalled", ask.id, since)

    @property
    def any_stalled(self) -> bool:
        return bool(self._stalled_since)

    def stalled(self, ask: Ask) -> float | None:
        return self._stalled_since.get(ask.id)

    def forget(self, ask: Ask) -> None:
        """Forgets when an ask that no longer waits would have reserved."""
        self._clock.timers.cancel(("reserve", ask.id))
        self._clock.renewals.cancel(("reserve", ask.id))
        self._end_cooldown(ask.id)

    def _end_cooldown(self, key: str) -> None:
        if self._cooldown_until.pop(key, None) is not None:
            self._cluster.outbox.note("rested", key, None)
        if self._stalled_since.pop(key, None) is not None:
            self._cluster.outbox.note("stalled", key, None)
