"""Storing since when each ask has waited, so that a restart does not start its delays afresh."""

from collections.abc import Iterable

from offerkit.core.state.asks import Ask
from offerkit.core.state.outbox import Outbox
from offerkit.model.state import State


class WaitTimes:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._stored: dict[str, float] = {}  # By ask.
        self._moved: dict[str, Ask] = {}

    def follow(self, ask: Ask) -> None:
        """Marks an ask that may have begun or ceased to wait."""
        self._moved[ask.id] = ask

    def store(self) -> None:
        """Notes what a step has changed. An ask that was placed at once costs nothing."""
        moved, self._moved = self._moved, {}
        for key, ask in moved.items():
            since = ask.waiting_since if ask.pending else None
            if self._stored.pop(key, None) != since:
                self._outbox.note("waiting_since", key, since)
            if since is not None:
                self._stored[key] = since

    def dump(self, state: State) -> None:
        state.waiting_since = dict(self._stored)

    def load(self, state: State, waiting: Iterable[Ask]) -> None:
        unclaimed = dict(state.waiting_since)
        for ask in waiting:
            if ask.id in unclaimed:
                self._stored[ask.id] = unclaimed.pop(ask.id)
                ask.waiting_since = min(self._stored[ask.id], state.now)
            elif not (ask.workload or any(each.attempts for each in ask.executors.values())):
                # The run was stored, and no step with it. Or the state is of the first schema.
                ask.waiting_since = min(ask.run.record.in_line_since, state.now)
        for key in unclaimed:
            self._outbox.note("waiting_since", key, None)
