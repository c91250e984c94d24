"""Prometheus metrics. No label holds a name that users choose, so their number is bounded."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from offerkit.core.scheduler import Core, Step
from offerkit.model.commands import Accept
from offerkit.model.reasons import Reason
from offerkit.model.resources import CPU, GPU, MEMORY
from offerkit.service.picture import Picture

_CYCLE_BUCKETS = (0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5)
_WAIT_BUCKETS = (0.1, 1, 10, 60, 300, 1800, 3600, 4 * 3600, 86400)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.cycle = Histogram(
            "offerkit_cycle_seconds",
            "One step of the core.",
            buckets=_CYCLE_BUCKETS,
            registry=registry,
        )
        self._wait = Histogram(
            "offerkit_wait_seconds",
            "From submission to an executor's first placement.",
            buckets=_WAIT_BUCKETS,
            registry=registry,
        )

    def observe(self, step: Step, core: Core) -> None:
        runs, now = core.parts.runs.by_id, core.parts.journal.now
        for command in step.commands:
            if isinstance(command, Accept):
                for launch in command.launches:
                    if not launch.attempt.number:
                        self._wait.observe(now - runs[launch.run].record.submitted)

    def render(self, picture: Picture) -> bytes:
        return generate_latest(self._registry) + generate_latest(_Current(picture))


class _Current:
    def __init__(self, picture: Picture) -> None:
        self._picture = picture

    def collect(self) -> Iterator[Metric]:
        picture = self._picture
        for name, text, value in (
            ("nodes", "Nodes in the cluster.", len(picture.nodes)),
            (
                "over_committed_nodes",
                "Nodes with more in use than they have.",
                picture.over_committed,
            ),
            ("pending_asks", "Groups with executors that need a place.", picture.pending_asks),
            ("pending_executors", "Executors that need a place.", picture.pending_executors),
            ("live_executors", "Executors that are starting or running.", picture.live_executors),
            ("unknown_executors", "Executors of ours that the state lacks.", picture.strays),
            ("reservations", "Reserved nodes.", len(picture.reservations)),
        ):
            yield GaugeMetricFamily(f"offerkit_{name}", text, value)
        offers = CounterMetricFamily(
            "offerkit_offers", "Offers answered.", labels=["outcome", "reason"]
        )
        offers.add_metric(["accepted", ""], picture.accepted)
        for reason in Reason:
            offers.add_metric(["declined", reason], picture.declined.get(reason, 0))
        yield offers
        yield self._utilisation()

    def _utilisation(self) -> Metric:
        totals: Counter[str] = Counter()
        allocated: Counter[str] = Counter()
        for node in self._picture.nodes:
            totals.update(node.resources)
            allocated.update(self._picture.allocated.get(node.name, {}))
        text = "The share of the cluster that our executors take."
        gauge = GaugeMetricFamily("offerkit_utilisation_ratio", text, labels=["resource"])
        for name in (CPU, MEMORY, GPU):
            if totals[name]:
                gauge.add_metric([name], allocated[name] / totals[name])
        return gauge
