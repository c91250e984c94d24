"""When each node may have room for a gang's members: by time limits, or else by tenants' ages."""

import math
from copy import copy

import numpy as np

from offerkit.core.reserve.clashing import Clashing
from offerkit.core.state.asks import Allocation, Ask
from offerkit.core.state.attributes import Mask
from offerkit.core.state.capacity import Demand
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.table import Costs
from offerkit.model.resources import GPU, add_amounts

NOT_SOON = 1e10  # Seconds that put a node behind any that a limit or an age speaks for.
_LEAST_LEFT = 3600.0  # Work that has only just begun is not about to end.
_KEPT = 16


class FreeTimes:
    """For up to `most` executors of one demand on each node. Rows follow their node's changes."""

    def __init__(self, cluster: ClusterState, demand: Demand, most: int, lender: str | None):
        self._cluster = cluster
        self._demand, self._most, self._lender = demand, most, lender
        rows = len(cluster.table.columns.rows)
        self._stamps = np.full(rows, -1)
        self._cells = np.zeros((5, rows))
        # Of those that must leave: the last time limit, and the first start of any without one.
        self.ends, self.began = self._cells[:2]
        self.foreign = self._cells[2]  # 1 where our own executors' ends would not do.
        self.lacks = self._cells[3]  # Now, as shares of the node.
        self.gang = self._cells[4]  # The sequence of the gang that leaves last, or 0.
        self.sole_queue = np.full(
            rows, "", object
        )  # The path of its queue, if only one must leave.

    def refresh(self) -> None:
        columns = self._cluster.table.columns
        for row in (columns.stamps != self._stamps).nonzero()[0].tolist():
            self._cells[:, row], self.sole_queue[row] = self._cells_of(columns.rows[row])
        self._stamps[:] = columns.stamps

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
            _free(lacking, demand.amounts)
        for each in node.allocations.values():
            if self._lender and each.attempt.borrowed == self._lender:
                _free(lacking, each.amounts)
            else:
                staying.append(each)
        lacks = sum(amount / (total.get(name) or 1) for name, amount in lacking.items())
        ends, began, gang, queues = -math.inf, math.inf, 0, []
        for each in sorted(staying, key=_leaving_order) if lacking else ():
            if _free(lacking, each.amounts):
                start, limit = each.attempt.start, each.ask.max_hold_time
                ends, began = (ends, start) if limit is None else (start + limit, began)
                gang = each.ask.run.record.sequence if each.ask.gang else 0
                queues.append(each.ask.run.queue.path)
                if not lacking:
                    break
        return (ends, began, bool(lacking), lacks, gang), queues[0] if len(queues) == 1 else ""


def _leaving_order(each: Allocation) -> tuple[bool, float, str]:
    start, limit = each.attempt.start, each.ask.max_hold_time
    return (limit is None, -start if limit is None else start + limit, each.attempt.id)


def _free(lacking: dict[str, int], amounts: dict[str, int]) -> bool:
    """Takes amounts that are freed off what is lacking. Returns whether that was anything."""
    freed = lacking.keys() & amounts.keys()
    for name in freed:
        lacking[name] -= amounts[name]
        if lacking[name] <= 0:
            del lacking[name]
    return bool(freed)


class FreeTimesCache:
    """Gangs of one shape share their times, since working out every row is dear."""

    def __init__(self, cluster: ClusterState) -> None:
        self._cluster = cluster
        self._kept: dict[tuple[object, ...], FreeTimes] = {}

    def of(self, ask: Ask, most: int) -> FreeTimes:
        cluster, run = self._cluster, ask.run.record.id
        lender = run if run in cluster.accounts.borrowed else None
        key = (cluster.table.version, ask.group.shape.resources, most, lender)
        times = self._kept.pop(key, None) or FreeTimes(cluster, ask.demand, most, lender)
        if len(self._kept) >= _KEPT:
            del self._kept[next(iter(self._kept))]
        self._kept[key] = times
        times.refresh()
        return times
