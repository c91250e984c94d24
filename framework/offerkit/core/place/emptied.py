"""The views in which nodes have emptied: to reserve nodes, and to prove that a gang never fits."""

from collections.abc import Iterator

import numpy as np

from offerkit.core.filter.base import DynamicFilter, Slots
from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.place.budget import Budget
from offerkit.core.place.free import cheapest
from offerkit.core.place.goal import Goal
from offerkit.core.place.shortfall import shortfall
from offerkit.core.place.transaction import Transaction
from offerkit.core.place.view import View
from offerkit.core.state.asks import Ask, Assignment
from offerkit.core.state.attributes import Mask
from offerkit.core.state.capacity import Capacity
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.table import Costs, Matrix, Rows

_IN_USE = -1.0  # Below any shortfall, so that a gang holds as few nodes as it can.


class EmptiedView(View):
    """Each node has all its room, and the rules apply as they do now. Least shortfall first."""

    def _ceiling(self) -> Matrix:
        return self.cluster.table.columns.total.copy()

    def _capacity(self, node: NodeState) -> Capacity:
        capacity = node.total()
        for ask, assignment in node.planned:
            capacity.take(ask.demand, assignment.gpus, assignment.ports, assignment.grants)
        return capacity

    def _ranked(self, ask: Ask, among: Mask, most: int) -> tuple[Rows, Costs]:
        """The rows that may have room, and the cost of each."""
        columns, demand = self.cluster.table.columns, ask.demand
        rows = columns.fitting(self.room, demand, among).nonzero()[0]
        if not rows.size:
            return rows, np.zeros(0)
        in_use = (self.room[:, rows] != columns.total[:, rows]).any(axis=0)
        return rows, np.where(in_use, _IN_USE, self._costs(ask, rows, most))

    def _costs(self, ask: Ask, rows: Rows, most: int) -> Costs:
        """What each row lacks for as many as it would hold."""
        columns, demand = self.cluster.table.columns, ask.demand
        left = [self.room[columns.index[name]][rows] for name in demand.amounts]
        fit = np.min([room // n for room, n in zip(left, demand.amounts.values(), strict=True)], 0)
        return shortfall(columns, demand, rows, np.minimum(fit, most))

    def fill(self, ask: Ask, count: int, slots: Slots) -> list[Assignment]:
        demand, placed = ask.demand, list[Assignment]()
        while len(placed) < count:
            self.transaction.flush()
            passing, batch, _ = self.pipeline.passing_for_batch(ask, self.filters(ask))
            batch, found = min(batch, count - len(placed)), list[Assignment]()
            most = min(count - len(placed), int(slots.max(initial=0)))
            rows, costs = self._ranked(ask, passing & (slots > 0), most)
            if not (rows.size and batch):
                break
            for _, row in cheapest(rows, costs, batch):
                node = self.cluster.table.columns.rows[row]
                capacity = self._capacity(node)
                while len(found) < batch and slots[row] and capacity.fits(demand):
                    gpus, grants = capacity.choose(demand, capacity.tightest_devices(demand))
                    ports = capacity.first_ports(demand, self.goal.ports)
                    found.append(Assignment(node, gpus, ports, grants))
                    capacity.take(demand, gpus, ports, grants)
                    slots[row] -= 1
                if len(found) == batch:
                    break
                slots[row] = 0  # Its devices or ports allow fewer than its columns said.
            self.transaction.add(ask, found)
            self._took(ask, found)
            placed += found
        return placed

    def rows(self, ask: Ask, among: Mask, budget: Budget) -> list[int]:
        rows, costs = self._ranked(ask, among & self.pipeline.passing(ask, self.filters(ask)), 1)
        ordered: list[int] = rows[costs.argsort(kind="stable")].tolist()
        return ordered

    def ways(self, ask: Ask, node: NodeState, budget: Budget) -> Iterator[Assignment]:
        return self._ways_in(ask, node, self._capacity(node))


class VacantView(EmptiedView):
    """Nothing runs anywhere or counts against a limit, and some filters are waived."""

    def __init__(
        self, cluster: ClusterState, pipeline: Pipeline, waived: dict[Ask, list[DynamicFilter]]
    ) -> None:
        super().__init__(cluster, pipeline, ~cluster.table.columns.only([]))
        self._waived = waived

    def begin(self, transaction: Transaction, goal: Goal) -> None:
        assume = self.cluster.assume
        levels = {level for ask in goal.asks for level in ask.run.queue.chain}
        transaction.on_undo(*map(assume.unused, levels), *assume.vacant(goal.asks))
        super().begin(transaction, goal)

    def filters(self, ask: Ask) -> list[DynamicFilter]:
        return [each for each in super().filters(ask) if each not in self._waived.get(ask, ())]
