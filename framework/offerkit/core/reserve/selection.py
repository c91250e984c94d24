"""Choosing the room of a new reservation, and checking that held room would still do."""

from collections.abc import Iterable
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple

from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.place.budget import Budget, Outcome
from offerkit.core.place.effort import Efforts, Purpose
from offerkit.core.place.emptied import EmptiedView
from offerkit.core.place.gates import Gates
from offerkit.core.place.goal import Goals, Places, places_of
from offerkit.core.place.planner import Planner, plan
from offerkit.core.place.shortfall import soonest
from offerkit.core.place.transaction import Transaction
from offerkit.core.state.asks import Ask, Plan
from offerkit.core.state.attributes import Mask
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.gangs import forming
from offerkit.core.state.holds import Members, Rank, ReservationGroup
from offerkit.core.state.nodes import NO_ROW, NodeState


class Selection(NamedTuple):
    members: Members
    whole: bool  # False if the cap leaves some of a gang without room.
    displaced: list[ReservationGroup]  # These must end first.


class Lacks(Enum):
    """Why an ask gets no reservation."""

    NODES = auto()  # No unreserved node would do, or the ask is blocked.
    SLOTS = auto()  # Nodes would do for its gang, once others' reservations have ended.


class NodeSelector:
    def __init__(
        self, cluster: ClusterState, filters: Pipeline, goals: Goals, gates: Gates, efforts: Efforts
    ) -> None:
        self._cluster = cluster
        self._filters = filters
        self._goals = goals
        self._gates = gates
        self._efforts = efforts

    def most(self) -> int:
        """The cap on reserved nodes."""
        return self._cluster.table.share_of_nodes(self._cluster.settings.reservations.max_fraction)

    def slots_for(self, rank: Rank) -> int:
        """The slots that are free, or that this rank could take from others."""
        return self.most() - len(self._cluster.holds.reserved) + self._cluster.holds.weaker(rank)

    def _weaker(self, rank: Rank) -> list[ReservationGroup]:
        """The reservations that this rank may displace, weakest first."""
        groups = (
            self._cluster.holds.reservations.values() if self._cluster.holds.weaker(rank) else ()
        )
        weaker = [group for group in groups if rank.displaces(group.rank)]
        return sorted(weaker, key=lambda group: group.rank, reverse=True)

    def _view(self, among: Mask | None = None) -> EmptiedView:
        everywhere = ~self._cluster.table.columns.only([])
        return EmptiedView(self._cluster, self._filters, everywhere if among is None else among)

    def select(self, ask: Ask, rank: Rank) -> Selection | Lacks:
        """The nodes to reserve. A gang gets all it needs or all that the cap allows, at once.

        That way no two gangs can deadlock.
        """
        cluster, gang = self._cluster, forming(ask)
        if self._gates.blocked(ask) or (goal := self._goals.of(ask)).nominated:
            return Lacks.NODES
        columns, budget = cluster.table.columns, Budget(self._efforts.steps(ask, Purpose.RESERVING))
        usable, free = ~columns.reserved, self.most() - len(cluster.holds.reserved)
        weaker, displaced = self._weaker(rank), []
        while True:
            outcome = plan(goal, self._view(usable), budget) if free else Outcome()
            chosen = _by_node(outcome.plan or [])
            if chosen and min(len(chosen), self.most()) <= free:
                break
            if not weaker or (free and not chosen and not gang):
                if gang and not chosen and columns.reserved.any():
                    outcome = plan(goal, self._view(), budget)
                self._efforts.record(ask, Purpose.RESERVING, outcome.gave_up)
                return Lacks.SLOTS if gang and outcome.plan else Lacks.NODES
            # At least as many as the nodes that it lacks, since each search is dear.
            wanted = max(min(len(chosen), self.most()), free + 1)
            while weaker and free < wanted:
                displaced.append(weaker.pop(0))
                usable |= columns.only(displaced[-1].members)
                free += len(displaced[-1].members)
        self._efforts.record(ask, Purpose.RESERVING, False)
        if not gang and self._filters.eligibility(ask.group.shape).large:
            chosen = (
                soonest(columns, ask, self._filters.passing(ask) & usable, cluster.clock.now)
                or chosen
            )
        return Selection(dict(islice(chosen.items(), free)), len(chosen) <= free, displaced)

    def without_limits(self, ask: Ask) -> Plan | None:
        """Where the ask or its gang would go once nodes had emptied, and its queue too."""
        accounts = self._cluster.accounts
        with Transaction(accounts) as transaction:
            transaction.on_undo(*map(accounts.assume_unused, ask.run.queue.chain))
            return plan(self._goals.of(ask), self._view()).plan

    def each_passes(self, places: Iterable[tuple[Ask, NodeState]]) -> bool:
        """Whether each node passes its ask's filters, but for those that members may lift."""
        masks: dict[Ask, Mask] = {}
        for ask, node in places:
            if (same := ask.equivalents.asks[0] if ask.equivalents else ask) not in masks:
                filters = self._filters.applying(same)
                sure = [each for each in filters if each.monotone] if forming(ask) else filters
                masks[same] = self._filters.passing(same, sure)
            if node.row == NO_ROW or not masks[same][node.row]:
                return False
        return True

    def all_pass(self, ask: Ask, places: Places, executors: int = 1) -> bool:
        """Whether the ask's gang, or so many of its executors, would fit there once emptied."""
        goal = (
            self._goals.of(ask) if forming(ask) else self._goals.make([(ask, executors)], executors)
        )
        with Transaction(self._cluster.accounts) as transaction:
            return Planner(transaction, goal, self._view(), Budget()).holds(places)

    def might_fit(self, ask: Ask) -> bool:
        """Whether the ask's gang may fit anywhere once nodes have emptied."""
        outcome = plan(self._goals.of(ask), self._view())
        return outcome.gave_up or outcome.plan is not None

    def has_joint_rules(self, ask: Ask) -> bool:
        """Whether the places of the ask's gang can fail together though each passes."""
        return bool(forming(ask) and (self._goals.of(ask).ordered or ask.run.queue.by_model))


def _by_node(found: Plan) -> Members:
    members: Members = {}
    for ask, node in places_of(found):
        members.setdefault(node, []).append(ask)
    return members
