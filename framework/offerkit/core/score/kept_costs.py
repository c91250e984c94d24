"""Each shape's cost on every node, kept between asks so that only changed rows are scored anew."""

from functools import lru_cache

import numpy as np

from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.score.policy import CapacityView, Policy
from offerkit.core.state.attributes import Mask
from offerkit.core.state.capacity import Demand
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.table import Costs, Rows

_CACHE_BYTES = 16 << 20
_FEW_NODES = 24  # Up to this, looking at each changed node beats a scan.


class _Kept:
    __slots__ = ("costs", "writes")

    def __init__(self, demand: Demand) -> None:
        self.costs: Costs | None = None
        self.writes: int | None = None  # `Columns.writes`, when the shape was last asked for.


class KeptCosts:
    def __init__(self, cluster: ClusterState, filters: Pipeline) -> None:
        self._cluster = cluster
        self._filters = filters
        self._basis: object = None

    def of(self, demand: Demand, policy: Policy) -> Costs | None:
        """The policy's cost of one executor in each row's unreserved room. Do not change it.

        It is infinite unless the row passes the static filters and has the room.
        `None` if much has changed since the shape was last asked for, as a scan is quicker then.
        """
        table = self._cluster.table
        columns = table.columns
        basis = (table.version, self._cluster.settings, policy, policy.version)
        if self._basis != basis:
            most = _CACHE_BYTES // (8 * max(len(columns.rows), 1024))
            self._basis, self._kept = basis, lru_cache(most)(_Kept)
        kept = self._kept(demand)
        changed = None if kept.writes is None else columns.written_since(kept.writes)
        kept.writes = columns.writes
        if changed is None or len(changed) > _FEW_NODES:
            kept.costs = None
            return None
        usable = self._filters.eligibility(demand.shape).mask
        if kept.costs is None:
            kept.costs = np.full(len(columns.rows), np.inf)
            rows = columns.fitting(columns.unreserved, demand, usable).nonzero()[0]
        else:
            rows = _forget(kept.costs, changed, demand, usable)
        if rows.size:
            view = CapacityView(columns.unreserved, frozenset())
            kept.costs[rows] = policy.costs(demand, rows, view)
        return kept.costs


def _forget(costs: Costs, changed: set[NodeState], demand: Demand, usable: Mask) -> Rows:
    """Makes the costs of these nodes infinite, and returns the rows of those that fit."""
    rows = []
    for node in changed:
        costs[node.row] = np.inf
        if node.unreserved.fits(demand) and usable[node.row]:
            rows.append(node.row)
    return np.array(rows, np.intp)
