"""Telling the backend why external workloads wait, when the kind of reason changes."""

from collections.abc import Container, Iterable

from offerkit.core.diagnose.diagnosis import Diagnosis
from offerkit.core.diagnose.headroom import Headroom
from offerkit.core.pending.queue import PendingQueue
from offerkit.core.state.asks import Ask, EquivalenceClass
from offerkit.core.state.cluster import ClusterState
from offerkit.model.commands import Report

_BEYOND = "; with the work ahead of it, it would pass its queue's limit"
_REVIEW = ("report", "")
_REVIEW_AFTER = 5.0  # Seconds from a change, so that a busy cluster costs one pass and not many.


class Reports:
    def __init__(self, cluster: ClusterState, pending: PendingQueue, diagnosis: Diagnosis) -> None:
        self._cluster = cluster
        self._pending = pending
        self._diagnosis = diagnosis
        self._reporting = False
        self._due = False
        self._version = cluster.table.version

    def send(self, joined: Iterable[Ask]) -> None:
        """Reports on the asks that have just begun to wait, and now and then on all."""
        fresh: dict[EquivalenceClass, list[Ask]] = {}
        for ask in joined:
            if ask.workload and ask.equivalents:
                fresh.setdefault(ask.equivalents, []).append(ask)
            elif ask.workload and ask.suspended and not ask.per_node:
                self._report(ask, [ask])
        for equivalents, asks in fresh.items():
            # What other classes take of a limit counts only from the next review on.
            self._report(equivalents.asks[0], asks, self._within_limits(equivalents.asks, True))
        self._reporting = bool(self._pending) and (self._reporting or bool(fresh))
        clock = self._cluster.clock
        if self._due:
            self._review()
        elif self._reporting and _REVIEW not in clock.renewals:
            clock.renewals.set(_REVIEW, clock.now + _REVIEW_AFTER, self._fall_due)

    def _fall_due(self) -> None:
        self._due = True

    def _review(self) -> None:
        nodes_changed = self._version != self._cluster.table.version
        self._version, self._due = self._cluster.table.version, False
        limited = any(each.queue.limited_by for each in self._pending)
        within = self._within_limits(self._pending.asks() if limited else [], False)
        for each in self._pending:
            news = each.possible or nodes_changed or each.queue.limited_by
            if news and (asks := [a for a in each.asks if a.workload]):
                self._report(each.asks[0], asks, within)

    def _within_limits(self, asks: list[Ask], alike: bool) -> set[Ask]:
        """Those in queues with limits that new nodes would start."""
        headroom = Headroom(self._cluster.clock.now, lambda a: self._diagnosis.wait(a).needs_node)
        within: set[Ask] = set()
        for ask in asks:
            if ask.run.queue.limited_by and headroom.admit(ask):
                within.add(ask)
            elif alike:
                break
        return within

    def _report(self, head: Ask, asks: list[Ask], within: Container[Ask] = ()) -> None:
        wait = self._diagnosis.wait(head)
        # The counts change with every placement, and would have each pod rewritten as often.
        kind = frozenset((obstacle.reason, obstacle.subject) for obstacle in wait.obstacles)
        gave_up = head.gang and self._diagnosis.gave_up(head)
        for ask in asks:
            beyond = bool(wait.needs_node and head.run.queue.limited_by and ask not in within)
            gist = (kind, gave_up, beyond) if wait.needs_node else wait.summary
            if ask.reported != gist:
                ask.reported, summary = gist, wait.summary + _BEYOND * beyond
                report = Report(ask.id, summary, wait.needs_node and not beyond)
                self._cluster.outbox.commands.append(report)
