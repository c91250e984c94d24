"""What the service and the simulator may read. No read changes a decision."""

from collections.abc import Iterator
from copy import copy
from heapq import nlargest
from operator import attrgetter

from offerkit.core.engine import checkpoint
from offerkit.core.engine.cluster_view import ClusterView
from offerkit.core.engine.invariants import Violation, violations
from offerkit.core.engine.line_view import LineView
from offerkit.core.engine.node_view import NodeView, node_view
from offerkit.core.engine.queue_view import QueueView, Waiting, queue_views
from offerkit.core.engine.wiring import Wiring
from offerkit.model.commands import Launch
from offerkit.model.queues import QueueSettings
from offerkit.model.reasons import Decline, Wait
from offerkit.model.resources import GPU
from offerkit.model.runs import Run
from offerkit.model.settings import Settings
from offerkit.model.state import State


class Views:
    """The reads of one core, for use between steps. Each gives a copy unless it says otherwise."""

    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._cluster = wiring.cluster

    @property
    def ready(self) -> bool:
        """Whether the backend is connected and reconciled."""
        return self._wiring.contact.ready

    @property
    def settings(self) -> Settings:
        return self._cluster.settings

    @property
    def executors(self) -> int:
        """Of all live runs, without those that were scaled away."""
        return self._wiring.runs.executors

    def live_run(self, name: str) -> Run | None:
        """The core's own record of the live run with this name."""
        run = self._wiring.runs.by_name.get(name)
        return run.record if run else None

    def has_queue(self, path: str) -> bool:
        return self._cluster.queues.is_leaf(path)

    def queue_settings(self, path: str) -> QueueSettings:
        """With what the queue inherits. Raises `InputError`. Any thread may call this."""
        return self._cluster.queues.leaf(path).settings

    def state(self, now: float) -> State:
        """The whole state. It shares the core's own records, so encode it before the next step."""
        return checkpoint.dump(self._wiring, now)

    def cluster(self) -> ClusterView:
        return ClusterView(self._wiring)

    def node(self, name: str, now: float) -> NodeView | None:
        return node_view(self._wiring, name, now)

    def line(self, now: float) -> LineView:
        return LineView(self._wiring, now)

    def violations(self) -> list[Violation]:
        return violations(self._wiring)

    def waits(self) -> list[Wait]:
        """Why each ask waits, in their order."""
        wiring, asks = self._wiring, self._wiring.pending.asks()
        for run in wiring.runs.by_name.values():
            if run.record.reason:  # It is suspended, or waits for other runs.
                asks += (ask for ask in run.asks.values() if ask.suspended or run.record.unmet)
        return [wait for wait in map(wiring.diagnosis.wait, asks) if wait.count]

    def gpus_wanted(self) -> list[tuple[float, int]]:
        """Since when each ask that some node could take has waited, and for how much GPU."""
        return [
            (ask.waiting_since, ask.charge.get(GPU, 0) * len(ask.pending))
            for ask in self._wiring.pending.asks()
            if self._wiring.filters.eligibility(ask.group.shape).possible
        ]

    def running(self) -> Iterator[Launch]:
        """What a cluster must be running to match the core."""
        for each in self._cluster.accounts.allocations.values():
            ask, run = each.ask, each.ask.run.record
            where, workload = (each.executor.index, ask.count, each.attempt), ask.workload
            yield Launch(
                run.id, run.application, ask.group, *where, {}, ask.id if workload else None
            )

    def declines(self, most: int | None = None) -> list[Decline]:
        """The ledger's entries, or its `most` latest."""
        entries = (e for each in self._wiring.ledger.entries.values() for e in each.values())
        return list(map(copy, nlargest(most, entries, attrgetter("last")) if most else entries))

    def declined(self) -> dict[str, int]:
        """The offers declined so far, by reason code."""
        return dict(self._wiring.ledger.totals)

    def queues(self, unknown: bool = False) -> list[QueueView]:
        return queue_views(self._wiring, Waiting(self._wiring), unknown)
