"""The search that misses no plan: one executor after another, through every filter, and back."""

from collections.abc import Hashable, Iterator
from functools import partial

import numpy as np

from offerkit.core.filter.base import Slots
from offerkit.core.place.bounds import outlook
from offerkit.core.place.budget import Budget
from offerkit.core.place.goal import Steps
from offerkit.core.place.view import View
from offerkit.core.state.asks import Assignment
from offerkit.core.state.attributes import Mask
from offerkit.core.state.capacity import GPU_SHARE

Planned = tuple[tuple[int, tuple[int, ...]], ...]  # Each executor's kind, and devices that matter.


class Backtracking:
    """Nodes of one class can swap places in any plan, so only one of each is tried.

    With `any_order`, each kind may go next. Without, one kind is chosen, and it keeps off a node
    on which it has led nowhere. That misses nothing only if every filter is monotone.
    """

    def __init__(self, view: View, slots: list[Slots], budget: Budget, any_order: bool) -> None:
        self._view = view
        self._budget = budget
        self._any_order = any_order
        self._allowed = [each > 0 for each in slots]
        self._left = list(view.goal.counts)
        self._steps: Steps = []
        self._numbers: dict[Hashable, int] = {}
        self._start = self._classes_of(slots)
        self._classes = self._start.copy()  # Of the nodes with what is planned on them.
        self._planned: dict[int, Planned] = {}  # By row.
        self._seen: set[Hashable] = set()
        self._cost = (2 + len(slots)) / 4 * (1 + len(self._start) / 2000)

    def _number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def _classes_of(self, slots: list[Slots]) -> Slots:
        view, asks = self._view, self._view.goal.asks
        columns = view.cluster.table.columns
        rows = np.any(self._allowed, axis=0).nonzero()[0]
        traits = [t for ask in asks for each in view.filters(ask) for t in each.traits(ask)]
        table = np.vstack([view.room, *slots, *traits])[:, rows].T.copy()
        shares = any(GPU_SHARE in ask.demand.columns for ask in asks)
        classes = np.full(len(columns.rows), -1)
        for row, cells in zip(rows.tolist(), table, strict=True):
            node = columns.rows[row]
            devices = tuple(node.available.devices) if shares else ()
            stock = node.available.stock
            listed = stock.signature() if stock else None
            unlike = view.evicts or node.reservation or view.goal.ports
            classes[row] = self._number(row if unlike else (cells.tobytes(), devices, listed))
        return classes

    def find(self) -> Steps | None:
        """A plan, which stays in the transaction; or `None`. Raises `GaveUpError`."""
        frames = [self._moves(self._allowed)]
        while frames:
            allowed = next(frames[-1], None)
            if allowed is None:
                frames.pop()
            elif len(self._steps) < self._view.goal.least:
                self._budget.charge(self._cost)
                frames.append(self._moves(allowed))
            elif self._view.accepts(self._steps):
                return list(self._steps)
        return None

    def _moves(self, allowed: list[Mask]) -> Iterator[list[Mask]]:
        """Places one more executor in each way that is new, and yields where the rest may go."""
        view, left = self._view, self._left
        missing = view.goal.least - len(self._steps)
        slots = outlook(view, left, missing, allowed)
        if slots is None:
            return
        kinds = [kind for kind in view.goal.largest_first if left[kind]]
        spare = sum(left) - missing
        # The kind with the fewest choices goes first, or if some may be left out, with the most.
        kinds.sort(key=lambda kind: slots[kind].sum() / left[kind], reverse=spare > 0)
        for kind in kinds:
            tried = False
            for row in view.rows(
                view.goal.asks[kind], self._one_of_each(slots[kind] > 0), self._budget
            ):
                tried = True
                for _ in self._ways(kind, row):
                    yield allowed
                if not self._any_order:
                    allowed = list(allowed)
                    allowed[kind] = allowed[kind] & (self._classes != self._classes[row])
                    if slots[kind] @ allowed[kind] < left[kind] - spare:
                        return
            if tried and not (self._any_order or spare):
                return

    def _one_of_each(self, among: Mask) -> Mask:
        rows, first = among.nonzero()[0], np.zeros_like(among)
        first[rows[np.unique(self._classes[rows], return_index=True)[1]]] = True
        return first

    def _ways(self, kind: int, row: int) -> Iterator[None]:
        view, transaction = self._view, self._view.transaction
        savepoint = transaction.savepoint()
        for assignment in view.ways(
            view.goal.asks[kind], view.cluster.table.columns.rows[row], self._budget
        ):
            self._budget.charge(0.25)
            self._enter(kind, assignment)
            state = (view.state(), *sorted(self._classes[list(self._planned)].tolist()))
            if state not in self._seen:
                self._seen.add(state)
                yield
            transaction.roll_back(savepoint)
        transaction.roll_back(savepoint)

    def _enter(self, kind: int, assignment: Assignment) -> None:
        row, share = assignment.node.row, self._view.goal.asks[kind].demand.share
        devices = assignment.gpus if share else ()
        if (inventory := assignment.node.inventory) and (share or self._view.goal.picks_devices):
            devices += tuple(inventory.places.get(each.device, -1) for each in assignment.grants)
        before = self._planned.get(row, ())
        self._view.transaction.on_undo(partial(self._leave, kind, row, before, self._classes[row]))
        self._planned[row] = tuple(sorted([*before, (kind, devices)]))
        self._classes[row] = self._number((int(self._start[row]), self._planned[row]))
        self._left[kind] -= 1
        self._steps.append((kind, [assignment]))

    def _leave(self, kind: int, row: int, planned: Planned, number: int) -> None:
        self._planned[row], self._classes[row] = planned, number
        if not planned:
            del self._planned[row]
        self._left[kind] += 1
        self._steps.pop()
