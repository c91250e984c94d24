"""The cluster at one moment. Making it only copies; the reader's thread does the sums."""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from offerkit.core.engine.node_view import has_clusters_cordon
from offerkit.core.engine.queue_view import Waiting, queue_views
from offerkit.core.engine.wiring import Wiring
from offerkit.core.lifecycle.foreign_use import rest_of, tells_of_others, unused_on
from offerkit.core.state.asks import Allocation, Ask
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.reasons import OWN_REASONS
from offerkit.model.device_use import ListedGpus, counted_total, device_names, gpu_numbers
from offerkit.model.devices import Grant
from offerkit.model.nodes import Node
from offerkit.model.resources import GPU, MILLI, add_amounts


class ReservationView(NamedTuple):
    application: str
    group: str
    node: str
    start: float
    score: float
    executors: int
    met_by: float | None


class NominationView(NamedTuple):
    application: str
    group: str
    met_by: float  # When all that is being stopped on its node will have left.


class ExecutorView(NamedTuple):
    application: str
    group: str
    number: int  # Its index.
    gpus: tuple[int, ...]
    devices: tuple[str, ...]
    gpu: int  # In thousandths.


class DeviceUse(NamedTuple):
    """The grants of one node's listed devices. A shared claim's are there once."""

    listed: ListedGpus
    ours: list[Grant]
    others: list[Grant]


def _nominated(ask: Ask, node: NodeState, now: float) -> NominationView:
    ends = (each.ends_by(now) for each in node.allocations.values() if each.attempt.stop)
    name = ask.run.record.application.name
    return NominationView(name, ask.group.name, max(filter(None, ends), default=now))


