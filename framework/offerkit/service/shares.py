"""Each queue's use against its share."""

from collections import Counter
from typing import Any

from offerkit.core.queues import dominant_share
from offerkit.core.scheduler import Core


def describe_queues(core: Core) -> list[dict[str, Any]]:
    """`fair_share` is a queue's part of the weights of those that have or want anything."""
    queues, totals = list(core.parts.queues.by_path.values()), core.parts.queues.totals()
    pending: Counter[str] = Counter()
    for line in core.parts.lines:
        waiting = sum(len(ask.indexes) for ask in line.asks)
        pending.update({queue.path: waiting for queue in line.asks[0].run.queue.chain})
    active = [queue for queue in queues if pending[queue.path] or any(queue.usage.values())]
    rows = []
    for queue in queues:
        fair_share = float(queue in active)
        for level in queue.chain if queue in active else ():
            siblings = (other for other in active if other.chain[:-1] == level.chain[:-1])
            fair_share *= level.settings.weight / sum(other.settings.weight for other in siblings)
        limits = ("weight", "guaranteed", "max", "max_per_gpu_model", "max_applications")
        rows.append(
            {
                "name": queue.path,
                **{key: getattr(queue.settings, key) for key in limits},
                "used": {name: queue.usage.get(name, 0) for name in totals},
                "share": dominant_share(queue.usage, totals),
                "fair_share": fair_share,
                "running_applications": len(queue.running),
                "pending_executors": pending[queue.path],
            }
        )
    return rows
