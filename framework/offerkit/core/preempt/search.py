"""Finding the evictions that would start an ask, and no more than it needs."""

import math
from collections.abc import Collection, Iterable
from functools import cached_property, partial, reduce
from itertools import chain
from typing import NamedTuple

import numpy as np

from offerkit.core.lifecycle.attempts import Attempts
from offerkit.core.place.bounds import slots_in
from offerkit.core.place.budget import FIRST_BUDGET, Budget
from offerkit.core.place.free import FreeRoom
from offerkit.core.place.goal import Goal, Goals, places_of
from offerkit.core.place.planner import Planner
from offerkit.core.preempt.evictable import Evictable
from offerkit.core.preempt.evicting import EvictingView, Reach, worth_shedding
from offerkit.core.preempt.pieces import Bar, Cost, Pieces
from offerkit.core.preempt.recent import RecentEvictions
from offerkit.core.preempt.seats import full_levels
from offerkit.core.preempt.sparing import Eviction, Sparing
from offerkit.core.preempt.work import CROWD
from offerkit.core.state.asks import Ask
from offerkit.core.state.attributes import NO_DOMAIN, Mask
from offerkit.core.state.gangs import forming
from offerkit.core.state.holds import ReservationGroup
from offerkit.core.state.nodes import NO_ROW, NodeState
from offerkit.core.state.table import Rows
from offerkit.core.state.topology import level_of, levels_of

_AT_ONCE = 1000  # Executors of an ask that is no gang.
_DOMAINS_COMPARED = 3
_NODES_FOR_ONE = 50  # Setting a search up for so many nodes is one unit of `Work`.
_WORK_FOR_RIVALS = 1200  # In a crowd, no further domain is compared after so much.
_PART_FOR_THE_REST = 0.3  # Of a direct search's work, for the plans that it cannot find.


class _Search(NamedTuple):
    """What is looked for, and on which terms."""

    ask: Ask
    goal: Goal
    steps: int
    waived: Collection[Bar]
    only_borrowers: bool
    reach: Reach = Reach.ANYONE


