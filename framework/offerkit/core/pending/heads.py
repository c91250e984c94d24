"""The waiting classes as rows of numbers, so that thousands are compared or ranked at once."""

from collections.abc import Hashable, Iterator
from functools import reduce
from operator import and_
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offerkit.core.place.bounds import ROUNDING
from offerkit.core.state.asks import HEAD_START, Ask, EquivalenceClass, Order
from offerkit.core.state.capacity import GPU_SHARE, WHOLE_GPUS
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.table import Matrix
from offerkit.model.resources import CPU, GPU, MEMORY

Slots = NDArray[np.intp]

WAKE_ON = (CPU, MEMORY, WHOLE_GPUS, GPU_SHARE)
SUMMED = (CPU, MEMORY, GPU)
NEVER = np.iinfo(np.int64).max
FEW_CLASSES = 16  # Up to this, looking at each class beats comparing all at once.

# The first four are the `Order` of the class's first ask.
_HEAD = np.dtype(
    [
        ("negated_priority", np.int64),
        ("share", float),
        ("sequence", np.int64),
        ("place", np.int64),
        ("queue", np.intp),
        ("open", bool),
        ("gang", bool),
        ("bounded", bool),
        ("large", bool),
        ("possible", bool),
        ("reserving", bool),
        ("since", float),  # These two are for a `short-first` queue, and 0 in any other.
        ("span", float),
    ],
    align=True,
)


def order_keys(rows: NDArray[np.void]) -> list[NDArray[np.void]]:
    """The keys with which `np.lexsort` sorts rows by `Order`."""
    return [rows[name] for name in reversed(Order._fields)]


