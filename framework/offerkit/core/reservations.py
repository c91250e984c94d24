"""Holding room on a node for an ask that does not fit yet."""

import heapq
from functools import partial

import numpy as np

from offerkit.core.asks import Ask
from offerkit.core.filters import Filters
from offerkit.core.journal import Journal
from offerkit.core.lines import Lines
from offerkit.core.nodes import NO_ROW, NodeState
from offerkit.core.room import GPU_SHARE, WHOLE_GPUS
from offerkit.core.table import Costs, NodeTable, Rows
from offerkit.model.reservations import Reservation
from offerkit.model.settings import ReservationSettings

Rank = tuple[int, bool, int, int]


def _rank(ask: Ask, large: bool) -> Rank:
    """Small asks find gaps by themselves, so scarce slots go to the large ones first."""
    return (ask.key[0], not large, *ask.key[1:])


class Hold:
    """A reservation in force."""

    __slots__ = ("ask", "node", "rank", "record")

    def __init__(self, ask: Ask, node: NodeState, record: Reservation, rank: Rank) -> None:
        self.ask = ask
        self.node = node
        self.record = record
        self.rank = rank

    def yields_to(self, ask: Ask) -> bool:
        return ask is self.ask or ask.priority > self.ask.priority


class Reservations:
    def __init__(
        self,
        journal: Journal,
        table: NodeTable,
        filters: Filters,
        lines: Lines,
        settings: ReservationSettings,
    ) -> None:
        self._journal = journal
        self._table = table
        self._filters = filters
        self._lines = lines
        self._settings = settings
        self.holds: dict[str, Hold] = {}  # By node.
        self._lowest_priority: int | None = None
        self._search = False  # Something happened that may allow a new reservation.
        self._unserved = False  # The last search left an ask without a candidate node.

    def lifted_for(self, ask: Ask) -> frozenset[NodeState]:
        """The reserved nodes whose held room `ask` may use."""
        if self._lowest_priority is None or ask.priority <= self._lowest_priority:
            return frozenset([ask.hold.node] if ask.hold else [])
        return frozenset(hold.node for hold in self.holds.values() if hold.yields_to(ask))

    def start_waiting(self, ask: Ask) -> None:
        ask.reserve_at = self._journal.now + self._settings.delay

    def room_changed(self) -> None:
        self._search |= self._unserved

    def end(self, ask: Ask, outcome: str) -> None:
        if not ask.indexes:
            self._journal.timers.cancel(("reserve", ask.id))
            self._journal.renewals.cancel(("reserve", ask.id))
        hold = ask.hold
        if hold is None:
            return
        hold.record.end, hold.record.outcome = self._journal.now, outcome
        self._journal.record(hold.record)
        self._journal.renewals.cancel(("reservation", hold.node.name))
        ask.hold = hold.node.hold = None
        del self.holds[hold.node.name]
        self._holds_changed(hold)
        self._search = True

    def _holds_changed(self, hold: Hold) -> None:
        self._lowest_priority = min((h.ask.priority for h in self.holds.values()), default=None)
        self._table.reopen(hold.node)
        self._lines.update(hold.ask)

    def review(self, everything: bool) -> None:
        """Ends the reservations whose node no longer passes, or that the cap no longer allows."""
        table = self._table
        table.sync()
        holds = self.holds.values()
        changed = [h for h in holds if everything or h.node in table.disturbed or self._at_risk(h)]
        table.disturbed = set()
        for hold in sorted(changed, key=lambda hold: hold.rank):
            if hold.node.row == NO_ROW or not self._filters.passing(hold.ask)[hold.node.row]:
                self.end(hold.ask, "the node stopped passing")
        if everything:
            self._search = True
            for hold in self.holds.values():
                hold.rank = self._rank(hold.ask)
            while len(self.holds) > self._most():
                self.end(self._last().ask, "the cluster shrank")

    def _at_risk(self, hold: Hold) -> bool:
        """Its node can stop passing through a change elsewhere."""
        ask = hold.ask
        return bool(ask.group.shape.rules.volumes or self._filters.neighbours.signature(ask))

    def reserve(self, joined: list[Ask]) -> None:
        """Gives the free slots to the asks that have waited long enough, best rank first."""
        if not self._settings.enabled:
            return
        for ask in joined:
            if ask.line and not ask.hold:
                self._search_at(ask)
        if self._search:
            self._unserved = False
            self._serve_candidates()
            self._search = False

    def _serve_candidates(self) -> None:
        lines = [line for line in self._lines if line.possible and not line.asks[0].hold]
        heap = [(_rank(line.asks[0], line.large), line.asks[0], line) for line in lines]
        heapq.heapify(heap)
        while heap and self._has_slot(heap[0][0]):
            _, ask, line = heapq.heappop(heap)
            if ask.reserve_at <= self._journal.now and not self._reserve_for(ask):
                self._unserved = True  # And so would the rest of its line be.
            elif behind := line.behind(ask):
                heapq.heappush(heap, (_rank(behind, line.large), behind, line))

    def _has_slot(self, rank: Rank) -> bool:
        # Age alone displaces nobody: room that has been gathered would be wasted.
        return len(self.holds) < self._most() or rank[:2] < self._last().rank[:2]

    def _search_at(self, ask: Ask) -> None:
        key = ("reserve", ask.id)
        if ask.reserve_at <= self._journal.now:
            self._search = True
        elif key not in self._journal.renewals:
            self._journal.timers.set(key, ask.reserve_at, partial(self._matured, ask))

    def _matured(self, ask: Ask) -> None:
        if ask.line and not self._search:
            self._search = self._has_slot(self._rank(ask))

    def _most(self) -> int:
        return self._table.share_of_nodes(self._settings.max_fraction)

    def _last(self) -> Hold:
        return max(self.holds.values(), key=lambda hold: hold.rank)

    def _rank(self, ask: Ask) -> Rank:
        return _rank(ask, self._filters.eligibility(ask).large)

    def _reserve_for(self, ask: Ask) -> bool:
        """False when no node is a candidate."""
        displaced = self._last() if len(self.holds) >= self._most() else None
        candidates = self._filters.passing(ask)
        unreserved = ~self._table.reserved
        if displaced:
            unreserved[displaced.node.row] = True
        rows = (candidates & unreserved).nonzero()[0]
        if not rows.size:
            return False
        if displaced:
            self.end(displaced.ask, "displaced")
        scores = self.shortfall(ask, rows)
        best = scores.argmin()
        self._begin(ask, self._table.rows[rows[best]], float(scores[best]))
        return True

    def shortfall(self, ask: Ask, rows: Rows) -> Costs:
        """Σ max(0, asked - free) / node total. Bigger nodes score lower, as they free up sooner."""
        table = self._table
        table.sync()
        scores = np.zeros(len(rows))
        for name, amount in ask.demand.columns.items():
            if name not in (WHOLE_GPUS, GPU_SHARE):
                column = table.column[name]
                scores += (
                    np.maximum(amount - table.free[column][rows], 0) / table.total[column][rows]
                )
        return scores

    def _begin(self, ask: Ask, node: NodeState, score: float) -> None:
        run = ask.run.record
        record = Reservation(
            run.id, run.application.name, ask.group.name, node.name, self._journal.now, score
        )
        record.workload = ask.id if ask.workload else None
        self._journal.record(record)
        self.resume(ask, record)

    def resume(self, ask: Ask, record: Reservation) -> None:
        node = self._table.node(record.node)
        hold = Hold(ask, node, record, self._rank(ask))
        ask.hold = node.hold = self.holds[node.name] = hold
        self._holds_changed(hold)
        until = record.start + self._settings.timeout
        self._journal.renewals.set(("reservation", node.name), until, partial(self._time_out, hold))

    def _time_out(self, hold: Hold) -> None:
        ask, node = hold.ask, hold.node
        self._table.sync()
        alive = node.row != NO_ROW and self._filters.passing(ask)[node.row]
        score = float(self.shortfall(ask, np.array([node.row]))[0]) if alive else np.inf
        self.end(ask, "timed out")
        if score < hold.record.score:
            # The node is emptying. Letting the room go now would starve the ask.
            self._begin(ask, node, score)
        else:
            self.start_waiting(ask)
            self._journal.renewals.set(
                ("reserve", ask.id), ask.reserve_at, partial(self._matured, ask)
            )
