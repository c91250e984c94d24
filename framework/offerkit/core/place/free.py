"""The room that is free now: filter, score, and take the best."""

from collections.abc import Collection, Iterable, Iterator
from functools import reduce
from itertools import takewhile
from math import isqrt
from typing import ClassVar

import numpy as np

from offerkit.core.filter.base import Slots
from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.place.budget import Budget
from offerkit.core.place.taking import Heap, Taking
from offerkit.core.place.transaction import Transaction
from offerkit.core.place.view import View
from offerkit.core.score.domains import steering
from offerkit.core.score.policy import CapacityView
from offerkit.core.score.scorer import Scorer
from offerkit.core.state.asks import Ask, Assignment
from offerkit.core.state.attributes import Mask
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.devices.serving import UNMET
from offerkit.core.state.holds import ReservationGroup, nominations_for
from offerkit.core.state.nodes import NO_ROW, NodeState
from offerkit.core.state.table import Costs, Matrix, Rows

_NO_NODES = frozenset[NodeState]()
_PER_RANK = 0.002  # So a later alternative, or a GPU more, costs more than any packing does.


class FreeRoom:
    """Places executors of one ask. It changes nothing outside the transaction that it is given."""

    def __init__(self, cluster: ClusterState, filters: Pipeline, scorer: Scorer) -> None:
        self.cluster = cluster
        self._table = cluster.table
        self._pools = cluster.accounts.pools
        self.filters = filters
        self._scorer = scorer
        self.neighbours = scorer.neighbours
        self._lifted: tuple[object, frozenset[NodeState], Mask] = (
            None,
            frozenset(),
            np.empty(0, bool),
        )

    def transaction(self) -> Transaction:
        return Transaction(self.cluster.assume)

    def view(self, ask: Ask, reserved_too: bool = False, among: Mask | None = None) -> CapacityView:
        """The room that an ask may use. With `reserved_too`, whoever has reserved it.

        With `among`, it is right only for those of these nodes that have room for the ask.
        """
        columns, holds = self._table.columns, self.cluster.holds
        if reserved_too:
            return CapacityView(columns.available, frozenset(holds.reserved))
        if not holds.reservations:
            return CapacityView(columns.unreserved, _NO_NODES)
        groups: Iterable[ReservationGroup] = holds.reservations.values()
        if among is not None:
            roomy = columns.fitting(columns.available, ask.demand, among & columns.reserved)
            groups = {holds.reserved[columns.rows[row]] for row in roomy.nonzero()[0].tolist()}
        usable = frozenset(g for g in groups if g.usable_by(ask, self.cluster.clock.now))
        nominated = holds.nominated_and_reserved(ask)
        if not (usable or nominated):
            return CapacityView(columns.unreserved, _NO_NODES)
        # A gang that has reserved many nodes asks for the same ones at every step.
        if self._lifted[0] != (key := (usable, nominated, self._table.version)):
            nodes = frozenset(nominated).union(*(group.members for group in usable))
            self._lifted = (key, nodes, columns.only(nodes))
        _, nodes, mask = self._lifted
        return CapacityView(np.where(mask, columns.available, columns.unreserved), nodes)

    def fitting(self, ask: Ask, among: Mask, view: CapacityView) -> Mask:
        """Those of `among` that have room for one executor."""
        columns = self._table.columns
        mask = columns.fitting(view.matrix, ask.demand, among)
        listed = self._table.listing or ask.demand.claims
        if (ranks := columns.device_ranks(ask.demand, mask) if listed else None) is not None:
            mask &= ranks != UNMET
        if ask.demand.fixed_ports or ranks is not None:
            # The columns only count, and a reservation may keep the very port or device.
            for node in self.cluster.holds.reserved:
                mask[node.row] = mask[node.row] and view.of(node).fits(ask.demand)
        return mask

    def might_fit(self, ask: Ask, nodes: list[NodeState]) -> bool:
        """Whether one of a few nodes has room. It is quick, and can err only towards yes."""
        now = self.cluster.clock.now
        for node in nodes:
            if node.nominated and nominations_for(ask):
                return True
            lifted = node.reservation and node.reservation.usable_by(ask, now)
            capacity = node.available if lifted else node.unreserved
            if node.offered and node.row != NO_ROW and capacity.fits(ask.demand):
                return True
        return False

    def backfill_window(self, ask: Ask) -> float:
        """The longest time for which some reservation would lend room to an ask like this."""
        now, longest = self.cluster.clock.now, -1.0
        for group in self.cluster.holds.reservations.values():
            window = (group.met_by(now) or -1) - now
            if window > longest and any(
                node.offered and node.available.fits(ask.demand) for node in group.members
            ):
                longest = window
        holds = (level.hold for level in ask.run.queue.chain)
        return max([longest, *((hold.met_by(now) or -1) - now for hold in holds if hold)])

    def fill(
        self,
        transaction: Transaction,
        ask: Ask,
        count: int,
        fraction: float = 0,
        slots: Slots | None = None,
        reserved_too: bool = False,
        wanted_ports: Collection[int] = (),
        soft_rules: bool = False,
    ) -> list[Assignment]:
        """Up to `count` assignments, as placing one by one would find them.

        With `fraction`, it makes only that fraction of as many as there are nodes that fit.
        `slots` replaces the nodes on offer with how many each row may take, and is counted down.
        `soft_rules` has those about neighbours scored, which no question of what fits needs.
        """
        transaction.release_nominations(ask)
        assignments: list[Assignment] = []
        while len(assignments) < count:
            transaction.flush()
            soft = soft_rules and self.neighbours.matter_to(ask)
            passing, batch, per_node = self.filters.passing_for_batch(ask)
            among = passing & (self._pools.offered_to(ask) if slots is None else slots > 0)
            batch = min(batch, 1) if ask.demand.has_dearer_ways else batch
            batch, view = min(batch, count - len(assignments)), self.view(ask, reserved_too, among)
            if not batch:
                break
            kept = self._kept_costs(ask, view) if slots is None else None
            penalty, idle = self._penalty(ask)
            if kept is not None and batch == 1 and penalty is None and not soft:
                rows = _cheapest_row(kept, among)
            elif kept is not None:
                rows = (among & (kept < np.inf)).nonzero()[0]
            else:
                rows = self.fitting(ask, among, view).nonzero()[0]
            if not rows.size:
                break
            if fraction:
                batch = min(batch, max(int(fraction * rows.size), 1))
            if soft:
                ranks = np.zeros(len(among))
                ranks[rows] = self.neighbours.penalty(ask, rows)
                penalty = ranks if penalty is None else ranks + penalty
                batch = 1 if self.neighbours.shift_with_each(ask) else batch
            costs = self._costs(ask, rows, view) if kept is None else kept.take(rows)
            heap = cheapest(rows, costs if penalty is None else costs + penalty[rows], batch)
            if soft:  # Once the nodes of one rank are full, the others are ranked anew.
                heap = _of_first_rank(heap, ranks)
            # The first executor in an idle domain changes what all its nodes cost.
            opens = [] if idle is None else [n for n, (_, row) in enumerate(heap) if idle[row]]
            if opens:
                heap, batch = (heap[: opens[0]], batch) if opens[0] else (heap[:1], 1)
            policy, nodes = self._scorer.policy, self._table.columns.rows
            taking = Taking(ask, policy, nodes, view, per_node, slots, penalty)
            found = self._take(taking, heap, batch, wanted_ports)
            transaction.add(ask, found)
            assignments += found
            if (len(found) < batch and not (opens or soft)) or fraction:
                break
        return assignments

    def costs(self, ask: Ask, rows: Rows, view: CapacityView, soft_rules: bool = False) -> Costs:
        """The cost of one more executor on each of these rows, where it fits."""
        costs, penalty = self._costs(ask, rows, view), self._penalty(ask)[0]
        costs = costs if penalty is None else costs + penalty[rows]
        return costs + self.neighbours.penalty(ask, rows) if soft_rules else costs

    def _costs(self, ask: Ask, rows: Rows, view: CapacityView) -> Costs:
        costs = self._scorer.policy.costs(ask.demand, rows, view)
        if ask.demand.has_dearer_ways:
            columns = self._table.columns
            ranks = columns.device_ranks(
                ask.demand, self.filters.eligibility(ask.demand.shape).mask
            )
            costs = costs if ranks is None else costs + _PER_RANK * ranks[rows]
        return costs

    def _kept_costs(self, ask: Ask, view: CapacityView) -> Costs | None:
        """`_costs` of all rows, where the columns alone say what fits and at what cost."""
        demand = ask.demand
        if view.lifted or self._table.listing or demand.claims or demand.fixed_ports:
            return None
        return self._scorer.kept_costs.of(demand, self._scorer.policy)

    def _penalty(self, ask: Ask) -> tuple[Costs | None, Mask | None]:
        """What is added to the policy's cost of each row, and the rows of idle domains."""
        penalty = self._scorer.preferences.penalty(ask.demand.shape.rules)
        if not self.cluster.settings.topology.levels:
            return penalty, None
        costs, idle = steering(self.cluster, ask.demand)
        return costs if penalty is None else costs + penalty, idle

    def _take(
        self, taking: Taking, heap: Heap, count: int, wanted_ports: Collection[int]
    ) -> list[Assignment]:
        if count > 1 and not (self._table.listing or taking.ask.demand.names_ports_or_claims):
            found = taking.by_walks(heap, count)
        else:
            found = taking.one_by_one(heap, count, wanted_ports)
        if taking.slots is not None:
            np.subtract.at(taking.slots, [each.node.row for each in found], 1)
        return found


