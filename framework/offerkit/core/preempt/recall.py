"""Evicting the borrowers of reserved room, as soon as that lets its holder start."""

from collections.abc import Callable

from offerkit.core.lifecycle.runs import Runs
from offerkit.core.place.gates import Gates
from offerkit.core.preempt.evictor import Evictor
from offerkit.core.preempt.search import Round
from offerkit.core.state.asks import Ask
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.dirty import Change, Dirty
from offerkit.core.state.gangs import forming
from offerkit.core.state.holds import nominations_for

_NEWS = frozenset({Change.RULES, Change.RELEASED, Change.FREED, Change.LIMITS, Change.BUDGETS})


class Recall:
    """It needs neither `preemption.enabled` nor its delay, and evicts nobody else."""

    def __init__(
        self,
        cluster: ClusterState,
        gates: Gates,
        runs: Runs,
        evictor: Evictor,
        new_round: Callable[[], Round],
    ) -> None:
        self._cluster = cluster
        self._gates = gates
        self._runs = runs
        self._evictor = evictor
        self._new_round = new_round
        self._due = False

    def note(self, dirty: Dirty) -> None:
        if self._cluster.accounts.borrowed:
            self._due |= bool(dirty.disturbed or not _NEWS.isdisjoint(dirty.changes))

    def run(self) -> None:
        due, self._due = self._due, False
        for lender in sorted(self._cluster.accounts.borrowed) if due else ():
            run = self._runs.by_id.get(lender)
            waiting = [ask for ask in run.asks.values() if ask.pending] if run else []
            if not waiting:
                for each in self._cluster.accounts.forgive(lender):
                    self._cluster.outbox.record(each.executor)
            for ask in {forming(ask) or ask: ask for ask in reversed(waiting)}.values():
                if self._may_start(ask):
                    self._recall(ask)

    def _may_start(self, ask: Ask) -> bool:
        group = self._cluster.holds.reservation_of(ask)
        if nominations_for(ask) or (group and not group.is_met()):
            return False
        return self._gates.could_start(ask)

    def _recall(self, ask: Ask) -> None:
        with self._new_round() as round_:
            eviction, _ = round_.find(ask, only_borrowers=True)
            if eviction and eviction.pieces:
                self._evictor.evict(ask, eviction)
