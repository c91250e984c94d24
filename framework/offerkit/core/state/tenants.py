"""Our executors on all nodes as columns, so that a question about every node takes no loop."""

import math
from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from offerkit.core.state.asks import Allocation
from offerkit.core.state.nodes import NO_ROW, NodeState
from offerkit.core.state.table import Columns, Matrix, NodeTable, Rows

Entries = NDArray[np.intp]

_SPARE_ENTRIES = 1024


def leaving_order(each: Allocation) -> tuple[bool, float, str]:
    """Those with a time limit by its end, and then the youngest."""
    start, limit = each.attempt.start, each.ask.max_hold_time
    return (limit is None, -start if limit is None else start + limit, each.attempt.id)


class Tenants:
    """Each allocation has an entry, and a node's entries follow each other in `leaving_order`.

    A node whose allocations have changed gets new entries at the end. Call `sync` before reading.
    """

    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self._released = 0
        self._clear(table.columns)

    def _clear(self, columns: Columns) -> None:
        self._columns, rows = columns, len(columns.rows)
        # For each row.
        self._stamps = np.full(rows, -1)
        self.first: Entries = np.zeros(rows, np.intp)
        self.count = np.zeros(rows, np.intp)
        self.plain = np.zeros(rows, bool)  # Its `available` amounts and its tenants' say it all.
        self._known: dict[NodeState, tuple[list[Allocation], bool]] = {}  # And if any has parts.
        # For each entry.
        self.allocations: list[Allocation] = []
        self.rows: Rows = np.zeros(0, np.intp)  # `NO_ROW` if it is out of date.
        self.batches = np.zeros(0, np.intp)
        # For each batch: the executors of one ask that started together, and take alike.
        self._numbers: dict[Hashable, int] = {}
        self.samples: list[Allocation] = []  # One of them, which may have ended.
        self.amounts: Matrix = np.zeros((len(columns.index), 0), np.int64)
        self.starts = np.zeros(0)
        self.limits = np.zeros(0)  # Its `max_hold_time`, or infinity.

    def entry_of(self, allocation: Allocation) -> int:
        """The entry of one that is on a node of the table."""
        return self.allocations.index(allocation, int(self.first[allocation.node.row]))

    def sync(self) -> "Tenants":
        """Follows the nodes that have changed."""
        columns = self._table.columns
        crowded = len(self.allocations) > 3 * self.count.sum() + _SPARE_ENTRIES
        if crowded or columns.index != self._columns.index:
            self._clear(columns)
        elif columns is not self._columns:
            self._follow_layout(columns)
        changed = (columns.stamps != self._stamps).nonzero()[0]
        self._stamps[changed] = columns.stamps[changed]
        nodes = [columns.rows[row] for row in changed.tolist()]
        if moved := [node for node in nodes if self._has_moved(node)]:
            self._enter(moved)
        self.plain[changed] = [not (self._known[n][1] or _is_unusual(n)) for n in nodes]
        return self

    def forget_ended(self, released: int, live: int) -> None:
        """Starts afresh once enough has ended to pay for that, since an entry keeps a whole run.

        `sync` cannot see to it: nobody calls it while nothing waits. `released` only grows.
        """
        if released - self._released > live + len(self._stamps):
            self._released = released
            self._clear(self._columns)

    def _has_moved(self, node: NodeState) -> bool:
        known = self._known.get(node)
        return known is None or known[0] != list(node.allocations.values())

    def _follow_layout(self, columns: Columns) -> None:
        old, self._columns = self._columns, columns
        now = np.array([*(node.row for node in old.rows), NO_ROW], np.intp)
        self.rows = now[self.rows]  # `NO_ROW` picks the last.
        for row in (now[:-1] == NO_ROW).nonzero()[0].tolist():
            self._known.pop(old.rows[row], None)
        self._stamps = columns.carried(old, self._stamps, -1)
        self.first, self.count = (columns.carried(old, a, 0) for a in (self.first, self.count))
        self.plain = columns.carried(old, self.plain, False)

    def _enter(self, nodes: list[NodeState]) -> None:
        entered: list[Allocation] = []
        for node in nodes:
            here = list(node.allocations.values())
            self._known[node] = here, any(a.ask.demand.share or a.ask.demand.claims for a in here)
            entered += sorted(here, key=leaving_order)
        rows = np.array([node.row for node in nodes], np.intp)
        counts = np.array([len(node.allocations) for node in nodes], np.intp)
        self.rows[np.isin(self.rows, rows, kind="table")] = NO_ROW
        self.first[rows] = len(self.allocations) + counts.cumsum() - counts
        self.count[rows] = counts
        self.allocations += entered
        self.rows = np.concatenate([self.rows, rows.repeat(counts)])
        self.batches = np.concatenate([self.batches, self._batches_of(entered)])

    def _batches_of(self, allocations: list[Allocation]) -> Entries:
        numbers, known = self._numbers, len(self.samples)
        keys = [(a.ask, a.attempt.start, len(a.attempt.grants)) for a in allocations]
        for key, sample in dict(zip(keys, allocations, strict=True)).items():
            if key not in numbers:
                numbers[key] = len(self.samples)
                self.samples.append(sample)
        if new := self.samples[known:]:
            cells = [[a.ask.demand.amounts.get(n, 0) for a in new] for n in self._columns.index]
            limits = (a.ask.max_hold_time for a in new)
            self.amounts = np.hstack([self.amounts, np.array(cells, np.int64)])
            self.starts = np.append(self.starts, [a.attempt.start for a in new])
            self.limits = np.append(self.limits, [math.inf if t is None else t for t in limits])
        return np.array([numbers[key] for key in keys], np.intp)


def _is_unusual(node: NodeState) -> bool:
    assumed = node.planned or node.departing or node.seen_by
    return bool(assumed or node.nominated or node.returning or node.inventory)
