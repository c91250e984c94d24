"""Telling the backend why outside workloads wait, when the kind of reason changes."""

from collections.abc import Iterable

from offerkit.core.asks import Ask
from offerkit.core.journal import Journal
from offerkit.core.lines import Line, Lines
from offerkit.core.obstacles import Obstacles
from offerkit.core.table import NodeTable
from offerkit.model.commands import Report

_REVIEW = ("report", "")
_REVIEW_AFTER = 5.0  # Seconds from a change, so that a busy cluster costs one pass and not many.


class Reports:
    def __init__(
        self, journal: Journal, table: NodeTable, lines: Lines, obstacles: Obstacles
    ) -> None:
        self._journal = journal
        self._table = table
        self._lines = lines
        self._obstacles = obstacles
        self._reporting = False
        self._due = False
        self._version = table.version

    def send(self, joined: Iterable[Ask]) -> None:
        fresh: dict[Line, list[Ask]] = {}
        for ask in joined:
            if ask.workload and ask.line:
                fresh.setdefault(ask.line, []).append(ask)
        for line, asks in fresh.items():
            self._report(line, asks)
        self._reporting = bool(self._lines) and (self._reporting or bool(fresh))
        if self._due:
            self._review()
        elif self._reporting and _REVIEW not in self._journal.renewals:
            self._journal.renewals.set(_REVIEW, self._journal.now + _REVIEW_AFTER, self._fall_due)

    def _fall_due(self) -> None:
        self._due = True

    def _review(self) -> None:
        nodes_changed, self._version = self._version != self._table.version, self._table.version
        self._due = False
        for line in self._lines:
            if (line.possible or nodes_changed) and (asks := [a for a in line.asks if a.workload]):
                self._report(line, asks)

    def _report(self, line: Line, asks: list[Ask]) -> None:
        wait = self._obstacles.wait(line.asks[0])
        # The counts change with every placement, and would have each pod rewritten as often.
        kind = frozenset((obstacle.reason, obstacle.subject) for obstacle in wait.obstacles)
        gist = kind if wait.needs_node else wait.summary
        for ask in asks:
            if ask.reported != gist:
                ask.reported = gist
                self._journal.commands.append(Report(ask.id, wait.summary, wait.needs_node))