class ClusterView:
    """A copy that any thread may read. Of an allocation it reads only what is never edited."""

    def __init__(self, wiring: Wiring) -> None:
        cluster, columns = wiring.cluster, wiring.cluster.table.columns
        self.nodes = [state.node for state in columns.rows]
        self.gpu_equivalents = cluster.settings.gpu_equivalents
        self._index = columns.index
        self._available = columns.available.copy()
        self._allocations = list(cluster.accounts.allocations.values())
        self._holdings = {state.name: state.holdings for state in cluster.table.listing}
        # Where offers are exclusive: the time of the offer that `others` rests on, if any.
        self.offered_at: dict[str, float | None] = {}
        self._overruled: dict[str, dict[str, int]] = {}
        exclusive = cluster.capabilities.exclusive_offers
        for state in columns.rows if exclusive else ():
            self.offered_at[state.name] = state.offered_at
            if earlier := wiring.attempts.foreign_use.overruled(state):
                self._overruled[state.name], self.offered_at[state.name] = earlier
        self._unused = {n.name: unused_on(n) for n in columns.rows if tells_of_others(n, exclusive)}
        self.quarantined_until = dict(cluster.quarantine.until)
        # A node is also closed for its maintenance, and on Mesos for its trouble.
        reported = wiring.maintenance.reported.values()
        self.cordoned = {node.name for node in reported if has_clusters_cordon(node)}
        self.cordoned.update(wiring.maintenance.cordons)
        self.reservations: list[ReservationView] = []
        for node, group in cluster.holds.reserved.items():
            record, met_by = group.records[node], group.met_by(cluster.clock.now)
            where = (record.application, record.group, record.node, record.start, record.score)
            self.reservations.append(ReservationView(*where, len(record.members), met_by))
        self.nominated = {
            node.name: _nominated(ask, node, cluster.clock.now)
            for ask, nomination in cluster.holds.nominations.items()
            for node in dict.fromkeys(nomination.nodes)
        }
        waiting = Waiting(wiring)
        self.now = cluster.clock.now  # Of the last step.
        self.pending_asks, self.pending_executors = waiting.asks, waiting.executors
        self.waiting_since = min(waiting.since_in.values(), default=None)
        self.queues = queue_views(wiring, waiting)
        self.live_executors = len(self._allocations)
        self.strays = len(wiring.statuses.strays)
        self.accepted = wiring.offers.accepted
        self.declined = dict(wiring.ledger.totals)
        reasons = (*wiring.filters.reasons, *OWN_REASONS)
        self.reason_codes = sorted({reason.code for reason in reasons})

    @cached_property
    def allocated(self) -> dict[str, dict[str, int]]:
        """What our own executors take on each node."""
        allocated: dict[str, dict[str, int]] = defaultdict(dict)
        for each in self._allocations:
            add_amounts(allocated[each.attempt.node], each.amounts)
        return allocated

    @cached_property
    def over_committed(self) -> int:
        return int((self._available < 0).any(axis=0).sum())

    @cached_property
    def _on_node(self) -> dict[str, list[Allocation]]:
        on_node = defaultdict(list)
        for each in self._allocations:
            on_node[each.attempt.node].append(each)
        return on_node

    def counted(self, node: Node) -> tuple[dict[str, int], dict[str, int]]:
        """What a node has and what our executors take of it, with parts of GPUs in `gpu` too."""
        allocated = self.gpu_equivalents.counted(self.allocated.get(node.name, {}))
        return counted_total(node, self.gpu_equivalents), allocated

    def others(self, node: Node) -> dict[str, int] | None:
        """What foreign work takes, by the last offer if there was one. Listed GPUs are left out."""
        if (unused := self._unused.get(node.name)) is None:
            return None
        ours = self.allocated.get(node.name, {})
        return self._overruled.get(node.name) or rest_of(node.resources, unused, ours)

    def device_use(self, node: Node) -> DeviceUse:
        attempts = [each.attempt for each in self._on_node.get(node.name, ())]
        holdings, ids = self._holdings.get(node.name, ()), {each.id for each in attempts}
        unknown = {each.id for each in attempts if not each.grants}
        ours = [grant for each in attempts for grant in each.grants if not grant.shared]
        shared: dict[str, list[Grant]] = {}
        for each in attempts:
            for claim in {grant.claim for grant in each.grants if grant.shared} - shared.keys():
                shared[claim] = [g for g in each.grants if g.shared and g.claim == claim]
        others: list[Grant] = []
        for holding in (each for each in holdings if each.claim not in shared):
            if ids.isdisjoint(holding.users):
                others += holding.grants
            elif unknown.issuperset(ids.intersection(holding.users)):
                ours += holding.grants
        ours += (grant for grants in shared.values() for grant in grants)
        return DeviceUse(ListedGpus(node, self.gpu_equivalents), ours, others)

    def free(self, row: int) -> dict[str, int]:
        """What is free on `nodes[row]`."""
        node = self.nodes[row]
        others = self.others(node) if self.offered_at else None
        if others is not None and node.name not in self.nominated:
            # An exclusive offer lags behind the ends of our own attempts.
            ours = self.allocated.get(node.name, {})
            return {key: n - ours.get(key, 0) - others[key] for key, n in node.resources.items()}
        amounts = self._available[:, row].tolist()
        return {name: amounts[self._index[name]] for name in node.resources}

    def devices(self, node: Node) -> list[int]:
        """What our executors take of each GPU, without any grants."""
        devices = [0] * (node.resources.get(GPU, 0) // MILLI)
        for each in self._on_node.get(node.name, ()):
            for device in each.attempt.gpus:
                if device < len(devices):
                    devices[device] += each.ask.demand.per_device
        return devices

    def count_on(self, node: Node) -> int:
        return len(self._on_node.get(node.name, ()))

    def executors_on(self, node: Node) -> list[ExecutorView]:
        return [
            ExecutorView(
                a.ask.run.record.application.name,
                a.executor.group,
                a.executor.index,
                gpu_numbers(node, a.attempt),
                device_names(a.attempt),
                a.amounts.get(GPU, 0),
            )
            for a in self._on_node.get(node.name, ())
        ]