class Heads:
    """Each class has a slot, which another may take once it has closed."""

    def __init__(self, cluster: ClusterState) -> None:
        self._cluster, self._table = cluster, cluster.table
        self._aged_at: float | None = None
        self.version = 0  # Rises when a row is written.
        # No array: the collector cannot see into one, and would never free a core that is dropped.
        self.classes: list[Any] = []
        self.needs = np.empty((0, len(WAKE_ON)), np.int64)  # The room that wakes a parked class.
        self.totals = np.empty((0, len(SUMMED)))  # What a parked gang needs in all, or zeros.
        self._rows = np.empty(0, _HEAD)
        self._spare: list[int] = []
        self.stale: set[EquivalenceClass] = set()  # Their rows are written before the next read.
        self._in_order: Slots | None = None

    def open(self, key: Hashable, first: Ask) -> EquivalenceClass:
        if not self._spare:
            known, extra = len(self.classes), len(self.classes) + 16
            self._spare = list(reversed(range(known, known + extra)))
            self.classes += [None] * extra
            self.needs = np.vstack([self.needs, np.full((extra, len(WAKE_ON)), NEVER)])
            self.totals = np.vstack([self.totals, np.zeros((extra, len(SUMMED)))])
            self._rows = np.concatenate([self._rows, np.zeros(extra, _HEAD)])
        opened = EquivalenceClass(key, self._spare.pop(), first)
        self.classes[opened.slot], self.totals[opened.slot] = opened, 0
        return opened

    def at(self, slots: Slots) -> list[EquivalenceClass]:
        classes = self.classes
        return [classes[slot] for slot in slots.tolist()]

    def close(self, equivalents: EquivalenceClass) -> None:
        slot = equivalents.slot
        self.classes[slot], self.needs[slot, 0] = None, NEVER
        self._rows["open"][slot], self._in_order = False, None
        self._spare.append(slot)
        self.stale.discard(equivalents)

    @property
    def rows(self) -> NDArray[np.void]:
        rows = self.unaged_rows
        if self._cluster.queues.short_first and self._aged_at != (now := self._cluster.clock.now):
            self._aged_at, self._in_order = now, None
            waits, span = -(now - rows["since"] + HEAD_START), rows["span"]
            np.divide(waits, span, out=rows["share"], where=span > 0)
        return rows

    @property
    def unaged_rows(self) -> NDArray[np.void]:
        """`rows`, in which the `share` of a `short-first` queue's class may be out of date."""
        for each in self.stale:
            head, self._in_order = each.asks[0], None
            kind = (each.gang is not None, each.bounded > 0, each.large, each.possible)
            times = (head.run.record.in_line_since, head.span) if each.queue.short_first else (0, 0)
            self._rows[each.slot] = (
                *head.order,
                each.queue.number,
                True,
                *kind,
                head.reserving,
                *times,
            )
            self._aged_at, self.version = None, self.version + 1
        self.stale.clear()
        return self._rows

    def with_room_on(self, nodes: list[NodeState], among: Slots | None = None) -> Slots:
        """The parked classes that one of these nodes may have room for."""
        columns = self._table.columns
        slots = self._within(columns.available, nodes, among)
        if len(slots) > FEW_CLASSES and self.totals[slots].any():
            slots = self._with_enough_in_all(slots)
        lent = self._cluster.settings.reservations.lend
        if len(slots) <= FEW_CLASSES or lent or not any(node.reservation for node in nodes):
            return slots
        # Reserved room serves only its holder, its holder's queue, and backfill.
        rows = self.rows[slots]
        kept = rows["gang"] | rows["bounded"]
        for number in {n.reservation.lead.run.queue.number for n in nodes if n.reservation}:
            kept |= rows["queue"] == number
        return np.union1d(slots[kept], self._within(columns.unreserved, nodes, slots))

    def _with_enough_in_all(self, slots: Slots) -> Slots:
        """Leaves out the gangs for which all the room that they may use does not add up."""
        columns, rows = self._table.columns, self.rows[slots]
        summed = [columns.index[name] for name in SUMMED]
        may_use = rows["bounded"] | (rows["span"] > 0)
        if groups := self._cluster.holds.reservations.values():
            may_use |= rows["negated_priority"] < -min(group.lead.priority for group in groups)
            may_use |= rows["sequence"] < max(group.yields_below for group in groups)
        reserved_too, unreserved = (
            room[summed].clip(0).sum(axis=1, dtype=float) * ROUNDING
            for room in (columns.available, columns.unreserved)
        )
        supply = np.where(may_use[:, None], reserved_too, unreserved)
        enough: Slots = slots[(self.totals[slots] <= supply).all(axis=1)]
        return enough

    def fewest_nodes(self, slots: Slots) -> NDArray[np.float64]:
        """For each parked gang, a number of nodes that it needs at least."""
        columns = self._table.columns
        largest = columns.total[[columns.index[name] for name in SUMMED]].max(axis=1, initial=1)
        parts = self.totals.take(slots, axis=0) / largest / ROUNDING
        fewest: NDArray[np.float64] = reduce(np.maximum, parts.T)
        return fewest

    def _within(self, matrix: Matrix, nodes: list[NodeState], among: Slots | None) -> Slots:
        index = self._table.columns.index
        most = matrix[:, [node.row for node in nodes]].max(axis=1, initial=0)
        needs = self.needs if among is None else self.needs.take(among, axis=0)
        # Column by column, as numpy is slow to reduce many short rows.
        met = (need <= most[index[name]] for need, name in zip(needs.T, WAKE_ON, strict=True))
        found: Slots = reduce(and_, met).nonzero()[0]
        return found if among is None else among[found]

    def in_order(self, only_possible: bool = False) -> Iterator[EquivalenceClass]:
        """The classes by their first ask."""
        rows = self.rows
        if self._in_order is None:
            slots = rows["open"].nonzero()[0]
            self._in_order = slots[np.lexsort(order_keys(rows[slots]))]
        slots = self._in_order
        return map(
            self.classes.__getitem__, slots[rows["possible"][slots]] if only_possible else slots
        )
