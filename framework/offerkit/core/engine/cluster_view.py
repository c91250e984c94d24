"""The cluster at one moment. Making it only copies; the reader's thread does the sums."""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from offerkit.core.engine.wiring import Wiring
from offerkit.core.state.asks import Allocation
from offerkit.core.state.reasons import OWN_REASONS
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


class ExecutorView(NamedTuple):
    application: str
    group: str
    number: int  # Its index.
    gpus: tuple[int, ...]


class ClusterView:
    """A copy that any thread may read. Of an allocation it reads only what never changes."""

    def __init__(self, wiring: Wiring) -> None:
        cluster, columns = wiring.cluster, wiring.cluster.table.columns
        self.nodes = [state.node for state in columns.rows]
        self.gpu_equivalents = cluster.settings.gpu_equivalents
        self._index = columns.index
        self._available = columns.available.copy()
        self._allocations = list(cluster.accounts.allocations.values())
        self.quarantined_until = dict(cluster.quarantine.until)
        # A node is also closed for its maintenance, and on Mesos for its trouble.
        reported = wiring.maintenance.reported.values()
        self.cordoned = {node.name for node in reported if node.is_cordoned}
        self.cordoned.update(wiring.maintenance.cordons)
        self.reservations: list[ReservationView] = []
        for node, group in cluster.holds.reserved.items():
            record, met_by = group.records[node], group.met_by(cluster.clock.now)
            where = (record.application, record.group, record.node, record.start, record.score)
            self.reservations.append(ReservationView(*where, len(record.members), met_by))
        waiting = [len(ask.pending) for each in wiring.pending for ask in each.asks]
        self.pending_asks, self.pending_executors = len(waiting), sum(waiting)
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
            add_amounts(allocated[each.attempt.node], each.ask.demand.amounts)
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
        counted = self.gpu_equivalents.counted
        return counted(node.resources), counted(self.allocated.get(node.name, {}))

    def free(self, row: int) -> dict[str, int]:
        """What is free on `nodes[row]`."""
        amounts = self._available[:, row].tolist()
        return {name: amounts[self._index[name]] for name in self.nodes[row].resources}

    def devices(self, node: Node) -> list[int]:
        """What our executors take of each GPU."""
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
                a.attempt.gpus,
            )
            for a in self._on_node.get(node.name, ())
        ]
