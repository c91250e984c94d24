"""The decline ledger: which offers went unused, why, and until when they are refused."""

from collections import Counter
from collections.abc import Container

from offerkit.core.asks import Ask
from offerkit.core.filters import Filters
from offerkit.core.journal import Journal
from offerkit.core.lines import Lines
from offerkit.core.nodes import NO_ROW, NodeState
from offerkit.core.obstacles import Obstacles
from offerkit.model.reasons import Decline, Reason

Verdict = tuple[Reason, str | None]  # And the application that it is about.


class Judge:
    """Names the reason for declining a node's offer."""

    def __init__(self, lines: Lines, filters: Filters, obstacles: Obstacles) -> None:
        self._filters = filters
        self._obstacles = obstacles
        self._lines = lines

    def __call__(self, node: NodeState) -> Verdict:
        """The reason of the first ask that the node could take, else of the first in line."""
        first = self._lines.first()
        if first is None or node.row == NO_ROW:
            return (Reason.NOTHING_WANTED, None)
        ask = next((ask for ask in self._lines.hopeful() if self._eligible(ask, node)), first)
        return (self._obstacles.on_node(ask, node), ask.run.record.application.name)

    def _eligible(self, ask: Ask, node: NodeState) -> bool:
        return bool(self._filters.eligibility(ask).mask[node.row])


class Ledger:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.entries: dict[str, dict[Reason, Decline]] = {}  # By node.
        self.totals: Counter[Reason] = Counter()
        self._refusals: dict[str, Decline] = {}  # The latest of each node, since the last revive.

    def write(self, node: str, verdict: Verdict, refuse_for: float | None = None) -> None:
        now, (reason, application) = self._journal.now, verdict
        lines = self.entries.setdefault(node, {})
        entry = lines.get(reason) or lines.setdefault(reason, Decline(node, reason, 0, now))
        entry.count += 1
        entry.last, entry.application = now, application
        self.totals[reason] += 1
        if refuse_for is not None:
            self.lapse(node)
            entry.refused_until = now + refuse_for
            self._refusals[node] = entry

    def restore(self, entry: Decline) -> None:
        self.entries.setdefault(entry.node, {})[entry.reason] = entry
        if entry.refused_until is not None:
            self._refusals[entry.node] = entry

    def is_refused(self, node: str) -> bool:
        entry = self._refusals.get(node)
        return entry is not None and (entry.refused_until or 0) > self._journal.now

    def refused(self, reasons: Container[Reason] = frozenset(Reason)) -> list[str]:
        return [
            node
            for node, e in self._refusals.items()
            if e.reason in reasons and self.is_refused(node)
        ]

    def lapse(self, node: str) -> None:
        if entry := self._refusals.pop(node, None):
            entry.refused_until = None

    def lapse_all(self) -> None:
        for node in list(self._refusals):
            self.lapse(node)

    def forget(self, node: str) -> None:
        self.lapse(node)
        self.entries.pop(node, None)
