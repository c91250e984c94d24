"""The `usable-gpu` policy: take the node and device where the least usable GPU is lost."""

from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.score.policy import CapacityView, Walk, walk_by_taking
from offerkit.core.score.stranding import Stranding
from offerkit.core.score.usable_gpu.classes import Key, NodeClasses, Step
from offerkit.core.score.usable_gpu.model import UsableGpuModel
from offerkit.core.state.capacity import Capacity, Demand, Devices
from offerkit.core.state.histogram import ShapeHistogram
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.table import Costs, NodeTable, Rows
from offerkit.model.resources import GPU
from offerkit.model.state import Fit

_FIRST_FIT_AFTER = 16  # Executors. Each later fit comes after twice as many, up to a period.
_LEAST_PERIOD = 1024


class UsableGpu:
    model: UsableGpuModel
    _classes: NodeClasses

    def __init__(self, table: NodeTable, filters: Pipeline, histogram: ShapeHistogram) -> None:
        self._table = table
        self._filters = filters
        self._histogram = histogram
        # The model knows which remainders no ask can use, and CPU held back for those is wasted.
        self._stranding = Stranding(table, remainders=False)
        self._version, self._fit_at = -1, 0
        self._adopted: Fit | None = None
        self.version = 0

    def export(self) -> Fit | None:
        return self.model.export(self._fit_at) if self._version == self._table.version else None

    def adopt(self, fit: Fit | None) -> None:
        """Takes what another core had learnt, for the nodes that the table is about to get."""
        self._adopted = fit

    def prepare(self) -> None:
        columns, seen = self._table.columns, self._histogram.seen
        self._stranding.prepare()
        if fit := self._adopted:
            self._adopted, self._fit_at = None, fit.renew_after
            self._score_by(UsableGpuModel(columns).restore(fit))
        if self._version != self._table.version or seen >= self._fit_at:
            period = max(_LEAST_PERIOD, len(columns.rows) - _LEAST_PERIOD)
            self._fit_at = seen + min(max(seen, _FIRST_FIT_AFTER), period)
            counts = self._histogram.counts
            self._score_by(UsableGpuModel(columns).fit(columns, self._filters, counts, period))

    def _score_by(self, model: UsableGpuModel) -> None:
        same_nodes = self._version == self._table.version
        if same_nodes and (model.kinds, model.resources) == (
            self.model.kinds,
            self.model.resources,
        ):
            self._classes.score_by(model)
        else:
            self._classes = NodeClasses(self._table.columns, model)
        self.model, self._version = model, self._table.version
        self.version += 1

    def costs(self, demand: Demand, rows: Rows, view: CapacityView) -> Costs:
        costs = self._classes.costs(demand, self._table.columns, rows, view.lifted)
        return costs if GPU in demand.amounts else self._stranding.costs(demand, rows, view, costs)

    def _step(self, demand: Demand, node: NodeState, capacity: Capacity) -> Step:
        return self._classes.step(demand, self._classes.key(node, capacity))

    def cost(self, demand: Demand, node: NodeState, capacity: Capacity) -> float:
        cost = self._step(demand, node, capacity).cost
        return cost if GPU in demand.amounts else self._stranding.cost(demand, node, capacity, cost)

    def devices(self, demand: Demand, node: NodeState, capacity: Capacity) -> Devices:
        if not demand.share:
            return capacity.tightest_devices(demand)
        return (capacity.devices.index(self._step(demand, node, capacity).remainder),)

    def walk(self, demand: Demand, node: NodeState, capacity: Capacity, most: int) -> Walk:
        if GPU not in demand.amounts:
            return walk_by_taking(self, demand, node, capacity, most)
        return self._walk_by_classes(demand, node, capacity, most)

    def _walk_by_classes(
        self, demand: Demand, node: NodeState, capacity: Capacity, most: int
    ) -> Walk:
        step, devices = self._classes.step, capacity.devices.copy()
        key: Key | None = self._classes.key(node, capacity)
        for _ in range(capacity.count_by_amounts(demand, most)):
            if key is None:
                return
            cost, remainder, key = step(demand, key)
            gpus: Devices = ()
            for _ in range(1 if demand.share else demand.whole):
                gpus += (device := devices.index(remainder),)
                devices[device] -= demand.per_device
            yield cost, gpus
