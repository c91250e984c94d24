"""Prometheus metrics. A label holds only our words or those of the settings, so series are few."""

from collections import Counter
from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from offerkit.core.scheduler import ClusterView, QueueView, Step
from offerkit.model.journal import Cause, Entry
from offerkit.model.resources import CPU, GPU, MEMORY, MILLI, Amounts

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
        self._preempted = dict.fromkeys(Cause, 0)  # Executors.

    def observe(self, step: Step) -> None:
        for seconds in step.waits:
            self._wait.observe(seconds)
        for record in step.records:
            if type(record) is Entry and record.cause:
                self._preempted[record.cause] += record.executors or 0

    def render(self, view: ClusterView, now: float | None = None) -> bytes:
        """Waits count up to `now`, since they grow between steps too."""
        current = _Current(view, self._failures(), self._preempted)
        queues = _Queues(view, max(now or 0, view.now))
        return generate_latest(self._registry) + generate_latest(current) + generate_latest(queues)


class _Current:
    def __init__(self, view: ClusterView, failures: int, preempted: dict[Cause, int]) -> None:
        self._failures = failures
        self._preempted = preempted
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
        text = "Executors that were preempted."
        preemptions = CounterMetricFamily("offerkit_preemptions", text, labels=["cause"])
        for cause, count in self._preempted.items():
            preemptions.add_metric([cause.value], count)
        yield preemptions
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


def _used(queue: QueueView) -> Amounts:
    """Only of resources that we or the settings name, since nodes may list any number."""
    names = (CPU, MEMORY, GPU, *queue.settings.guaranteed, *queue.settings.max)
    return {name: queue.used.get(name, 0) for name in names}


class _Queues:
    def __init__(self, view: ClusterView, now: float) -> None:
        self._view = view
        self._now = now

    def _age(self, since: float | None) -> float:
        return 0.0 if since is None else self._now - since

    def collect(self) -> Iterator[Metric]:
        yield self._amounts("used", "What a queue uses", _used)
        yield self._amounts("guaranteed", "Its guarantee", lambda q: q.settings.guaranteed)
        yield self._amounts("max", "Its limit", lambda q: q.settings.max)
        yield self._each("share_ratio", "Its largest share of any resource.", lambda q: q.share)
        text = "Its part of the weights of the queues that have or want anything."
        yield self._each("fair_share_ratio", text, lambda q: q.fair_share)
        text = "Its executors that need a place."
        yield self._each("pending_executors", text, lambda q: q.pending_executors)
        text = "How long its oldest ask has waited."
        yield self._each("oldest_wait_seconds", text, lambda q: self._age(q.waiting_since))
        text, oldest = "How long the oldest ask has waited.", self._age(self._view.waiting_since)
        yield GaugeMetricFamily("offerkit_oldest_wait_seconds", text, oldest)

    def _each(self, name: str, text: str, read: Callable[[QueueView], float]) -> Metric:
        gauge = GaugeMetricFamily(f"offerkit_queue_{name}", text, labels=["queue"])
        for queue in self._view.queues:
            gauge.add_metric([queue.path], read(queue))
        return gauge

    def _amounts(self, name: str, text: str, read: Callable[[QueueView], Amounts]) -> Metric:
        text = f"{text}, in cores, GPUs, bytes or pieces."
        gauge = GaugeMetricFamily(f"offerkit_queue_{name}", text, labels=["queue", "resource"])
        for queue in self._view.queues:
            for resource, amount in read(queue).items():
                per_unit = MILLI if resource in (CPU, GPU) else 1
                gauge.add_metric([queue.path, resource], amount / per_unit)
        return gauge
