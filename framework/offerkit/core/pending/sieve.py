"""Parking the gangs that a count shows not to fit, without giving each a turn and a search.

A change of any node, or one job's end, may wake every waiting gang. They have far fewer shapes.
"""

from typing import NamedTuple

from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.pending.queue import PendingQueue
from offerkit.core.place.bounds import slots_in
from offerkit.core.place.effort import Efforts, Purpose
from offerkit.core.place.goal import Goals
from offerkit.core.state.asks import Ask, EquivalenceClass
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.gangs import forming
from offerkit.core.state.holds import ReservationGroup
from offerkit.core.state.topology import required_level
from offerkit.model.applications import MAX_EXECUTORS
from offerkit.model.shapes import Shape

FEW_GANGS = 24  # Up to this, each gets its turn.


class _Domain(NamedTuple):
    """How many executors of one shape it has room for."""

    most: int
    unreserved: int
    reserved: dict[ReservationGroup, int]


class Sieve:
    def __init__(
        self,
        cluster: ClusterState,
        filters: Pipeline,
        goals: Goals,
        efforts: Efforts,
        pending: PendingQueue,
    ) -> None:
        self._cluster = cluster
        self._filters = filters
        self._goals = goals
        self._efforts = efforts
        self._pending = pending
        self._counted: dict[Shape, list[_Domain]] = {}
        self._as_of: object = None

    def sift(self, due: list[EquivalenceClass]) -> list[EquivalenceClass]:
        """Returns the classes that it has not parked."""
        if len(due) <= FEW_GANGS or sum(each.gang is not None for each in due) <= FEW_GANGS:
            return due
        return [each for each in due if not self.park(each.asks[0])]

    def park(self, ask: Ask) -> bool:
        """Parks the ask's gang if that cannot fit, and returns whether it did."""
        gang = forming(ask)
        if gang is None or gang.gate(self._cluster.clock.now):
            return False
        if self._cluster.accounts.pools.are_named:  # The table may show another role's room.
            return False
        goal = self._goals.of(ask)
        needs = zip(goal.asks, goal.counts, strict=True)
        if goal.nominated or all(self._might_fit(a, n - goal.spare) for a, n in needs):
            return False
        self._efforts.record(ask, Purpose.PLACING, gave_up=False)
        self._cluster.occupancy.read.clear()
        self._pending.park_gang(gang, goal.total)
        return True

    def _might_fit(self, ask: Ask, count: int) -> bool:
        table = self._cluster.table
        if (as_of := (table.columns.writes, table.version, self._cluster.settings)) != self._as_of:
            self._as_of, self._counted = as_of, {}
        if (domains := self._counted.get(ask.group.shape)) is None:
            domains = self._counted[ask.group.shape] = self._count(ask)
        for most, unreserved, reserved in domains:
            if most < count:
                break
            usable = (n for g, n in reserved.items() if g.usable_by(ask, self._cluster.clock.now))
            if unreserved >= count or unreserved + sum(usable) >= count:
                return True
        return count <= 0

    def _count(self, ask: Ask) -> list[_Domain]:
        """The domains that have any room for it, the roomiest first."""
        cluster, columns = self._cluster, self._cluster.table.columns
        level = required_level(cluster, ask) or columns.attributes.level(())
        eligible = self._filters.eligibility(ask.group.shape).mask
        most, unreserved = (
            slots_in(columns, room, ask, eligible, MAX_EXECUTORS)
            for room in (columns.available, columns.unreserved)
        )
        sums = zip(level.sums(most).tolist(), level.sums(unreserved).tolist(), strict=True)
        domains = {code: _Domain(*each, {}) for code, each in enumerate(sums) if each[0]}
        for row in (most > unreserved).nonzero()[0].tolist():
            group, domain = columns.rows[row].reservation, domains.get(level.codes[row])
            if group and domain:
                more = int(most[row] - unreserved[row])
                domain.reserved[group] = domain.reserved.get(group, 0) + more
        return sorted(domains.values(), key=lambda domain: -domain.most)
