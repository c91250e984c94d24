"""The waiting asks, in lines of equal asks that sleep until a node gains room for them."""

from bisect import bisect_left, bisect_right, insort
from collections import Counter
from collections.abc import Hashable, Iterator
from itertools import islice
from operator import attrgetter

import numpy as np

from offerkit.core.asks import Ask
from offerkit.core.filters import Filters
from offerkit.core.gangs import Gang
from offerkit.core.nodes import NO_ROW, NodeState
from offerkit.core.queues import dominant_share
from offerkit.core.room import GPU_SHARE, WHOLE_GPUS
from offerkit.core.table import NodeTable
from offerkit.model.resources import CPU, MEMORY

_ORDER = attrgetter("key")
_WAKE_ON = (CPU, MEMORY, WHOLE_GPUS, GPU_SHARE)
_NEVER = np.iinfo(np.int64).max
_FEW_NODES = 16  # Above this, one scan of the table beats looking at each grown node.


class Line:
    """Asks in order, of which none fits unless the first does."""

    __slots__ = ("asks", "bounded", "hint", "key", "large", "possible", "slot")

    def __init__(self, key: Hashable, slot: int) -> None:
        self.key = key
        self.slot = slot
        self.asks: list[Ask] = []
        self.possible = self.large = False  # As in `Eligibility`.
        self.bounded = 0  # Asks with a span, which may backfill.
        self.hint: list[NodeState] | None = None  # When set, no other node can fit.

    def after(self, ask: Ask) -> Iterator[Ask]:
        return islice(self.asks, bisect_right(self.asks, ask.key, key=_ORDER), None)


