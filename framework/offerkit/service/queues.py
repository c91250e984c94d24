"""Queues as the routes show them."""

from typing import Any

from offerkit.core.scheduler import QueueView

_LIMITS = ("weight", "guaranteed", "max", "max_per_gpu_model", "max_applications")


def describe_queues(queues: list[QueueView]) -> list[dict[str, Any]]:
    return [
        {
            "name": queue.path,
            **{key: getattr(queue.settings, key) for key in _LIMITS},
            "used": queue.used,
            "kept": queue.kept,
            "share": queue.share,
            "recent_share": queue.recent_share,
            "fair_share": queue.fair_share,
            "running_applications": queue.running_applications,
            "pending_executors": queue.pending_executors,
        }
        for queue in queues
    ]
