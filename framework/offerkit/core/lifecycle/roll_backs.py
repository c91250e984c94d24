"""Evicting a gang of external workloads that has not made up for a missing member in time."""

from collections.abc import Mapping
from functools import partial

from offerkit.core.lifecycle.attempts import Attempts
from offerkit.core.state.asks import Ask
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.gangs import NamedGang
from offerkit.model.journal import Cause
from offerkit.model.state import RollBack, State


class RollBacks:
    def __init__(self, cluster: ClusterState, attempts: Attempts) -> None:
        self._cluster = cluster
        self._attempts = attempts
        self._due: dict[NamedGang, dict[str, RollBack]] = {}  # By the missing member.

    def dump(self, state: State) -> None:
        state.roll_backs = {key: each for due in self._due.values() for key, each in due.items()}
        when = self._cluster.clock.timers.when
        state.roll_back_at = {key: when(("roll back", key)) for key in state.roll_backs}

    def load(self, state: State, gangs: Mapping[tuple[str, str], NamedGang]) -> None:
        """Sets the timeouts. A restart's begin anew: no replacement could join meanwhile."""
        for key, record in state.roll_backs.items():
            if gang := gangs.get((record.namespace, record.gang)):
                self._set(gang, key, record, state.roll_back_at.get(key))
            else:
                self._cluster.outbox.note("roll_backs", key, None)

    def start(self, member: Ask, in_part: bool) -> None:
        """Gives a gang a while to make up for a member that was lost, or that never started."""
        gang = member.named_gang
        if isinstance(gang, NamedGang) and gang.asks and member.id not in self._due.get(gang, ()):
            record = RollBack(gang.namespace, gang.name, in_part)
            self._cluster.outbox.note("roll_backs", member.id, record)
            self._set(gang, member.id, record)

    def cancel(self, gang: NamedGang) -> None:
        """Forgets a gang that has ended, so that the next of its name is not taken for it."""
        for key in self._due.pop(gang, ()):
            self._cluster.clock.timers.cancel(("roll back", key))
            self._cluster.outbox.note("roll_backs", key, None)

    def _set(self, gang: NamedGang, key: str, record: RollBack, at: float | None = None) -> None:
        self._due.setdefault(gang, {})[key] = record
        if at is None:
            at = self._cluster.clock.now + self._cluster.settings.gangs.timeout
        self._cluster.clock.timers.set(("roll back", key), at, partial(self._expire, gang, key))

    def _expire(self, gang: NamedGang, key: str) -> None:
        """One that ran whole may go on without a member, unless a replacement cannot join it."""
        self._cluster.outbox.note("roll_backs", key, None)
        stuck = self._due[gang].pop(key).in_part or any(not a.per_node for a in gang.members())
        for allocation in self._attempts.of(gang.members()) if stuck and gang.is_forming() else ():
            self._attempts.preempt(allocation, Cause.GANG, "its gang could not be completed")
