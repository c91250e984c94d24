"""Which of the nodes that fit is best. The lowest cost wins."""

from typing import NamedTuple, Protocol

import numpy as np

from offerkit.core.nodes import NodeState
from offerkit.core.room import Demand, Devices, Room
from offerkit.core.table import Columns, Costs, NodeTable, Rows
from offerkit.model.settings import DEFAULT_WEIGHTS, ScoringSettings


class View(NamedTuple):
    """The room that one ask may use: what is open, and all of the nodes whose hold it may take."""

    columns: Columns
    lifted: frozenset[NodeState]

    def room(self, node: NodeState) -> Room:
        return node.room if node in self.lifted else node.open


class Policy(Protocol):
    """Costs span about 1, so that preferences weigh the same under every policy."""

    # Placing on the best node leaves it the best, so it can be filled without another look.
    fills: bool

    def prepare(self) -> None:
        """Comes before each cycle, with the table in sync. Nothing else changes what it knows."""

    def costs(self, demand: Demand, rows: Rows, view: View) -> Costs: ...

    def cost(self, demand: Demand, node: NodeState, room: Room) -> float:
        """What `costs` would say of one node, now that its room has changed."""

    def devices(self, demand: Demand, node: NodeState, room: Room) -> Devices: ...


class Leftover:
    """`binpack` takes the node left with the least, and `spread` the one left with the most."""

    def __init__(self, table: NodeTable, settings: ScoringSettings) -> None:
        self.fills = settings.policy != "spread"
        self._table = table
        self._weights = DEFAULT_WEIGHTS | settings.weights
        self._version = -1
        self._factors: list[tuple[str, float]] = []

    def prepare(self) -> None:
        table = self._table
        if self._version != table.version:
            self._version = table.version
            scale = (1 if self.fills else -1) / (sum(self._weights.values()) or 1)
            largest = dict(
                zip(table.column, table.total.max(axis=1, initial=0).tolist(), strict=True)
            )
            self._factors = [
                (name, scale * weight / largest[name])
                for name, weight in self._weights.items()
                if weight and largest.get(name)
            ]

    def costs(self, demand: Demand, rows: Rows, view: View) -> Costs:
        costs = np.zeros(len(rows))
        for name, factor in self._factors:
            free = view.columns[self._table.column[name]].take(rows)
            costs += (free - demand.amounts.get(name, 0)) * factor
        return costs

    def cost(self, demand: Demand, node: NodeState, room: Room) -> float:
        cost = 0.0
        for name, factor in self._factors:
            cost += (room.amounts.get(name, 0) - demand.amounts.get(name, 0)) * factor
        return cost

    def devices(self, demand: Demand, node: NodeState, room: Room) -> Devices:
        return room.tightest_devices(demand)
