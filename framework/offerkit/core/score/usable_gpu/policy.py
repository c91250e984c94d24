"""The `usable-gpu` policy: take the node and device where the least usable GPU is lost."""

from functools import lru_cache
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.score.policy import CapacityView
from offerkit.core.score.stranding import Stranding
from offerkit.core.score.usable_gpu.model import Floats, UsableGpuModel
from offerkit.core.state.capacity import Capacity, Demand, Devices
from offerkit.core.state.histogram import ShapeHistogram
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.table import Columns, Costs, NodeTable, Rows
from offerkit.model.resources import CPU, GPU, MILLI
from offerkit.model.shapes import Size
from offerkit.model.state import Fit

_FIRST_FIT_AFTER = 16  # Executors. Each later fit comes after twice as many, up to a period.
_LEAST_PERIOD = 1024
_CACHE_BYTES = 64 << 20
_ZEROS = repeat(0)
# What a whole node's CPU or GPU left over costs, in thousandths of a GPU. It breaks ties, and
# packs asks without GPUs tightly.
LEFTOVER, CPU_LEFTOVER_WITHOUT_GPUS = 10.0, 500.0


class NodeClasses:
    """Nodes of one kind with the same room are one class, and are scored once for each size."""

    def __init__(self, columns: Columns, model: UsableGpuModel) -> None:
        self._model = model
        self._most_cpu = max(int(columns.total[columns.index[CPU]].max(initial=0)), 1)
        self.most = 4 * len(columns.rows) + 4096
        self.numbers: dict[tuple[int, ...], int] = {}
        # The key of each class: kind, free amounts, then the remainders in rising order.
        self._first_device = 1 + len(model.resources)
        self._width = self._first_device + model.most_gpu // MILLI
        self._keys = np.zeros((self.most, self._width), np.int64)
        self._memo = lru_cache(max(_CACHE_BYTES // (10 * self.most), 4))(self._new_memo)

    def number(self, node: NodeState, capacity: Capacity) -> int:
        amounts = map(capacity.amounts.get, self._model.resources, _ZEROS)
        key = (self._model.kinds[node.row], *amounts, *sorted(capacity.devices))
        number = self.numbers.get(key)
        if number is None:
            number = self.numbers[key] = len(self.numbers)
            self._keys[number, : len(key)] = key
        return number

    def _new_memo(self, size: Size) -> tuple[Costs, NDArray[np.int16]]:
        return np.full(self.most, np.nan), np.zeros(self.most, np.int16)

    def costs(self, demand: Demand, numbers: Rows) -> Costs:
        known, remainders = self._memo(demand.shape.resources)
        costs = known.take(numbers)
        new = numbers[np.isnan(costs)]
        if not new.size:
            return costs
        new = np.unique(new) if new.size > 64 else new
        known[new], remainders[new] = self._score(demand, np.maximum(self._keys[new], 0))
        return known.take(numbers)

    def choice(self, demand: Demand, number: int) -> tuple[float, int]:
        """The cost, and the remainder of the device to take."""
        known, remainders = self._memo(demand.shape.resources)
        if known[number] != known[number]:
            self.costs(demand, np.array([number]))
        return float(known[number]), int(remainders[number])

    def _score(self, demand: Demand, keys: NDArray[np.int64]) -> tuple[Costs, NDArray[np.int64]]:
        model, count, kinds = self._model, len(keys), keys[:, 0]
        amounts, devices = keys[:, 1 : self._first_device], keys[:, self._first_device :]
        filled = model.remainder[devices]
        free, untouched = filled.sum(axis=1), (devices == MILLI).sum(axis=1)
        left = amounts - [demand.amounts.get(name, 0) for name in model.resources]
        taken = -(-demand.amounts.get(GPU, 0) // MILLI)
        loss = taken * (model.remainder[MILLI] - model.remainder[MILLI - demand.per_device])
        # As it is; on untouched devices; and for a share, on the best device that is in use.
        states = [
            (kinds, amounts, free, untouched),
            (kinds, left, free - loss, np.maximum(untouched - taken, 0)),
        ]
        remainders = np.full(count, MILLI)
        if demand.share:
            losses = filled - model.remainder[np.maximum(devices - demand.share, 0)]
            losses[(devices < demand.share) | (devices == MILLI)] = np.inf
            best = (np.arange(count), losses.argmin(axis=1))
            states.append((kinds, left, np.maximum(free - losses[best], 0), untouched))
        columns = (np.concatenate(column) for column in zip(*states, strict=True))
        values: Floats = model.of(*columns).reshape(-1, count)
        after = values[1]
        if demand.share:
            shares = np.isfinite(losses[best]) & ((values[2] >= after) | (untouched == 0))
            after, remainders = (
                np.where(shares, values[2], after),
                np.where(shares, devices[best], MILLI),
            )
        cpu_cost = (LEFTOVER if taken else CPU_LEFTOVER_WITHOUT_GPUS) / self._most_cpu
        leftover = left[:, 0] * cpu_cost + devices.sum(axis=1) * (LEFTOVER / model.most_gpu)
        return (values[0] - after + leftover) / model.most_gpu, remainders


class UsableGpu:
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
        version = self._table.version
        self._stranding.prepare()
        if fit := self._adopted:
            self._adopted, self._version, self._fit_at = None, version, fit.renew_after
            self.model = UsableGpuModel(columns).restore(fit)
            self.version += 1
            self._forget()
        if self._version != version or seen >= self._fit_at:
            period = max(_LEAST_PERIOD, len(columns.rows) - _LEAST_PERIOD)
            self._version = version
            self._fit_at = seen + min(max(seen, _FIRST_FIT_AFTER), period)
            counts = self._histogram.counts
            self.model = UsableGpuModel(columns).fit(columns, self._filters, counts, period)
            self.version += 1
            self._forget()

    def _forget(self) -> None:
        columns = self._table.columns
        self._classes = NodeClasses(columns, self.model)
        self._numbers = np.zeros(len(columns.rows), np.intp)  # Of each row's unreserved room,
        self._stamps = np.full(len(columns.rows), -1)  # as it was at this stamp.

    def _with_room_for(self, more: int) -> NodeClasses:
        if len(self._classes.numbers) + more > self._classes.most:
            self._forget()
        return self._classes

    def fills(self, demand: Demand) -> bool:
        return False

    def costs(self, demand: Demand, rows: Rows, view: CapacityView) -> Costs:
        columns = self._table.columns
        classes = self._with_room_for(2 * len(columns.rows))
        # A node that is too full to be among `rows` may change again before it is asked about.
        changed = rows[(self._stamps != columns.stamps).take(rows)]
        nodes = [columns.rows[row] for row in changed.tolist()]
        self._numbers[changed] = [classes.number(node, node.unreserved) for node in nodes]
        self._stamps[changed] = columns.stamps[changed]
        numbers = self._numbers.copy() if view.lifted else self._numbers
        for row in rows[columns.reserved[rows]].tolist() if view.lifted else ():
            if (node := columns.rows[row]) in view.lifted:
                numbers[row] = classes.number(node, node.available)
        costs = classes.costs(demand, numbers.take(rows))
        return costs if GPU in demand.amounts else self._stranding.costs(demand, rows, view, costs)

    def _choice(self, demand: Demand, node: NodeState, capacity: Capacity) -> tuple[float, int]:
        classes = self._with_room_for(1)
        return classes.choice(demand, classes.number(node, capacity))

    def cost(self, demand: Demand, node: NodeState, capacity: Capacity) -> float:
        cost = self._choice(demand, node, capacity)[0]
        return cost if GPU in demand.amounts else self._stranding.cost(demand, node, capacity, cost)

    def devices(self, demand: Demand, node: NodeState, capacity: Capacity) -> Devices:
        if not demand.share:
            return capacity.tightest_devices(demand)
        return (capacity.devices.index(self._choice(demand, node, capacity)[1]),)