class Lines:
    def __init__(self, table: NodeTable, filters: Filters) -> None:
        self._table = table
        self._filters = filters
        self._lines: dict[Hashable, Line] = {}
        self._awake: dict[Line, None] = {}
        # A sleeping line's needs stand in its slot, so that one comparison finds whom to wake.
        self._slots: list[Line | None] = []
        self._spare: list[int] = []
        self._needs = np.empty((0, len(_WAKE_ON)), np.int64)
        self._ranked: tuple[list[Line], list[Line]] | None = None
        self.priorities: Counter[int] = Counter()  # Of the waiting asks.
        self.joined: list[Ask] = []  # In this step.
        self.woken = False  # Some line was, by a change of rules.
        self.opened: list[Line] = []  # In this step.

    def __bool__(self) -> bool:
        return bool(self._lines)

    def __iter__(self) -> Iterator[Line]:
        return iter(self._lines.values())

    def asks(self) -> list[Ask]:
        return sorted((ask for line in self for ask in line.asks), key=_ORDER)

    def first(self) -> Ask | None:
        return self._ranking()[0][0].asks[0] if self._lines else None

    def hopeful(self) -> Iterator[Ask]:
        """The head of each line that some node could take, in order."""
        return (line.asks[0] for line in self._ranking()[1])

    def _ranking(self) -> tuple[list[Line], list[Line]]:
        if self._ranked is None:
            lines = sorted(self, key=lambda line: line.asks[0].key)
            self._ranked = (lines, [line for line in lines if line.possible])
        return self._ranked

    def update(self, ask: Ask) -> None:
        """Puts an ask in the line where it now belongs, or in none."""
        key = self._key(ask) if ask.indexes else None
        if ask.line and ask.line.key != key:
            self._leave(ask, ask.line)
        if key is not None and ask.line is None:
            ask.line = self._lines.get(key) or self._open(key)
            insort(ask.line.asks, ask, key=_ORDER)
            ask.line.bounded += ask.span is not None
            self.priorities[ask.priority] += 1
            self.joined.append(ask)
            self._ranked = None
            self.wake(ask.line)

    def _open(self, key: Hashable) -> Line:
        if not self._spare:
            known, extra = len(self._slots), len(self._slots) + 16
            self._spare = list(reversed(range(known, known + extra)))
            self._slots += [None] * extra
            self._needs = np.vstack([self._needs, np.full((extra, len(_WAKE_ON)), _NEVER)])
        line = self._lines[key] = Line(key, self._spare.pop())
        self._slots[line.slot] = line
        self.opened.append(line)
        return line

    def _leave(self, ask: Ask, line: Line) -> None:
        del line.asks[bisect_left(line.asks, ask.key, key=_ORDER)]
        ask.line = self._ranked = None
        line.bounded -= ask.span is not None
        self.priorities[ask.priority] -= 1
        if not self.priorities[ask.priority]:
            del self.priorities[ask.priority]
        if not line.asks:
            del self._lines[line.key]
            self._awake.pop(line, None)
            self._needs[line.slot, 0] = _NEVER
            self._slots[line.slot] = None
            self._spare.append(line.slot)

    def wake(self, line: Line) -> None:
        line.hint = None
        self._awake[line] = None

    def wake_gang(self, gang: Gang) -> None:
        """One member's turn tries the whole gang, and the turn's end wakes or lulls the others."""
        if line := next((ask.line for ask in gang.members() if ask.line), None):
            self.wake(line)
            self.joined.append(line.asks[0])
            self.opened.append(line)

    def regroup(self) -> None:
        """After a change of settings, any ask may belong in another line."""
        for ask in self.asks():
            self._rerank(ask)

    def _rerank(self, ask: Ask) -> None:
        queues, run = self._filters.queues, ask.run
        share = dominant_share(run.usage, queues.totals()) if run.queue.fair else 0.0
        if line := ask.line:
            self._leave(ask, line)
            if line.asks:
                self.wake(line)
        ask.key = (ask.key[0], share, *ask.key[2:])
        self.update(ask)

    def wake_all(self) -> None:
        for line in self:
            self.wake(line)

    def sleep(self, line: Line) -> None:
        """A line that no node could ever take sleeps until `wake_all`."""
        line.hint = []
        self._awake.pop(line, None)
        eligibility = self._filters.eligibility(line.asks[0])
        if line.possible != eligibility.possible:
            self._ranked = None
        line.possible, line.large = eligibility.possible, eligibility.large
        head = line.asks[0]
        # With room promised to it, it must look at any change, since that room shows as taken.
        columns = {} if head.promised or (head.gang and head.workload) else head.demand.columns
        self._needs[line.slot] = (
            [columns.get(name, 0) for name in _WAKE_ON] if line.possible else _NEVER
        )

    def stirred(self) -> bool:
        return bool(self._awake or self._table.grown) or self._rules_changed()

    def due(self) -> list[Line]:
        """The lines that have been woken, and those that a grown node may have room for."""
        table = self._table
        if self._rules_changed():
            self._follow_rules()
        grown = [node for node in table.grown if node.row != NO_ROW] if self._lines else []
        table.grown = set()
        due, self._awake = self._awake, {}
        if grown and len(due) < len(self._lines):
            most = table.free[:, [node.row for node in grown]].max(axis=1)
            room = most[[table.column[name] for name in _WAKE_ON]]
            for slot in (self._needs <= room).all(axis=1).nonzero()[0].tolist():
                line = self._slots[slot]
                assert line is not None
                if line.hint is not None:
                    line.hint = line.hint + grown if len(grown) <= _FEW_NODES else None
                due[line] = None
        return list(due)

    def _key(self, ask: Ask) -> Hashable:
        queue, rules = ask.run.queue, ask.group.shape.rules
        own = ask.reserving or ask.promised or ask.gang or rules.max_per_node is not None
        # What fits such an ask depends on the ask itself, so it stands alone.
        kind = (
            ask
            if own
            else (
                ask.group.shape,
                ask.priority,
                queue,
                queue.counts_runs and ask.run in queue.running,
            )
        )
        return (kind, self._filters.neighbours.signature(ask))

    def _follow_rules(self) -> None:
        """Wakes the lines that a change of queues, neighbours or volumes may let through."""
        filters, neighbours = self._filters, self._filters.neighbours
        queues = filters.queues
        runs, queues.reranked = queues.reranked, {}
        for ask in (ask for run in runs for ask in run.asks.values()):
            self._rerank(ask)
        if neighbours.terms_changed:
            for ask in self.asks():
                self.update(ask)
        for line in self:
            head = line.asks[0]
            if (
                (queues.eased and head.run.queue.limited)
                or (filters.volumes_changed and head.group.shape.rules.volumes)
                or (neighbours.changed and neighbours.signature(head) is not None)
            ):
                self.wake(line)
                self.woken = True
        neighbours.changed = neighbours.terms_changed = filters.volumes_changed = queues.eased = (
            False
        )

    def _rules_changed(self) -> bool:
        neighbours, queues = self._filters.neighbours, self._filters.queues
        return (
            queues.eased
            or bool(queues.reranked)
            or neighbours.changed
            or neighbours.terms_changed
            or self._filters.volumes_changed
        )
