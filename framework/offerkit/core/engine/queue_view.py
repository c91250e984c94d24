"""Each queue of the settings at one moment. A queue's figures include those of the queues in it."""

from collections import Counter, defaultdict
from operator import attrgetter
from typing import NamedTuple

from offerkit.core.engine.wiring import Wiring
from offerkit.core.state.asks import Ask
from offerkit.core.state.queues import Queue, dominant_share
from offerkit.model.queues import QueueSettings
from offerkit.model.resources import add_amounts

_PENDING, _SINCE = attrgetter("pending"), attrgetter("waiting_since")


class QueueView(NamedTuple):
    path: str
    settings: QueueSettings
    used: dict[str, int]
    share: float  # Its largest share of any resource.
    fair_share: float  # Its part of the weights of the queues that have or want anything.
    running_applications: int
    pending_executors: int
    recent_share: float  # As `share`, but with the use that `fairness.half_life` remembers.
    waiting_since: float | None  # Of the ask that has waited longest.
    gpus_by_model: dict[str, int]  # In use, of each model that it has a limit on.
    kept: dict[str, int]  # Of `used`: nominated room, which nothing runs in yet.
    known: bool  # Whether the settings have it.


class Waiting:
    """The sums of all that needs a place, by the queue's path and in all."""

    def __init__(self, wiring: Wiring) -> None:
        self.asks = self.executors = 0
        self.executors_in: Counter[str] = Counter()
        self.since_in: dict[str, float] = {}
        by_queue: dict[Queue, list[Ask]] = defaultdict(list)
        for equivalents in wiring.pending:
            by_queue[equivalents.queue] += equivalents.asks
        for leaf, asks in by_queue.items():
            count, since = sum(map(len, map(_PENDING, asks))), min(map(_SINCE, asks))
            self.asks += len(asks)
            self.executors += count
            for queue in leaf.chain:
                self.executors_in[queue.path] += count
                self.since_in[queue.path] = min(since, self.since_in.get(queue.path, since))


def _fair_shares(active: list[Queue]) -> dict[Queue, float]:
    """`active` has each queue after its parent."""
    weights: dict[Queue | None, float] = defaultdict(float)
    for queue in active:
        weights[queue.parent] += queue.settings.weight
    shares: dict[Queue, float] = {}
    for queue in active:
        above = shares.get(queue.parent, 0.0) if queue.parent else 1.0
        shares[queue] = above * (queue.settings.weight / weights[queue.parent])
    return shares


def _kept(wiring: Wiring) -> dict[Queue, dict[str, int]]:
    kept: dict[Queue, dict[str, int]] = defaultdict(dict)
    for ask, nomination in wiring.cluster.holds.nominations.items():
        for queue in ask.run.queue.chain:
            add_amounts(kept[queue], ask.waiting_charge, len(nomination.nodes))
    return kept


def queue_views(wiring: Wiring, waiting: Waiting, unknown: bool = False) -> list[QueueView]:
    """With `unknown`, also those that only live runs name."""
    cluster, pending, kept = wiring.cluster, waiting.executors_in, _kept(wiring)
    queues, totals = cluster.queues.numbered, cluster.table.shared
    strays = [q for path, q in cluster.queues.unknown.items() if path not in cluster.queues.by_path]
    fair_shares = _fair_shares([q for q in queues if pending[q.path] or any(q.usage.values())])
    names, half_life = cluster.table.totals | totals, cluster.settings.fairness.half_life
    return [
        QueueView(
            queue.path,
            queue.settings,
            {name: queue.usage.get(name, 0) for name in names},
            dominant_share(queue.usage, totals),
            fair_shares.get(queue, 0.0),
            len(queue.running),
            pending[queue.path],
            dominant_share(cluster.fairness.counted(queue, queue.usage, half_life), totals),
            waiting.since_in.get(queue.path),
            {model: queue.gpus_by_model[model] for model in queue.settings.max_per_gpu_model},
            kept[queue],
            queue.known,
        )
        for queue in (queues + strays if unknown else queues)
    ]
