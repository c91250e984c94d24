"""Finding places for one ask: filter, score, and take the best."""

import heapq
from math import isqrt

import numpy as np

from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.place.transaction import Transaction
from offerkit.core.score.policy import CapacityView
from offerkit.core.score.scorer import Scorer
from offerkit.core.state.asks import Ask, Assignment
from offerkit.core.state.attributes import Mask
from offerkit.core.state.capacity import Capacity
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.holds import nominations_for
from offerkit.core.state.nodes import NO_ROW, NodeState
from offerkit.core.state.table import Costs, Rows


class Planner:
    """Plans executors onto nodes. It changes nothing outside the transaction it is given."""

    def __init__(self, cluster: ClusterState, filters: Pipeline, scorer: Scorer) -> None:
        self._cluster = cluster
        self._table = cluster.table
        self._filters = filters
        self._scorer = scorer

    def transaction(self) -> Transaction:
        return Transaction(self._cluster.accounts)

    def view(self, ask: Ask, also: NodeState | None = None) -> CapacityView:
        """The room that an ask may use. On `also` it may take what is reserved, whoever's it is."""
        columns = self._table.columns
        lifted = self._cluster.holds.usable_by(ask, self._cluster.clock.now)
        if also and also.reservation:
            lifted.append(also)
        if not lifted:
            return CapacityView(columns.unreserved, frozenset())
        rows = [node.row for node in lifted]
        matrix = columns.unreserved.copy()
        matrix[:, rows] = columns.available[:, rows]
        return CapacityView(matrix, frozenset(lifted))

    def fitting(self, ask: Ask, among: Mask, view: CapacityView) -> Mask:
        """Those of `among` that have room for one executor."""
        mask = self._table.columns.fitting(view.matrix, ask.demand, among)
        if ask.demand.fixed_ports:
            # The columns only count ports, and a reservation may keep the very one that is wanted.
            for node in self._cluster.holds.reserved:
                mask[node.row] &= view.of(node).fits(ask.demand)
        return mask

    def might_fit(self, ask: Ask, nodes: list[NodeState]) -> bool:
        """Whether one of a few nodes has room. It is quick, and can err only towards yes."""
        now = self._cluster.clock.now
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
        now, longest = self._cluster.clock.now, -1.0
        for group in self._cluster.holds.reservations.values():
            window = (group.met_by(now) or -1) - now
            if window > longest and any(
                node.offered and node.available.fits(ask.demand) for node in group.members
            ):
                longest = window
        return longest

    def plan(
        self,
        transaction: Transaction,
        ask: Ask,
        count: int,
        among: Mask | NodeState | None = None,
        fraction: float = 0,
    ) -> list[Assignment]:
        """Up to `count` assignments, as placing one by one would find them.

        `among` replaces the nodes on offer; a single node is taken whatever is reserved there.
        With `fraction`, it makes only that fraction of as many as there are nodes that fit.
        """
        transaction.release_nominations(ask)
        assignments: list[Assignment] = []
        while len(assignments) < count:
            transaction.flush()
            passing, batch, per_node = self._filters.passing_for_batch(ask)
            batch = min(batch, count - len(assignments))
            rows, view = self._feasible(ask, passing, among)
            if not (rows.size and batch):
                break
            if fraction:
                batch = min(batch, max(int(fraction * rows.size), 1))
            found = self._fill(ask, batch, per_node, rows, view)
            transaction.add(ask, found)
            assignments += found
            if len(found) < batch or fraction:
                break
        return assignments

    def _feasible(
        self, ask: Ask, passing: Mask, among: Mask | NodeState | None
    ) -> tuple[Rows, CapacityView]:
        columns = self._table.columns
        if isinstance(among, NodeState):
            view, among = self.view(ask, among), columns.only([among])
        else:
            view = self.view(ask)
        mask = self.fitting(ask, passing & (columns.offered if among is None else among), view)
        return mask.nonzero()[0], view

    def _fill(
        self, ask: Ask, count: int, per_node: int, rows: Rows, view: CapacityView
    ) -> list[Assignment]:
        """Assigns executors to the cheapest of `rows`, scoring a node anew as it fills."""
        demand, policy, nodes = ask.demand, self._scorer.policy, self._table.columns.rows
        costs = policy.costs(demand, rows, view)
        penalty = self._scorer.preferences.penalty(demand.shape.rules)
        heap = cheapest(rows, costs if penalty is None else costs + penalty[rows], count)
        left: dict[int, Capacity] = {}
        taken: dict[int, int] = {}
        assignments: list[Assignment] = []
        while heap:
            row = heap[0][1]
            node = nodes[row]
            capacity = left.get(row) or left.setdefault(row, view.of(node).copy())
            gpus, ports = policy.devices(demand, node, capacity), capacity.first_ports(demand)
            assignments.append(Assignment(node, gpus, ports))
            if len(assignments) == count:
                break
            capacity.take(demand, gpus, ports)
            taken[row] = here = taken.get(row, 0) + 1
            if not capacity.fits(demand) or here + ask.per_node.get(node.name, 0) >= per_node:
                heapq.heappop(heap)
            elif not policy.fills:
                extra = 0.0 if penalty is None else float(penalty[row])
                heapq.heapreplace(heap, (policy.cost(demand, node, capacity) + extra, row))
        return assignments


def cheapest(rows: Rows, costs: Costs, count: int) -> list[tuple[float, int]]:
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
