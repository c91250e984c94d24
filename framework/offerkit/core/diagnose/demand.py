"""Telling the backend which submitted executors new nodes would start, for autoscalers."""

from collections import Counter
from collections.abc import Iterator

from offerkit.core.diagnose.diagnosis import Diagnosis
from offerkit.core.pending.queue import PendingQueue
from offerkit.core.state.asks import Ask, Needs, charge_for
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.gangs import Gang, forming
from offerkit.core.state.limit_holds import limits_on
from offerkit.core.state.queues import APPLICATIONS, Queue, model_in
from offerkit.model.commands import ShowDemand, Unmet
from offerkit.model.nodes import HOSTNAME_LABEL
from offerkit.model.resources import GPU
from offerkit.model.shapes import Rules

MOST_SHOWN = 1000  # Executors. Each costs the cluster an object.
_REVIEW = ("demand", "")
_REVIEW_AFTER = 1.0  # Seconds from a change, so that a busy cluster costs one pass and not many.


class UnmetDemand:
    def __init__(self, cluster: ClusterState, pending: PendingQueue, diagnosis: Diagnosis) -> None:
        self._cluster = cluster
        self._pending = pending
        self._diagnosis = diagnosis
        self._shown: tuple[Unmet, ...] | None = None
        self._due = False

    def connect(self) -> None:
        self._shown = None  # The last word may have been lost.

    def show(self) -> None:
        clock = self._cluster.clock
        if self._due:
            self._due = False
            if (unmet := tuple(self._unmet())) != self._shown:
                self._shown = unmet
                self._cluster.outbox.commands.append(ShowDemand(unmet))
        elif self._cluster.capabilities.shows_demand and (self._pending or self._shown != ()):
            due = min(clock.renewals.when(_REVIEW), clock.now + _REVIEW_AFTER)
            clock.renewals.set(_REVIEW, due, self._fall_due)

    def _fall_due(self) -> None:
        self._due = True

    def _unmet(self) -> Iterator[Unmet]:
        """In the order of the line, as many as the queues' limits would let start together."""
        limits, shown = _Limits(self._cluster.clock.now), 0
        gangs: dict[Gang, bool] = {}  # Whether each one's minimum is shown.
        for ask in self._pending.asks():
            if shown >= MOST_SHOWN:
                return
            if ask.workload or not self._needs_node(ask):
                continue
            least = 0
            if gang := forming(ask):
                if gang not in gangs:
                    needs = gang.needs()
                    gangs[gang] = all(self._needs_node(each) for each, _ in needs)
                    gangs[gang] = gangs[gang] and limits.take(needs, 1) == 1
                if not gangs[gang]:
                    continue
                least = dict(gang.needs()).get(ask, 0)
            count = least + limits.take([(ask, 1)], len(ask.pending) - least)
            if count := min(count, MOST_SHOWN - shown):
                shown += count
                yield Unmet(ask.run.record.id, ask.run.record.application, ask.group, count)

    def _needs_node(self, ask: Ask) -> bool:
        return not _names_its_nodes(ask.group.shape.rules) and self._diagnosis.wait(ask).needs_node


class _Limits:
    """What the queues' limits leave, less what has been shown so far."""

    def __init__(self, now: float) -> None:
        self._now = now
        self._taken: Counter[tuple[Queue, str]] = Counter()
        self._seated: set[object] = set()

    def take(self, needs: Needs, most: int) -> int:
        """Takes `needs` as many times as it fits, up to `most`."""
        lead, amounts = needs[0][0], charge_for(needs)
        seat, models = lead.run not in self._seated, lead.group.shape.rules.gpu_models
        sizes = {}
        for limit in limits_on(lead, self._now):
            key, model = (limit.level, limit.counted), model_in(limit.counted)
            left = limit.left - self._taken[key]
            if limit.counted == APPLICATIONS:
                most = most if left > 0 or not seat else 0
                sizes[key] = 0
            # A new node's model is known only if the ask takes no other.
            elif size := amounts.get(GPU if models == (model,) else limit.counted, 0):
                most, sizes[key] = min(most, left // size), size
        if most > 0:
            self._taken.update({key: size * most or seat for key, size in sizes.items()})
            self._seated.add(lead.run)
        return max(most, 0)


def _names_its_nodes(rules: Rules) -> bool:
    """Whether it takes only nodes of given names, which no new node will have."""
    return any(
        all(
            any(r.operator == "In" and (r.on_name or r.key == HOSTNAME_LABEL) for r in term)
            for term in terms
        )
        for terms in rules.node_terms
    )
