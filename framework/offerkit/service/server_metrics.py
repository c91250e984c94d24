"""The metrics that every server has, whether it leads or stands by."""

from collections.abc import Iterator

from prometheus_client import ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from offerkit.service.api.front import Front


class ServerMetrics:
    def __init__(self, front: Front) -> None:
        self._front = front

    def collect(self) -> Iterator[Metric]:
        front, context = self._front, self._front.leading()
        trouble = front.database_trouble or (context and context.loop.store_trouble())
        for name, text, holds in (
            ("leader", "Whether this server leads.", context is not None),
            ("paused", "Whether it was started with --paused.", front.paused),
            ("database_up", "Whether it can use its database.", not trouble),
            ("database_shared", "Whether its database allows a standby.", front.shared),
            ("ready", "Whether it is a ready leader or a warm standby.", not front.unready(True)),
            ("healthy", "Whether its loop turns and its invariants hold.", not front.unhealthy()),
        ):
            yield GaugeMetricFamily(f"offerkit_{name}", text, holds)
        yield CounterMetricFamily("offerkit_terms", "Times that it began to lead.", front.terms)
        yield from ProcessCollector(registry=None).collect()
