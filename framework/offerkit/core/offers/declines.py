"""The decline ledger: which offers went unused, why, and until when they are refused."""

from collections import Counter
from collections.abc import Callable

from offerkit.core.diagnose.diagnosis import Diagnosis
from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.pending.queue import PendingQueue
from offerkit.core.state.asks import Ask, LiveRun
from offerkit.core.state.clock import Clock
from offerkit.core.state.nodes import NO_ROW, NodeState
from offerkit.core.state.reasons import NOTHING_WANTED, PAUSED, Reason
from offerkit.model.reasons import Decline

Verdict = tuple[Reason, LiveRun | None]  # And the run that it is about.
Judging = Callable[[list[NodeState]], list[Verdict]]


class Judge:
    """Names the reasons for declining nodes' offers."""

    def __init__(self, pending: PendingQueue, filters: Pipeline, diagnosis: Diagnosis) -> None:
        self._pending = pending
        self._filters = filters
        self._diagnosis = diagnosis

    def __call__(self, nodes: list[NodeState]) -> list[Verdict]:
        """For each, the reason of the first ask that it could take, else of the first of all."""
        first = self._pending.first()
        verdicts: dict[NodeState, Verdict] = {}
        left = [node for node in nodes if node.row != NO_ROW] if first else []
        for ask in self._pending.feasible_heads() if left else ():
            mask = self._filters.eligibility(ask.group.shape).mask
            self._judge(ask, [node for node in left if mask[node.row]], verdicts)
            if not (left := [node for node in left if node not in verdicts]):
                break
        if first:
            self._judge(first, left, verdicts)
        return [verdicts.get(node, (NOTHING_WANTED, None)) for node in nodes]

    def _judge(self, ask: Ask, nodes: list[NodeState], into: dict[NodeState, Verdict]) -> None:
        if nodes:
            for node, reason in zip(nodes, self._diagnosis.on_nodes(ask, nodes), strict=True):
                into[node] = (reason, ask.run)


def paused(nodes: list[NodeState]) -> list[Verdict]:
    """Stands in for the judge while nothing may be launched."""
    return [(PAUSED, None)] * len(nodes)


class Ledger:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.entries: dict[str, dict[str, Decline]] = {}  # By node, then by reason code.
        self.totals: Counter[str] = Counter()
        # The latest of each node, since the last revive.
        self._refusals: dict[str, tuple[Decline, Reason]] = {}

    def write(self, node: str, verdict: Verdict, refuse_for: float | None = None) -> None:
        now, (reason, run) = self._clock.now, verdict
        entries, code = self.entries.setdefault(node, {}), reason.code
        entry = entries.get(code) or entries.setdefault(code, Decline(node, code, 0, now))
        entry.count += 1
        entry.last, entry.application = now, run.record.application.name if run else None
        if run:
            run.declined[code] = run.declined.get(code, 0) + 1
        self.totals[code] += 1
        if refuse_for is not None:
            self.lapse(node)
            entry.refused_until = now + refuse_for
            self._refusals[node] = (entry, reason)

    def is_refused(self, node: str) -> bool:
        refusal = self._refusals.get(node)
        return refusal is not None and (refusal[0].refused_until or 0) > self._clock.now

    def refused(self) -> dict[str, Reason]:
        """The nodes whose offers are refused now, and why."""
        return {node: why for node, (_, why) in self._refusals.items() if self.is_refused(node)}

    def lapse(self, node: str) -> None:
        if refusal := self._refusals.pop(node, None):
            refusal[0].refused_until = None

    def lapse_all(self) -> None:
        for node in list(self._refusals):
            self.lapse(node)

    def forget(self, node: str) -> None:
        self.lapse(node)
        self.entries.pop(node, None)
