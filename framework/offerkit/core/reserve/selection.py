"""Choosing the nodes of a new reservation, within the cap on slots."""

from enum import Enum, auto
from itertools import islice
from typing import NamedTuple

from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.place.empty_fit import cover, largest_first, soonest
from offerkit.core.place.gates import Gates
from offerkit.core.state.asks import Ask
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.gangs import forming, needs_of
from offerkit.core.state.holds import Members, Rank, ReservationGroup, nominations_for


class Selection(NamedTuple):
    members: Members
    whole: bool  # False if the cap leaves some of a gang without room.
    displaced: list[ReservationGroup]  # These must end first.


class Lacks(Enum):
    """Why an ask gets no reservation."""

    NODES = auto()  # No unreserved node would do, or the ask is blocked.
    SLOTS = auto()  # Nodes would do for its gang, once others' reservations have ended.


class NodeSelector:
    def __init__(self, cluster: ClusterState, filters: Pipeline, gates: Gates) -> None:
        self._cluster = cluster
        self._filters = filters
        self._gates = gates

    def most(self) -> int:
        """The cap on reserved nodes."""
        return self._cluster.table.share_of_nodes(self._cluster.settings.reservations.max_fraction)

    def slots_for(self, rank: Rank) -> int:
        """The slots that are free, or that this rank could take from others."""
        taken = len(self._cluster.holds.reserved)
        return self.most() - taken + sum(len(group.members) for group in self._weaker(rank))

    def _weaker(self, rank: Rank) -> list[ReservationGroup]:
        """The reservations that this rank may displace, weakest first."""
        groups = self._cluster.holds.reservations.values()
        weaker = [group for group in groups if rank.displaces(group.rank)]
        return sorted(weaker, key=lambda group: group.rank, reverse=True)

    def select(self, ask: Ask, rank: Rank) -> Selection | Lacks:
        """The nodes to reserve. A gang gets all it needs or all that the cap allows, at once.

        That way no two gangs can deadlock.
        """
        cluster, gang = self._cluster, forming(ask)
        needs = largest_first(needs_of(ask), cluster.table.totals)
        if self._gates.blocked(ask) or any(nominations_for(member) for member, _ in needs):
            return Lacks.NODES
        passing = {member: self._filters.passing(member) for member, _ in needs}
        columns = cluster.table.columns
        usable, free = ~columns.reserved, self.most() - len(cluster.holds.reserved)
        weaker, displaced = self._weaker(rank), []
        while True:
            within = {member: mask & usable for member, mask in passing.items()}
            chosen = cover(columns, needs, within) if free else None
            if chosen and min(len(chosen), self.most()) <= free:
                break
            if not weaker or (free and not chosen and not gang):
                return Lacks.SLOTS if gang and cover(columns, needs, passing) else Lacks.NODES
            displaced.append(weaker.pop(0))
            usable |= columns.only(displaced[-1].members)
            free += len(displaced[-1].members)
        if not gang and self._filters.eligibility(ask.group.shape).large:
            chosen = soonest(columns, ask, within[ask], cluster.clock.now) or chosen
        return Selection(dict(islice(chosen.items(), free)), len(chosen) <= free, displaced)