class Round:
    """The searches of one moment, in a transaction in which all that is being stopped is gone."""

    def __init__(
        self, free: FreeRoom, goals: Goals, attempts: Attempts, recent: RecentEvictions
    ) -> None:
        self._cluster = cluster = free.cluster
        self._free = free
        self._goals = goals
        self._transaction = free.transaction()
        self.pieces = Pieces(cluster, attempts, recent)
        self._evictable = Evictable(cluster, self.pieces)
        self._open: dict[object, Mask] = {}
        self.crowded = len(cluster.accounts.allocations) > CROWD

    def __enter__(self) -> "Round":
        self._transaction.remove(self._cluster.accounts.stopping.values())
        return self

    def __exit__(self, *error: object) -> None:
        self._transaction.roll_back(0)

    def follow(self, eviction: Eviction) -> None:
        """Takes in an eviction that has been carried out."""
        stopped = list(
            dict.fromkeys(each for piece in eviction.pieces for each in piece.allocations)
        )
        self._transaction.remove(stopped)
        self.pieces.follow(stopped)

    def find(
        self,
        ask: Ask,
        steps: int = FIRST_BUDGET,
        waived: Collection[Bar] = (),
        among: Mask | None = None,
        only_borrowers: bool = False,
    ) -> tuple[Eviction | None, bool]:
        """The victims and nodes for an ask or its gang, and whether the search gave up.

        In a crowd it first tries the narrower reaches. They find most plans, with far less work.
        """
        goal = self._goals.of(ask, min(len(ask.pending), _AT_ONCE))
        if spans_queues(goal) and not only_borrowers:
            return None, False
        among = self.open_to(ask) if among is None else among
        search = _Search(ask, goal, steps, waived, only_borrowers)
        if self.crowded:
            direct = search._replace(steps=max(steps, FIRST_BUDGET), reach=Reach.DIRECT)
            found, _ = self._best(direct, among)
            if not found and steps and worth_shedding(goal):
                found, _ = self._best(search._replace(reach=Reach.SHEDDING), among)
            if found or not steps:
                return found, not found
        return self._best(search, among)

    def _best(self, search: _Search, among: Mask) -> tuple[Eviction | None, bool]:
        """With a `topology`, the likeliest domains are compared by what their victims cost."""
        ask, goal, work = search.ask, search.goal, self.pieces.work
        if self.crowded:
            part = _PART_FOR_THE_REST if search.reach is Reach.ANYONE else 1
            work.allow(search.steps, goal.most, part)
        began = work.done
        best, gave_up = self._find(search, among)
        if not (best and best.pieces and ask.topology):
            return best, gave_up
        domains = self._domains(ask, goal, among)
        worth_comparing = began + _WORK_FOR_RIVALS if self.crowded else math.inf
        in_time = (nodes for nodes in domains if work.done < worth_comparing)
        rivals = (self._find(search, among & nodes)[0] for nodes in in_time)
        return min([*filter(None, rivals), best], key=partial(self._dearness, ask)), False

    @cached_property
    def _tenancy(self) -> tuple[Rows, Rows]:
        """For each row, the highest priority of its executors or 0, and their number."""
        tenants = self._cluster.tenants.sync()
        priorities = np.array([each.ask.priority for each in tenants.samples], np.int64)
        top, live = np.full(len(tenants.count), np.iinfo(np.int64).min), tenants.rows != NO_ROW
        np.maximum.at(top, tenants.rows[live], priorities[tenants.batches[live]])
        return np.where(tenants.count > 0, top, 0), tenants.count.copy()

    def _domains(self, ask: Ask, goal: Goal, among: Mask) -> list[Mask]:
        """Of each level that the ask names, those that have the least and lowest work to lose."""
        assert ask.topology is not None
        cluster, columns = self._cluster, self._cluster.table.columns
        allowed = among & self._free.filters.eligibility(ask.group.shape).mask
        free = slots_in(columns, columns.available, ask, allowed, goal.most)
        gains = slots_in(columns, columns.total, ask, allowed, goal.most) - free
        top, victims = self._tenancy
        masks: list[Mask] = []
        for label in filter(None, (ask.topology.preferred, ask.topology.required)):
            level, ranked = level_of(cluster, label), []
            lacking = goal.most - level.sums(free)
            order = np.lexsort((victims / np.maximum(gains, 1), top, level.codes))
            order = order[gains[order] > 0]
            for rows in (
                np.split(order, np.diff(level.codes[order]).nonzero()[0] + 1) if order.size else ()
            ):
                code = int(level.codes[rows[0]])
                rows = rows[: gains[rows].cumsum().searchsorted(lacking[code]) + 1]
                short = max(lacking[code] - gains[rows].sum(), 0)
                ranked.append((code == NO_DOMAIN, short, top[rows[-1]], victims[rows].sum(), code))
            masks += (level.codes == each[-1] for each in sorted(ranked)[:_DOMAINS_COMPARED])
        return masks

    def _dearness(self, ask: Ask, eviction: Eviction) -> tuple[object, ...]:
        cost = reduce(Cost.plus, (piece.cost for piece in eviction.pieces), Cost())
        rows = [node.row for _, node in places_of(eviction.plan)]
        spans = [len(set(level.codes[rows].tolist())) for level in levels_of(self._cluster, ask)]
        return (-len(rows), *cost[:3], *spans, *cost[3:])

    def _find(self, search: _Search, among: Mask) -> tuple[Eviction | None, bool]:
        ask, goal, steps, waived, only_borrowers, reach = search
        self.pieces.work.tally(len(among) / _NODES_FOR_ONE)
        transaction, assume = self._transaction, self._cluster.assume
        seats = full_levels(ask)
        with transaction.nested():
            transaction.on_undo(assume.pools_of(ask.run.queue))
            for level in ask.run.queue.chain:
                # It takes the place of what it evicts, and not one that is kept for another.
                transaction.on_undo(assume.no_limit_hold(level))
                transaction.on_undo(assume.any_applications(level))
            terms = (waived, seats, only_borrowers, reach)
            view = EvictingView(self._free, self.pieces, self._evictable, among, *terms)
            with transaction.nested():
                plan, gave_up = Planner(transaction, goal, view, Budget(steps)).search()
                pieces = list(view.rights.victims.chosen)
            if plan is None:
                return None, gave_up
            if not forming(ask):
                goal = self._goals.make([(ask, len(plan[0][1]))], len(plan[0][1]))
            rights = view.rights.anew(pieces, places_of(plan))
            sparing = Sparing(
                self._free, transaction, self.pieces, goal, among, seats, self.crowded
            )
            eviction = sparing.of(Eviction(pieces, plan, rights))
        return eviction, eviction is None

    def open_to(self, ask: Ask) -> Mask:
        """The nodes that are unreserved, or reserved by a lower priority or past a guarantee.

        A first gang may hold the whole cluster, so it closes only the nodes that it has gained.
        """

        def closed_by(group: ReservationGroup) -> Iterable[NodeState]:
            lead, theirs = group.lead, group.lead.run.queue
            if theirs is ask.run.queue and lead.priority != ask.priority:
                return group.members if lead.priority > ask.priority else ()
            levels = theirs.apart_from(ask.run.queue)
            if levels and not any(level.is_owed(lead.charge) for level in levels):
                return ()
            return filter(group.has_room_on, group.members) if group.first else group.members

        holds, columns = self._cluster.holds, self._cluster.table.columns
        if (key := (ask.run.queue, ask.priority)) not in self._open:
            closed = chain.from_iterable(map(closed_by, holds.reservations.values()))
            self._open[key] = ~columns.only(closed)
        own = holds.reservation_of(ask)
        return self._open[key] | ~columns.reserved | columns.only(own.members if own else ())


def spans_queues(goal: Goal) -> bool:
    """Whether it is a gang of pods in several queues. The rights of one must not serve another."""
    return len({ask.run.queue for ask in goal.asks}) > 1
