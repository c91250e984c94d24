"""The policies `binpack` and `spread`."""

from itertools import repeat

import numpy as np

from offerkit.core.score.policy import CapacityView, Walk, walk_by_taking
from offerkit.core.score.stranding import Stranding
from offerkit.core.state.capacity import Capacity, Demand, Devices
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.table import Costs, NodeTable, Rows
from offerkit.model.resources import GPU
from offerkit.model.settings import DEFAULT_WEIGHTS, ScoringSettings

_STAYS_BEST = repeat(-np.inf)
_FEW_ROWS = 8  # Up to this, scoring each node beats starting numpy.


class Leftover:
    """`binpack` takes the node left with the least, and `spread` the one left with the most."""

    def __init__(self, table: NodeTable, settings: ScoringSettings) -> None:
        self._packs = settings.policy != "spread"
        self._table = table
        self._stranding = Stranding(table, remainders=True)
        self._weights = DEFAULT_WEIGHTS | settings.weights
        self.version = -1
        self._factors: list[tuple[str, float]] = []

    def prepare(self) -> None:
        columns = self._table.columns
        if self.version != self._table.version:
            self.version = self._table.version
            self._stranding.prepare()
            scale = (1 if self._packs else -1) / (sum(self._weights.values()) or 1)
            most = columns.total.max(axis=1, initial=0).tolist()
            largest = dict(zip(columns.index, most, strict=True))
            self._factors = [
                (name, scale * weight / largest[name])
                for name, weight in self._weights.items()
                if weight and largest.get(name)
            ]

    def costs(self, demand: Demand, rows: Rows, view: CapacityView) -> Costs:
        columns = self._table.columns
        if len(rows) <= _FEW_ROWS:
            nodes = map(columns.rows.__getitem__, rows.tolist())
            return np.array([self.cost(demand, node, view.of(node)) for node in nodes])
        index, amounts = columns.index, demand.amounts
        terms = [
            (view.matrix[index[name]].take(rows) - amounts.get(name, 0)) * factor
            for name, factor in self._factors
        ]
        costs = sum(terms[1:], terms[0]) if terms else np.zeros(len(rows))
        if GPU in amounts or not self._packs:
            return costs
        return self._stranding.costs(demand, rows, view, costs)

    def cost(self, demand: Demand, node: NodeState, capacity: Capacity) -> float:
        cost, free, amounts = 0.0, capacity.amounts, demand.amounts
        for name, factor in self._factors:
            cost += (free.get(name, 0) - amounts.get(name, 0)) * factor
        if GPU in amounts or not self._packs:
            return cost
        return self._stranding.cost(demand, node, capacity, cost)

    def devices(self, demand: Demand, node: NodeState, capacity: Capacity) -> Devices:
        return capacity.tightest_devices(demand)

    def walk(self, demand: Demand, node: NodeState, capacity: Capacity, most: int) -> Walk:
        # Without GPUs, a node stops being the best once what its free GPUs can spare is taken.
        if self._packs and (GPU in demand.amounts or not self._stranding.possible):
            return zip(_STAYS_BEST, capacity.tightest_in_turn(demand, most), strict=False)
        return walk_by_taking(self, demand, node, capacity, most)
