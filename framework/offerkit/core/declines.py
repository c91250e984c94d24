"""The decline ledger: which offers went unused, why, and until when they are refused."""

from collections import Counter
from collections.abc import Callable, Container

from offerkit.core.asks import Ask, LiveRun
from offerkit.core.filters import Filters
from offerkit.core.journal import Journal
from offerkit.core.lines import Lines
from offerkit.core.nodes import NO_ROW, NodeState
from offerkit.core.obstacles import Obstacles
from offerkit.model.reasons import Decline, Reason

Verdict = tuple[Reason, LiveRun | None]  # And the run that it is about.
Judging = Callable[[list[NodeState]], list[Verdict]]

_NOTHING_WANTED: Verdict = (Reason.NOTHING_WANTED, None)


class Judge:
    """Names the reasons for declining nodes' offers."""

    def __init__(self, lines: Lines, filters: Filters, obstacles: Obstacles) -> None:
        self._filters = filters
        self._obstacles = obstacles
        self._lines = lines

    def __call__(self, nodes: list[NodeState]) -> list[Verdict]:
        """For each, the reason of the first ask that it could take, else of the first in line."""
        first = self._lines.first()
        verdicts: dict[NodeState, Verdict] = {}
        left = [node for node in nodes if node.row != NO_ROW] if first else []
        for ask in self._lines.hopeful() if left else ():
            mask = self._filters.eligibility(ask).mask
            self._judge(ask, [node for node in left if mask[node.row]], verdicts)
            if not (left := [node for node in left if node not in verdicts]):
                break
        if first:
            self._judge(first, left, verdicts)
        return [verdicts.get(node, _NOTHING_WANTED) for node in nodes]

    def _judge(self, ask: Ask, nodes: list[NodeState], into: dict[NodeState, Verdict]) -> None:
        if nodes:
            into.update(
                zip(
                    nodes, ((r, ask.run) for r in self._obstacles.on_nodes(ask, nodes)), strict=True
                )
            )


class Ledger:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.entries: dict[str, dict[Reason, Decline]] = {}  # By node.
        self.totals: Counter[Reason] = Counter()
        self._refusals: dict[str, Decline] = {}  # The latest of each node, since the last revive.

    def write(self, node: str, verdict: Verdict, refuse_for: float | None = None) -> None:
        now, (reason, run) = self._journal.now, verdict
        lines = self.entries.setdefault(node, {})
        entry = lines.get(reason) or lines.setdefault(reason, Decline(node, reason, 0, now))
        entry.count += 1
        entry.last, entry.application = now, run.record.application.name if run else None
        if run:
            run.declined[reason] = run.declined.get(reason, 0) + 1
        self.totals[reason] += 1
        if refuse_for is not None:
            self.lapse(node)
            entry.refused_until = now + refuse_for
            self._refusals[node] = entry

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
