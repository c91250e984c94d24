"""When each node may have room for a gang's members: by time limits, or else by tenants' ages."""

import math
from copy import copy

import numpy as np
from numpy.typing import NDArray

from offerkit.core.place.shortfall import TIMES_COMPARED, shortfall
from offerkit.core.reserve.clashing import Clashing
from offerkit.core.reserve.leaving import subtract_freed, who_must_leave
from offerkit.core.state.asks import Ask
from offerkit.core.state.attributes import Mask
from offerkit.core.state.capacity import Demand, demand_of
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.table import Costs, Rows
from offerkit.model.resources import GPU, MAX_AMOUNT, MILLI, add_amounts
from offerkit.model.shapes import make_shape

NOT_SOON = 1e10  # Seconds that put a node behind any that a limit or an age speaks for.
_LEAST_LEFT = 3600.0  # Work that has only just begun is not about to end.
_KEPT = 64
FEW_ROWS = 48  # Up to this, a loop beats columns.


class FreeTimes:
    """For up to `most` executors of one demand on each node. Rows follow their node's changes."""

    def __init__(self, cluster: ClusterState, demand: Demand, most: int, lender: str | None):
        self._cluster = cluster
        self._demand, self._most, self._lender = demand, most, lender
        self._columns = cluster.table.columns
        rows = len(self._columns.rows)
        self._take_over(np.full(rows, -1), np.zeros((5, rows)), np.full(rows, "", object))

    def _take_over(self, stamps: Rows, cells: Costs, sole_queue: NDArray[np.object_]) -> None:
        self._stamps, self._cells = stamps, cells
        # Of those that must leave: the last time limit, and the first start of any without one.
        self.ends, self.began = self._cells[:2]
        self.foreign = self._cells[2]  # 1 where our own executors' ends would not do.
        self.lacks = self._cells[3]  # Now, as shares of the node.
        self.gang = self._cells[4]  # The sequence of the gang that leaves last, or 0.
        self.sole_queue = sole_queue  # The path of its queue, if only one must leave.

    def refresh(self, among: Mask | bool = True) -> None:
        old, columns = self._columns, self._cluster.table.columns
        if columns is not old:
            self._columns = columns
            self._take_over(
                columns.carried(old, self._stamps, -1),
                columns.carried(old, self._cells, 0),
                columns.carried(old, self.sole_queue, ""),
            )
        rows = ((columns.stamps != self._stamps) & among).nonzero()[0]
        self._stamps[rows] = columns.stamps[rows]
        if len(rows) > FEW_ROWS and self._goes_by_amounts():
            plain = self._cluster.tenants.sync().plain[rows]
            self._refresh_at_once(rows[plain])
            rows = rows[~plain]
        for row in rows.tolist():
            self._cells[:, row], self.sole_queue[row] = self._cells_of(columns.rows[row])

    def _goes_by_amounts(self) -> bool:
        known = self._demand.amounts.keys() <= self._columns.index.keys()
        small = max(self._demand.amounts.values()) * self._most <= MAX_AMOUNT
        return known and small and not (self._lender or self._demand.claims)

    def _refresh_at_once(self, rows: Rows) -> None:
        """As `_cells_of` for each of these plain rows. Their first tenants leave, then the next."""
        columns, tenants, amounts = self._columns, self._cluster.tenants, self._demand.amounts
        places = [columns.index[name] for name in amounts]
        sizes, total = np.array(list(amounts.values()))[:, None], columns.total[places][:, rows]
        # A resource that a node does not name sets no bound, and one that it has none of does.
        named = total > 0
        for place, at in np.argwhere(~named).tolist():
            named[place, at] = list(amounts)[place] in columns.rows[rows[at]].node.resources
        times = (total // sizes).min(axis=0, where=named & (total < MAX_AMOUNT), initial=self._most)
        lacking = (sizes * times - columns.available[places][:, rows]).clip(0)
        self.lacks[rows] = sum(lacking / np.maximum(total, 1))
        self.ends[rows], self.began[rows] = -math.inf, math.inf
        first, count, theirs = tenants.first[rows], tenants.count[rows], tenants.amounts[places]
        last, leavers = np.zeros_like(rows), np.zeros_like(rows)
        active = np.arange(len(rows))
        for rank in range(count.max(initial=0)):
            active = active[(count[active] > rank) & (lacking[:, active] > 0).any(axis=0)]
            if not active.size:
                break
            batches = tenants.batches[first[active] + rank]
            helps = ((lacking[:, active] > 0) & (theirs[:, batches] > 0)).any(axis=0)
            at, batches = active[helps], batches[helps]
            lacking[:, at] -= theirs[:, batches]
            last[at], leavers[at] = batches, leavers[at] + 1
            starts, limits = tenants.starts[batches], tenants.limits[batches]
            timed = limits < math.inf
            self.ends[rows[at[timed]]] = (starts + limits)[timed]
            self.began[rows[at[~timed]]] = starts[~timed]
        self.foreign[rows] = (lacking > 0).any(axis=0)
        batches, inverse = np.unique(last[leavers > 0], return_inverse=True)
        asks = [tenants.samples[batch].ask for batch in batches.tolist()]
        gangs = np.array([ask.run.record.sequence if ask.gang else 0 for ask in asks])
        queues = np.array([ask.run.queue.path for ask in asks], object)
        self.gang[rows], self.gang[rows[leavers > 0]] = 0, gangs[inverse]
        self.sole_queue[rows[leavers > 0]] = queues[inverse]
        self.sole_queue[rows[leavers != 1]] = ""

    def awaiting(self, others: Clashing) -> "FreeTimes":
        """A copy in which each of these nodes also waits for the executors that are listed."""
        if not others:
            return self
        times = copy(self)
        times.ends, times.began = self.ends.copy(), self.began.copy()
        for node, listed in others.items():
            for start, limit in ((each.attempt.start, each.ask.max_hold_time) for each in listed):
                if limit is None:
                    times.began[node.row] = min(times.began[node.row], start)
                else:
                    times.ends[node.row] = max(times.ends[node.row], start + limit)
        return times

    def left(self) -> Costs:
        """Seconds from now. Work without a limit is taken to go on for as long as it has run."""
        now = self._cluster.clock.now
        left: Costs = np.maximum(self.ends - now, now - self.began + _LEAST_LEFT).clip(0)
        left += self.foreign * NOT_SOON
        return left

    def is_sure(self) -> Mask:
        """The rows whose time is no guess."""
        sure: Mask = (self.began == math.inf) & (self.foreign == 0)
        return sure

    def _cells_of(self, node: NodeState) -> tuple[tuple[float, ...], str]:
        amounts, total = self._demand.amounts, node.node.resources
        times = min([self._most, *(total[n] // a for n, a in amounts.items() if n in total)])
        free = node.balance
        if node.inventory and node.lists_gpus:
            stock = node.stock_without(node.inventory)
            free = free | {GPU: sum(map(stock.free_gpu, node.inventory.gpus))}
        lacking = {name: each * times - free.get(name, 0) for name, each in amounts.items()}
        for ask in node.nominated:
            add_amounts(lacking, {n: a for n, a in ask.demand.amounts.items() if n in amounts})
        lacking = {name: amount for name, amount in lacking.items() if amount > 0}
        staying = []
        for demand in node.returning:
            subtract_freed(lacking, demand.amounts)
        for each in node.allocations.values():
            if self._lender and each.attempt.borrowed == self._lender:
                subtract_freed(lacking, each.amounts)
            else:
                staying.append(each)
        lacks = sum(amount / (total.get(name) or 1) for name, amount in lacking.items())
        leaving = who_must_leave(node, self._demand, times, lacking, staying)
        ends, began, gang, queues = -math.inf, math.inf, 0, []
        for each in leaving.allocations:
            start, limit = each.attempt.start, each.ask.max_hold_time
            ends, began = (ends, start) if limit is None else (start + limit, began)
            gang = each.ask.run.record.sequence if each.ask.gang else 0
            queues.append(each.ask.run.queue.path)
        cells = (ends, began, not leaving.suffices, lacks, gang)
        return cells, queues[0] if len(queues) == 1 else ""


class FreeTimesCache:
    """Gangs of one shape share their times, since working out every row is dear."""

    def __init__(self, cluster: ClusterState) -> None:
        self._cluster = cluster
        self._kept: dict[tuple[object, ...], FreeTimes] = {}

    def likeliest(self, ask: Ask, among: Mask) -> NodeState | None:
        """Where shares run, the node that seems to have room first for one executor.

        It compares those that lack least with those where whole GPUs seem to be free first.
        """
        columns, rows = self._cluster.table.columns, among.nonzero()[0]
        gpus = demand_of(make_shape({GPU: max(ask.demand.whole, 1) * MILLI}))
        lacks = shortfall(columns, ask.demand, rows)
        orders = (lacks, self._of(gpus, 1, None, among).left()[rows])
        near = np.unique([each.argsort(kind="stable")[:TIMES_COMPARED] for each in orders])
        if not near.size:
            return None
        left = self.of(ask, 1, columns.only(columns.rows[row] for row in rows[near])).left()
        return columns.rows[int(rows[near][np.lexsort((lacks[near], left[rows[near]]))[0]])]

    def of(self, ask: Ask, most: int, among: Mask | bool = True) -> FreeTimes:
        """It is right for the rows `among`."""
        run = ask.run.record.id
        lender = run if run in self._cluster.accounts.borrowed else None
        return self._of(ask.demand, most, lender, among)

    def _of(self, demand: Demand, most: int, lender: str | None, among: Mask | bool) -> FreeTimes:
        cluster = self._cluster
        key = (demand.shape.resources, demand.device_needs, most, lender)
        times = self._kept.pop(key, None) or FreeTimes(cluster, demand, most, lender)
        if len(self._kept) >= _KEPT:
            del self._kept[next(iter(self._kept))]
        self._kept[key] = times
        times.refresh(among)
        return times
