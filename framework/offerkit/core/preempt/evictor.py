"""Carrying out an eviction."""

from offerkit.core.lifecycle.attempts import Attempts
from offerkit.core.lifecycle.runs import Runs
from offerkit.core.place.goal import places_of
from offerkit.core.preempt.recent import RecentEvictions
from offerkit.core.preempt.sparing import Eviction
from offerkit.core.reserve.nominations import Nominations
from offerkit.core.reserve.reservations import Reservations
from offerkit.core.state.asks import Ask
from offerkit.core.state.cluster import ClusterState


class Evictor:
    def __init__(
        self,
        cluster: ClusterState,
        runs: Runs,
        attempts: Attempts,
        reservations: Reservations,
        nominations: Nominations,
        recent: RecentEvictions,
    ) -> None:
        self._cluster = cluster
        self._runs = runs
        self._attempts = attempts
        self._reservations = reservations
        self._nominations = nominations
        self._recent = recent

    def evict(self, ask: Ask, eviction: Eviction) -> None:
        """Stops the victims, and nominates the room that they will leave."""
        cluster, run = self._cluster, ask.run.record
        reason = f"preempted for {run.application.name}"
        victims = [each for piece in eviction.pieces for each in piece.allocations]
        for victim in victims:
            self._attempts.preempt(victim, eviction.rights.cause_for(victim), reason, run)
        for evicted in dict.fromkeys(victim.ask.run for victim in victims):
            self._recent.add(evicted)
        for unseated in filter(None, (piece.unseats for piece in eviction.pieces)):
            self._runs.unseat(unseated)
        self._reservations.end(ask, "preempted instead")
        nodes = {node for _, node in places_of(eviction.plan)}
        leaving = [*victims, *(each for node in nodes for each in node.departing)]
        grace = max((each.ask.group.grace_period for each in leaving), default=0)
        until = cluster.clock.now + grace + cluster.settings.failures.lost_after
        for member, assignments in eviction.plan:
            self._nominations.make(member, [each.node for each in assignments], until)

    def withdraw(self, asks: list[Ask]) -> None:
        """Lets go of nominated room that its preemptor can no longer use."""
        for ask in asks:
            self._nominations.drop(ask)
