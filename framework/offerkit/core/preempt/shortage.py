"""Which resources a preemptor is short of. Guarantees are judged in those alone."""

from collections import Counter
from copy import copy

import numpy as np

from offerkit.core.place.bounds import ROUNDING
from offerkit.core.place.goal import Goal
from offerkit.core.state.asks import Ask
from offerkit.core.state.attributes import Mask
from offerkit.core.state.capacity import GPU_SHARE, PORTS, subject_of
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.devices.serving import UNMET
from offerkit.core.state.limit_holds import charge_of, limits_on
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.queues import APPLICATIONS, resource_in
from offerkit.model.resources import GPU, add_amounts


class Shortage:
    """Those of which a planned node, or a limit, had too little before anything was evicted."""

    def __init__(self, cluster: ClusterState, goal: Goal) -> None:
        columns = cluster.table.columns
        self._index, self._free = columns.index, columns.available.copy()
        limits = limits_on(goal.asks[0], cluster.clock.now)
        self._limits = [limit for limit in limits if limit.counted != APPLICATIONS]
        self._least = goal.charge
        self._unserved: dict[object, Mask] = {}  # By shape: where no free device suits it.
        for ask in (ask for ask in goal.asks if GPU in ask.charge):
            if (ranks := columns.device_ranks(ask.demand, ~columns.only([]))) is not None:
                self._unserved[ask.group.shape] = ranks == UNMET
        self.clear()

    def clear(self) -> None:
        """Takes out all that is planned."""
        self._planned: Counter[tuple[str, NodeState]] = Counter()
        self._charge: dict[str, int] = {}
        self._lacking: Counter[str] = Counter()  # The nodes that are short of each resource.

    def afresh(self) -> "Shortage":
        """One from the same moment, with nothing planned."""
        other = copy(self)
        other.clear()
        return other

    def count(self, ask: Ask, node: NodeState, sign: int) -> None:
        """Takes in one planned executor, or with -1 takes it out."""
        add_amounts(self._charge, charge_of(ask.charge, node.node), sign)
        if self._unserved and (unserved := self._unserved.get(ask.group.shape)) is not None:
            self._lacking[GPU] += sign * int(unserved[node.row])
        for name, amount in ask.demand.columns.items():
            free = int(self._free[self._index[name], node.row])
            if name == GPU_SHARE:
                self._lacking[GPU] += sign * (amount > free)
            elif name != PORTS:
                before, self._planned[name, node] = (
                    self._planned[name, node],
                    self._planned[name, node] + sign * amount,
                )
                lacks = (self._planned[name, node] > max(free, 0)) - (before > max(free, 0))
                self._lacking[subject_of(name)] += lacks

    def total(self, name: str) -> int:
        """What the preemptor takes: all that its gang must, or all that is planned."""
        return max(self._least.get(name, 0), self._charge.get(name, 0))

    def certain(self, goal: Goal, eligible: list[Mask]) -> frozenset[str]:
        """Those that every plan would be short of. `eligible` has the nodes for each kind."""
        lacking = set()
        asked = {name for ask in goal.asks for name in ask.demand.columns} - {GPU_SHARE, PORTS}
        for name in asked & self._index.keys():
            free, left_out = np.maximum(self._free[self._index[name]], 0), 0
            for ask, count, nodes in zip(goal.asks, goal.counts, eligible, strict=True):
                if amount := ask.demand.columns.get(name):
                    left_out += max(count - np.minimum(free[nodes] // amount, count).sum(), 0)
            if left_out > goal.spare or free.sum(dtype=float) * ROUNDING < goal.total.get(name, 0):
                lacking.add(subject_of(name))
        return self.resources() | lacking

    def resources(self) -> frozenset[str]:
        short = [name for name, nodes in self._lacking.items() if nodes > 0]
        short += (resource_in(e.counted) for e in self._limits if self.total(e.counted) > e.left)
        return frozenset(short)
