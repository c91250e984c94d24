"""The `usable-gpu` policy: take the node and device where the least usable GPU is lost."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from offerkit.core.filters import Filters
from offerkit.core.mix import Mix
from offerkit.core.nodes import NodeState
from offerkit.core.room import Demand, Devices, Room
from offerkit.core.scoring import View
from offerkit.core.table import Costs, NodeTable, Rows
from offerkit.core.worth import Floats, Worth
from offerkit.model.resources import CPU, GPU, MILLI
from offerkit.model.shapes import Size
from offerkit.model.state import Fit

_FIRST_FIT_AFTER = 16  # Executors. Each later fit comes after twice as many, up to a period.
_LEAST_PERIOD = 1024
_CACHE_BYTES = 64 << 20
# What a whole node's CPU or GPU left over costs, in thousandths of a GPU. It breaks ties, and
# packs asks without GPUs tightly.
LEFTOVER, CPU_LEFTOVER_WITHOUT_GPUS = 10.0, 500.0


class Classes:
    """Nodes of one kind with the same room are one class, and are scored once for each size."""

    def __init__(self, table: NodeTable, worth: Worth) -> None:
        self._worth = worth
        self._most_cpu = max(int(table.total[table.column[CPU]].max(initial=0)), 1)
        self.capacity = 4 * len(table.rows) + 4096
        self.numbers: dict[tuple[int, ...], int] = {}
        # A line for each class: kind, free amounts, then the remainders in rising order.
        self._first_device = 1 + len(worth.resources)
        self._width = self._first_device + worth.most_gpu // MILLI
        self._lines = np.zeros((self.capacity, self._width), np.int64)
        self._memo = lru_cache(max(_CACHE_BYTES // (10 * self.capacity), 4))(self._new_memo)

    def number(self, node: NodeState, room: Room) -> int:
        amounts, worth = room.amounts, self._worth
        key = (
            worth.kinds[node.row],
            *[amounts.get(name, 0) for name in worth.resources],
            *sorted(room.devices),
        )
        number = self.numbers.get(key)
        if number is None:
            number = self.numbers[key] = len(self.numbers)
            self._lines[number, : len(key)] = key
        return number

    def _new_memo(self, size: Size) -> tuple[Costs, NDArray[np.int16]]:
        return np.full(self.capacity, np.nan), np.zeros(self.capacity, np.int16)

    def costs(self, demand: Demand, numbers: Rows) -> Costs:
        known, remainders = self._memo(demand.shape.resources)
        costs = known.take(numbers)
        new = numbers[np.isnan(costs)]
        if not new.size:
            return costs
        new = np.unique(new) if new.size > 64 else new
        known[new], remainders[new] = self._score(demand, np.maximum(self._lines[new], 0))
        return known.take(numbers)

    def choice(self, demand: Demand, number: int) -> tuple[float, int]:
        """The cost, and the remainder of the device to take."""
        known, remainders = self._memo(demand.shape.resources)
        if known[number] != known[number]:
            self.costs(demand, np.array([number]))
        return float(known[number]), int(remainders[number])

    def _score(self, demand: Demand, lines: NDArray[np.int64]) -> tuple[Costs, NDArray[np.int64]]:
        worth, count, kinds = self._worth, len(lines), lines[:, 0]
        amounts, devices = lines[:, 1 : self._first_device], lines[:, self._first_device :]
        worths = worth.remainder[devices]
        free, untouched = worths.sum(axis=1), (devices == MILLI).sum(axis=1)
        left = amounts - [demand.amounts.get(name, 0) for name in worth.resources]
        taken = -(-demand.amounts.get(GPU, 0) // MILLI)
        loss = taken * (worth.remainder[MILLI] - worth.remainder[MILLI - demand.per_device])
        # As it is; on untouched devices; and for a share, on the best device that is in use.
        states = [
            (kinds, amounts, free, untouched),
            (kinds, left, free - loss, np.maximum(untouched - taken, 0)),
        ]
        remainders = np.full(count, MILLI)
        if demand.share:
            losses = worths - worth.remainder[np.maximum(devices - demand.share, 0)]
            losses[(devices < demand.share) | (devices == MILLI)] = np.inf
            best = (np.arange(count), losses.argmin(axis=1))
            states.append((kinds, left, np.maximum(free - losses[best], 0), untouched))
        columns = (np.concatenate(column) for column in zip(*states, strict=True))
        values: Floats = worth.of(*columns).reshape(-1, count)
        after = values[1]
        if demand.share:
            shares = np.isfinite(losses[best]) & ((values[2] >= after) | (untouched == 0))
            after, remainders = (
                np.where(shares, values[2], after),
                np.where(shares, devices[best], MILLI),
            )
        cpu_cost = (LEFTOVER if taken else CPU_LEFTOVER_WITHOUT_GPUS) / self._most_cpu
        leftover = left[:, 0] * cpu_cost + devices.sum(axis=1) * (LEFTOVER / worth.most_gpu)
        return (values[0] - after + leftover) / worth.most_gpu, remainders


class UsableGpu:
    fills = False

    def __init__(self, table: NodeTable, filters: Filters, mix: Mix) -> None:
        self._table = table
        self._filters = filters
        self._mix = mix
        self._version, self._fit_at = -1, 0
        self.imported: Fit | None = None  # For the nodes that the table is about to get.

    def export(self) -> Fit | None:
        return self.worth.export(self._fit_at) if self._version == self._table.version else None

    def prepare(self) -> None:
        table, seen = self._table, self._mix.seen
        if fit := self.imported:
            self.imported, self._version, self._fit_at = None, table.version, fit.renew_after
            self.worth = Worth(table).restore(fit)
            self._forget()
        if self._version != table.version or seen >= self._fit_at:
            period = max(_LEAST_PERIOD, len(table.rows) - _LEAST_PERIOD)
            self._version = table.version
            self._fit_at = seen + min(max(seen, _FIRST_FIT_AFTER), period)
            self.worth = Worth(table).fit(table, self._filters.masks, self._mix.counts)
            self._forget()

    def _forget(self) -> None:
        self._classes = Classes(self._table, self.worth)
        self._numbers = np.zeros(len(self._table.rows), np.intp)  # Of each row's open room,
        self._stamps = np.full(len(self._table.rows), -1)  # as it was at this stamp.

    def _with_room_for(self, more: int) -> Classes:
        if len(self._classes.numbers) + more > self._classes.capacity:
            self._forget()
        return self._classes

    def costs(self, demand: Demand, rows: Rows, view: View) -> Costs:
        table = self._table
        classes = self._with_room_for(2 * len(table.rows))
        changed = (self._stamps != table.stamps).nonzero()[0]
        nodes = [table.rows[row] for row in changed.tolist()]
        self._numbers[changed] = [classes.number(node, node.open) for node in nodes]
        self._stamps[changed] = table.stamps[changed]
        numbers = self._numbers.copy() if view.lifted else self._numbers
        for node in view.lifted:
            numbers[node.row] = classes.number(node, node.room)
        return classes.costs(demand, numbers.take(rows))

    def _choice(self, demand: Demand, node: NodeState, room: Room) -> tuple[float, int]:
        classes = self._with_room_for(1)
        return classes.choice(demand, classes.number(node, room))

    def cost(self, demand: Demand, node: NodeState, room: Room) -> float:
        return self._choice(demand, node, room)[0]

    def devices(self, demand: Demand, node: NodeState, room: Room) -> Devices:
        if not demand.share:
            return room.tightest_devices(demand)
        return (room.devices.index(self._choice(demand, node, room)[1]),)