class FreeView(View):
    """What is free on the nodes on offer, or on `among`. The policy chooses."""

    minds_wishes = True
    soft_rules: ClassVar[bool] = False

    def __init__(self, free: FreeRoom, among: Mask | None = None, reserved_too: bool = False):
        cluster = free.cluster
        super().__init__(
            cluster, free.filters, cluster.table.columns.offered.copy() if among is None else among
        )
        self._free = free
        self._reserved_too = reserved_too

    def _ceiling(self) -> Matrix:
        asks = self.goal.unlike_in_rights
        views = (self._free.view(ask, self._reserved_too).matrix for ask in asks)
        ceiling: Matrix = reduce(np.maximum, views).copy()
        return ceiling

    def fill(self, ask: Ask, count: int, slots: Slots) -> list[Assignment]:
        reserved_too, ports = self._reserved_too, self.goal.ports
        found = self._free.fill(
            self.transaction, ask, count, 0, slots, reserved_too, ports, self.soft_rules
        )
        self._took(ask, found)
        return found

    def rows(self, ask: Ask, among: Mask, budget: Budget) -> list[int]:
        view = self._free.view(ask, self._reserved_too)
        rows = self._free.fitting(ask, among & self.pipeline.passing(ask), view).nonzero()[0]
        if rows.size:
            rows = rows[self._free.costs(ask, rows, view, self.soft_rules).argsort(kind="stable")]
        ordered: list[int] = rows.tolist()
        return ordered

    def ways(self, ask: Ask, node: NodeState, budget: Budget) -> Iterator[Assignment]:
        return self._ways_in(ask, node, self._free.view(ask, self._reserved_too).of(node))


