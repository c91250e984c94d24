"""Finding places for an ask: filter, score, and take the best."""

import heapq
from typing import NamedTuple

import numpy as np

from offerkit.core.asks import Ask
from offerkit.core.filters import Filters
from offerkit.core.nodes import NO_ROW, NodeState
from offerkit.core.reservations import Reservations
from offerkit.core.room import Devices, NamedPorts, Room
from offerkit.core.scoring import Policy, View
from offerkit.core.table import Costs, Mask, NodeTable, Rows


class Spot(NamedTuple):
    node: NodeState
    gpus: Devices
    ports: NamedPorts


class Planner:
    def __init__(
        self, table: NodeTable, filters: Filters, reservations: Reservations, policy: Policy
    ) -> None:
        self._table = table
        self._filters = filters
        self._reservations = reservations
        self._policy = policy
        self._latest: tuple[Ask, list[Spot]] | None = None
        self._pinned: list[tuple[str, Ask, NodeState]] = []
        self._flags = (False, False)

    def view(self, ask: Ask) -> View:
        table = self._table
        lifted = self._reservations.lifted_for(ask)
        if not lifted:
            return View(table.open, lifted)
        rows = [node.row for node in lifted]
        columns = table.open.copy()
        columns[:, rows] = table.free[:, rows]
        return View(columns, lifted)

    def might_fit(self, ask: Ask, nodes: list[NodeState]) -> bool:
        """A quick look at a few nodes, which can err only towards yes."""
        self._table.sync()
        for node in nodes:
            room = node.room if node.hold and node.hold.yields_to(ask) else node.open
            if node.offered and node.row != NO_ROW and room.fits(ask.demand):
                return True
        return False

    def plan(self, ask: Ask, count: int) -> list[Spot]:
        """Up to `count` spots, as placing one by one would find them.

        They stay taken for later plans until `forget`, which must come before they are launched.
        """
        spots: list[Spot] = []
        # Where each placement changes which nodes pass, they are found one at a time.
        batch = 1 if ask.minds_neighbours else count
        while len(spots) < count:
            self._pin()
            self._latest = (ask, self._plan_batch(ask, batch))
            spots += self._latest[1]
            if len(self._latest[1]) < batch:
                break
        return spots

    def _pin(self) -> None:
        """Enters the latest spots in the books. A plan that no other follows is spared this."""
        if self._latest:
            ask, spots = self._latest
            if not self._pinned:
                neighbours = self._filters.neighbours
                self._flags = (neighbours.changed, neighbours.terms_changed)
            for node, gpus, ports in spots:
                key = f"trial {len(self._pinned)}"
                self._pinned.append((key, ask, node))
                node.trial.append((ask.demand, gpus, ports))
                ask.count_on(node.name, 1)
                self._filters.neighbours.place(key, node.name, ask, ports)
                self._table.touch(node)
            self._latest = None

    def forget(self) -> None:
        """Undoes every plan. The lines sleep on: a trial changes nothing for them."""
        neighbours = self._filters.neighbours
        for key, ask, node in self._pinned:
            node.trial.clear()
            ask.count_on(node.name, -1)
            neighbours.unplace(key)
            self._table.touch(node)
        if self._pinned:
            neighbours.changed, neighbours.terms_changed = self._flags
        self._latest, self._pinned = None, []

    def _plan_batch(self, ask: Ask, count: int) -> list[Spot]:
        passing = self._filters.passing(ask) & self._table.offered
        view = self.view(ask)
        rows = self.fitting(ask, passing, view).nonzero()[0]
        if not rows.size:
            return []
        costs = self._policy.costs(ask.demand, rows, view)
        penalty = self._filters.masks.penalty(ask.group.shape.rules)
        if penalty is not None:
            costs = costs + penalty[rows]
        return self._fill(ask, count, _cheapest(rows, costs, count), view, penalty)

    def fitting(self, ask: Ask, among: Mask, view: View) -> Mask:
        mask = self._table.fitting(view.columns, ask.demand, among)
        if ask.demand.fixed_ports:
            # The columns only count ports, and a hold may keep the very one that is wanted.
            for hold in self._reservations.holds.values():
                mask[hold.node.row] &= view.room(hold.node).fits(ask.demand)
        return mask

    def _fill(
        self, ask: Ask, count: int, heap: list[tuple[float, int]], view: View, penalty: Costs | None
    ) -> list[Spot]:
        demand, policy = ask.demand, self._policy
        most = demand.shape.rules.max_per_node
        planned: dict[int, int] = {}
        spots: list[Spot] = []
        while heap and len(spots) < count:
            row = heap[0][1]
            node = self._table.rows[row]
            room = view.room(node)
            spots.append(self._take(ask, node, room))
            planned[row] = here = planned.get(row, 0) + 1
            if not room.fits(demand) or (most and here + ask.per_node.get(node.name, 0) >= most):
                heapq.heappop(heap)
            elif not policy.fills:
                extra = 0.0 if penalty is None else float(penalty[row])
                heapq.heapreplace(heap, (policy.cost(demand, node, room) + extra, row))
        return spots

    def _take(self, ask: Ask, node: NodeState, room: Room) -> Spot:
        demand = ask.demand
        spot = Spot(node, self._policy.devices(demand, node, room), room.first_ports(demand))
        room.take(demand, spot.gpus, spot.ports)
        self._table.touch(node)
        return spot


def _cheapest(rows: Rows, costs: Costs, count: int) -> list[tuple[float, int]]:
    """The best `count` rows in order. Each takes at least one executor, so no more are needed."""
    if count == 1:
        best = costs.argmin()
        return [(float(costs[best]), int(rows[best]))]
    if len(rows) > count:
        keep = costs <= np.partition(costs, count - 1)[count - 1]
        rows, costs = rows[keep], costs[keep]
    order = costs.argsort(kind="stable")[:count]
    return list(zip(costs[order].tolist(), rows[order].tolist(), strict=True))
