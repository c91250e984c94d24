"""The policies `binpack` and `spread`."""

import numpy as np

from offerkit.core.score.policy import CapacityView
from offerkit.core.state.capacity import Capacity, Demand, Devices
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.table import Costs, NodeTable, Rows
from offerkit.model.settings import DEFAULT_WEIGHTS, ScoringSettings


class Leftover:
    """`binpack` takes the node left with the least, and `spread` the one left with the most."""

    def __init__(self, table: NodeTable, settings: ScoringSettings) -> None:
        self.fills = settings.policy != "spread"
        self._table = table
        self._weights = DEFAULT_WEIGHTS | settings.weights
        self._version = -1
        self._factors: list[tuple[str, float]] = []

    def prepare(self) -> None:
        columns = self._table.columns
        if self._version != self._table.version:
            self._version = self._table.version
            scale = (1 if self.fills else -1) / (sum(self._weights.values()) or 1)
            most = columns.total.max(axis=1, initial=0).tolist()
            largest = dict(zip(columns.index, most, strict=True))
            self._factors = [
                (name, scale * weight / largest[name])
                for name, weight in self._weights.items()
                if weight and largest.get(name)
            ]

    def costs(self, demand: Demand, rows: Rows, view: CapacityView) -> Costs:
        index, amounts = self._table.columns.index, demand.amounts
        terms = [
            (view.matrix[index[name]].take(rows) - amounts.get(name, 0)) * factor
            for name, factor in self._factors
        ]
        return sum(terms[1:], terms[0]) if terms else np.zeros(len(rows))

    def cost(self, demand: Demand, node: NodeState, capacity: Capacity) -> float:
        cost = 0.0
        for name, factor in self._factors:
            cost += (capacity.amounts.get(name, 0) - demand.amounts.get(name, 0)) * factor
        return cost

    def devices(self, demand: Demand, node: NodeState, capacity: Capacity) -> Devices:
        return capacity.tightest_devices(demand)
