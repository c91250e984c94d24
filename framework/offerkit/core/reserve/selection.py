"""Choosing the room of a new reservation, and checking that held room would still do."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.pending.queue import PendingQueue
from offerkit.core.place.bounds import ROUNDING
from offerkit.core.place.budget import Budget, Outcome
from offerkit.core.place.effort import Efforts, Purpose
from offerkit.core.place.emptied import EmptiedView
from offerkit.core.place.gates import Gates
from offerkit.core.place.goal import Goal, Goals, Places, places_of
from offerkit.core.place.plain import fits_once_emptied
from offerkit.core.place.planner import Planner, plan
from offerkit.core.place.shortfall import soonest_node
from offerkit.core.place.transaction import Transaction
from offerkit.core.place.windows import cut_short_on
from offerkit.core.reserve.clashing import Clashing, clashing, without
from offerkit.core.reserve.free_times import FreeTimesCache
from offerkit.core.reserve.soonest import Bias, Soonest
from offerkit.core.state.asks import Ask, Assignment, Plan
from offerkit.core.state.attributes import Mask
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.gangs import forming
from offerkit.core.state.holds import Members, Rank, ReservationGroup
from offerkit.core.state.nodes import NO_ROW, NodeState
from offerkit.model.resources import GPU, MILLI


class Selection(NamedTuple):
    members: Members
    displaced: list[ReservationGroup]  # These must end first.


class NodeSelector:
    def __init__(
        self,
        cluster: ClusterState,
        filters: Pipeline,
        goals: Goals,
        gates: Gates,
        efforts: Efforts,
        pending: PendingQueue,
    ) -> None:
        self._cluster = cluster
        self._filters = filters
        self._goals = goals
        self._gates = gates
        self._efforts = efforts
        self._pending = pending
        self._free_times = FreeTimesCache(cluster)

    def most(self) -> int:
        """The cap on reserved nodes."""
        return self._cluster.table.share_of_nodes(self._cluster.settings.reservations.max_fraction)

    def slots_for(self, rank: Rank) -> int:
        """The slots that are free, or that this rank could take from others."""
        return self.most() - self._cluster.holds.slots_taken + self._cluster.holds.weaker(rank)

    def _weaker(self, rank: Rank) -> list[ReservationGroup]:
        """The reservations that this rank may displace, weakest first."""
        groups = (
            self._cluster.holds.reservations.values() if self._cluster.holds.weaker(rank) else ()
        )
        weaker = [group for group in groups if rank.displaces(group.rank) and not group.first]
        return sorted(weaker, key=lambda group: group.rank, reverse=True)

    def _view(self, among: Mask | None = None) -> EmptiedView:
        everywhere = ~self._cluster.table.columns.only([])
        return EmptiedView(self._cluster, self._filters, everywhere if among is None else among)

    def may_reserve(self, ask: Ask) -> bool:
        return not (self._gates.blocked(ask) or self._goals.of(ask).nominated)

    def may_move(self, ask: Ask) -> bool:
        return forming(ask) is not None and not self._goals.of(ask).nominated

    def is_owed(self, ask: Ask, rival: Ask | None = None) -> bool:
        """Whether a guarantee that the rival's queue is not under has room for the ask's gang."""
        queue, charge = ask.run.queue, self._goals.of(ask).charge
        levels = queue.apart_from(rival.run.queue) if rival else queue.chain
        return any(level.is_owed(charge) for level in levels)

    def eligible(self, ask: Ask) -> Mask:
        return self._filters.eligibility(ask.group.shape).mask

    def turf(self, ask: Ask) -> Mask:
        """The nodes that some member of the ask's gang could ever use."""
        return reduce(or_, map(self.eligible, self._goals.of(ask).asks))

    def soonest(self, ask: Ask, bias: Bias) -> Soonest:
        bias = bias._replace(contended=self.is_contended())
        return Soonest(self._cluster, self._filters, self._free_times, self._goals.of(ask), bias)

    def is_contended(self) -> bool:
        return len(self._pending.queues) > 1

    def _fewest_nodes(self, goal: Goal) -> int:
        columns = self._cluster.table.columns
        largest = columns.total.max(axis=1, initial=1)
        wanted = goal.least_of_columns(goal.counts, goal.least)
        return int(np.ceil(wanted / largest / ROUNDING).max())

    def select(self, ask: Ask, rank: Rank, stalled: float | None) -> Selection | None:
        """The nodes to reserve within the cap. A gang gets all that it needs at once, or none.

        That way no two gangs can deadlock.
        """
        cluster, gang = self._cluster, forming(ask)
        if not self.may_reserve(ask):
            return None
        # Gangs hold room idle for longest, so the first ones' nodes count against the others.
        firsts = cluster.holds.first_nodes if gang else 0
        if gang and self._fewest_nodes(self._goals.of(ask)) > self.slots_for(rank) - firsts:
            return None
        columns, budget = cluster.table.columns, Budget(self._efforts.steps(ask, Purpose.RESERVING))
        usable, free = ~columns.reserved, self.most() - cluster.holds.slots_taken - firsts
        weaker, displaced = self._weaker(rank), []
        if gang:
            soonest = self.soonest(ask, Bias())
            among = np.ones_like(usable) if stalled is None else ~soonest.blocked_since(stalled)
        while True:
            outcome = Outcome()
            if free > 0:
                outcome = (
                    soonest.plan(usable & among, budget) if gang else self._one_node(ask, usable)
                )
            chosen = by_node(outcome.plan or [])
            if chosen and len(chosen) <= free:
                break
            if not weaker or (free > 0 and not chosen and not gang):
                self._efforts.record(ask, Purpose.RESERVING, outcome.gave_up)
                return None
            # At least as many as the nodes that it lacks, since each search is dear.
            wanted = max(len(chosen), free + 1)
            while weaker and free < wanted:
                displaced.append(weaker.pop(0))
                usable |= columns.only(displaced[-1].members)
                free += len(displaced[-1].members)
        self._efforts.record(ask, Purpose.RESERVING, False)
        return Selection(chosen, displaced)

    def _one_node(self, ask: Ask, usable: Mask) -> Outcome:
        """The node that lacks least, or for a large ask one that is sure to be free sooner."""
        cluster, goal = self._cluster, self._goals.of(ask)
        large, shunned = (
            self._filters.eligibility(ask.group.shape).large,
            cut_short_on(cluster, ask),
        )
        if large and self.is_contended():
            own = self._free_times.of(ask, 1).sole_queue == ask.run.queue.path
            shunned = own if shunned is None else shunned | own
        if shunned is not None and (rest := plan(goal, self._view(usable & ~shunned))).plan:
            usable, outcome = usable & ~shunned, rest
        else:
            outcome = plan(goal, self._view(usable))
        among_shares = self._is_among_shares(ask)
        if outcome.plan and not ask.topology and (large or among_shares):
            among = self._filters.passing(ask) & usable
            node = (
                self._free_times.likeliest(ask, among)
                if among_shares
                else soonest_node(cluster.table.columns, ask, among, cluster.clock.now)
            )
            if node:
                return Outcome([(ask, [Assignment(node, (), ())])])
        return outcome

    def _is_among_shares(self, ask: Ask) -> bool:
        """Whether amounts say little of where it will fit, since GPUs are taken in parts."""
        cluster, demand = self._cluster, ask.demand
        if demand.claims or GPU not in demand.amounts:
            return bool(demand.claims)
        shares = (dict(shape.resources)[GPU] % MILLI for shape in cluster.histogram.counts)
        return any(shares) or any(each.counters for each in cluster.table.listing.values())

    def without_limits(self, ask: Ask) -> Plan | None:
        """Where the ask or its gang would go once nodes had emptied, and its queue too."""
        assume = self._cluster.assume
        with Transaction(assume) as transaction:
            transaction.on_undo(*map(assume.unused, ask.run.queue.chain))
            return plan(self._goals.of(ask), self._view()).plan

    @contextmanager
    def once_cleared(self, group: ReservationGroup, anywhere: bool) -> Iterator[None]:
        """Assumes the end of those who clash with a first gang, and notes who they are.

        That is on its nodes, or with `anywhere` on all, as when the nodes were chosen.
        """
        found: Clashing = {}
        if group.first and anywhere:
            found = clashing(self._cluster, self._filters, self._goals.of(group.lead).asks)
        elif group.first:
            among = self._cluster.table.columns.only(group.members)
            found = clashing(self._cluster, self._filters, group.kinds, among)
        group.clashing = list(dict.fromkeys(each for listed in found.values() for each in listed))
        with without(self._cluster, found):
            yield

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
        if not goal.asks:  # None of its gang waits any longer.
            return False
        if fits_once_emptied(self._cluster, self._filters, goal, places := list(places)):
            return True
        with Transaction(self._cluster.assume) as transaction:
            return Planner(transaction, goal, self._view(), Budget()).holds(places)

    def has_joint_rules(self, ask: Ask) -> bool:
        """Whether the places of the ask's gang can fail together though each passes."""
        if not forming(ask):
            return False
        goal = self._goals.of(ask)
        volumes = any(each.group.shape.rules.volumes for each in goal.asks)
        return bool(ask.topology or ask.run.queue.by_model or goal.ordered or volumes)


def by_node(found: Plan) -> Members:
    members: Members = {}
    for ask, node in places_of(found):
        members.setdefault(node, []).append(ask)
    return dict(sorted(members.items(), key=lambda item: item[0].row))
