"""The decline ledger: which offers went unused, why, and until when they are refused."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

from offerkit.core.diagnose.diagnosis import Diagnosis
from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.pending.queue import PendingQueue
from offerkit.core.state.asks import Ask, LiveRun
from offerkit.core.state.clock import Clock
from offerkit.core.state.nodes import NO_ROW, NodeState
from offerkit.core.state.pools import Lane
from offerkit.core.state.reasons import NOTHING_WANTED, PAUSED, Reason
from offerkit.model.reasons import Decline

Verdict = tuple[Reason, LiveRun | None]  # And the run that it is about.
Among = Callable[[Ask], bool] | None  # The asks that the offers are for, unless that is all.


class Judging(Protocol):
    def __call__(self, nodes: list[NodeState], among: Among = None) -> list[Verdict]: ...


class Judge:
    """Names the reasons for declining nodes' offers."""

    def __init__(self, pending: PendingQueue, filters: Pipeline, diagnosis: Diagnosis) -> None:
        self._pending = pending
        self._filters = filters
        self._diagnosis = diagnosis

    def __call__(self, nodes: list[NodeState], among: Among = None) -> list[Verdict]:
        """For each, the reason of the first ask that it could take, else of the first of all."""
        if not self._pending:
            return [(NOTHING_WANTED, None)] * len(nodes)
        first = self._pending.first()
        if among and first:
            heads = (each.asks[0] for each in self._pending.heads.in_order())
            first = next(filter(among, heads), None)
        verdicts: dict[NodeState, Verdict] = {}
        left = [node for node in nodes if node.row != NO_ROW] if first else []
        for ask in filter(among, self._pending.feasible_heads()) if left else ():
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


def paused(nodes: list[NodeState], among: Among = None) -> list[Verdict]:
    """Stands in for the judge while nothing may be launched."""
    return [(PAUSED, None)] * len(nodes)


class _Refusal(NamedTuple):
    entry: Decline
    reason: Reason
    until: float


class Ledger:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.entries: dict[str, dict[str, Decline]] = {}  # By node, then by reason code.
        self.totals: Counter[str] = Counter()
        self.version = 0  # Rises when a refusal begins or lapses.
        # In each lane, the latest of each node since the last revive.
        self._refusals: dict[Lane, dict[str, _Refusal]] = {}

    def write(
        self, node: str, verdict: Verdict, refuse_for: float | None = None, lane: Lane = None
    ) -> None:
        now, (reason, run) = self._clock.now, verdict
        entries, code = self.entries.get(node) or self.entries.setdefault(node, {}), reason.code
        entry = entries.get(code) or entries.setdefault(code, Decline(node, code, 0, now))
        entry.count += 1
        entry.last, entry.application = now, run.record.application.name if run else None
        if run:
            run.declined[code] = run.declined.get(code, 0) + 1
        self.totals[code] += 1
        if refuse_for is not None:
            self.lapse(node, lane)
            entry.refused_until = until = now + refuse_for
            self._refusals.setdefault(lane, {})[node] = _Refusal(entry, reason, until)

    def is_refused(self, node: str, lane: Lane) -> bool:
        refusal = self._refusals.get(lane, {}).get(node)
        return refusal is not None and refusal.until > self._clock.now

    def refused(self, lane: Lane) -> dict[str, Reason]:
        """The nodes whose offers the lane refuses now, and why."""
        now, refusals = self._clock.now, self._refusals.get(lane, {})
        return {node: each.reason for node, each in refusals.items() if each.until > now}

    def lanes(self) -> Iterable[Lane]:
        return self._refusals.keys()

    def lapse(self, node: str, lane: Lane) -> None:
        self.version += 1
        if refusal := self._refusals.get(lane, {}).pop(node, None):
            others = (each.get(node) for each in self._refusals.values())
            standing = (each.until for each in others if each and each.entry is refusal.entry)
            refusal.entry.refused_until = max(standing, default=None)

    def lapse_all(self, lane: Lane) -> None:
        for node in list(self._refusals.get(lane, ())):
            self.lapse(node, lane)

    def forget(self, node: str) -> None:
        for lane in self._refusals:
            self.lapse(node, lane)
        self.entries.pop(node, None)