class NeighbourlyView(FreeView):
    """The same room, with the soft rules about neighbours scored."""

    soft_rules = True


def _cheapest_row(costs: Costs, among: Mask) -> Rows:
    """It alone, or none if all cost infinitely much."""
    if len(costs) and not among[best := costs.argmin()]:
        costs = np.where(among, costs, np.inf)
        best = costs.argmin()
    return np.array([best] if len(costs) and costs[best] < np.inf else [], np.intp)


def _of_first_rank(heap: Heap, ranks: Costs) -> Heap:
    first = ranks[heap[0][1]]
    return list(takewhile(lambda entry: ranks[entry[1]] == first, heap))


def cheapest(rows: Rows, costs: Costs, count: int) -> Heap:
    """The best `count` rows in order. Each takes at least one executor, so no more are needed."""
    if count == 1:
        best = costs.argmin()
        return [(float(costs[best]), int(rows[best]))]
    if len(rows) > count:
        # A sample's best bound the best of all. np.partition crawls among equal nodes.
        bound = np.sort(costs[:: isqrt(len(rows) // count)])[count - 1]
        keep = np.concatenate([(costs < bound).nonzero()[0], (costs == bound).nonzero()[0][:count]])
        rows, costs = rows[keep], costs[keep]
    order = costs.argsort(kind="stable")[:count]
    return list(zip(costs[order].tolist(), rows[order].tolist(), strict=True))
