"""Prometheus metrics. No label holds a name that users choose, so their number is bounded."""

from collections import Counter
from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from offerkit.core.scheduler import ClusterView, Step
from offerkit.model.resources import CPU, GPU, MEMORY

_CYCLE_BUCKETS = (0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5)
_WAIT_BUCKETS = (0.1, 1, 10, 60, 300, 1800, 3600, 4 * 3600, 86400)


class Metrics:
    def __init__(self, failures: Callable[[], int]) -> None:
        self._failures = failures
        self._registry = registry = CollectorRegistry()
        self.cycle = Histogram(
            "offerkit_cycle_seconds",
            "One step of the core.",
            buckets=_CYCLE_BUCKETS,
            registry=registry,
        )
        self._wait = Histogram(
            "offerkit_wait_seconds",
            "From when an executor was asked for to its first placement.",
            buckets=_WAIT_BUCKETS,
            registry=registry,
        )

    def observe(self, step: Step) -> None:
        for seconds in step.waits:
            self._wait.observe(seconds)

    def render(self, view: ClusterView) -> bytes:
        return generate_latest(self._registry) + generate_latest(_Current(view, self._failures()))


class _Current:
    def __init__(self, view: ClusterView, failures: int) -> None:
        self._failures = failures
        self._view = view

    def collect(self) -> Iterator[Metric]:
        view = self._view
        for name, text, value in (
            ("nodes", "Nodes in the cluster.", len(view.nodes)),
            (
                "over_committed_nodes",
                "Nodes with more in use than they have.",
                view.over_committed,
            ),
            ("pending_asks", "Groups with executors that need a place.", view.pending_asks),
            ("pending_executors", "Executors that need a place.", view.pending_executors),
            ("live_executors", "Executors that are starting or running.", view.live_executors),
            ("unknown_executors", "Executors of ours that the state lacks.", view.strays),
            ("reservations", "Reserved nodes.", len(view.reservations)),
        ):
            yield GaugeMetricFamily(f"offerkit_{name}", text, value)
        offers = CounterMetricFamily(
            "offerkit_offers", "Offers answered.", labels=["outcome", "reason"]
        )
        offers.add_metric(["accepted", ""], view.accepted)
        for reason in view.reason_codes:
            offers.add_metric(["declined", reason], view.declined.get(reason, 0))
        yield offers
        text = "Steps of the core that raised."
        yield CounterMetricFamily("offerkit_core_failures", text, self._failures)
        yield self._utilisation()

    def _utilisation(self) -> Metric:
        totals: Counter[str] = Counter()
        allocated: Counter[str] = Counter()
        for node in self._view.nodes:
            has, taken = self._view.counted(node)
            totals.update(has)
            allocated.update(taken)
        text = "The share of the cluster that our executors take."
        gauge = GaugeMetricFamily("offerkit_utilisation_ratio", text, labels=["resource"])
        for name in (CPU, MEMORY, GPU):
            if totals[name]:
                gauge.add_metric([name], allocated[name] / totals[name])
        return gauge
