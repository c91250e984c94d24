"""What one more executor costs on each class of nodes: those of one kind with the same room."""

from functools import lru_cache
from itertools import repeat
from operator import sub
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from offerkit.core.score.usable_gpu.model import Floats, UsableGpuModel
from offerkit.core.state.capacity import Capacity, Demand
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.table import Columns, Costs, Rows
from offerkit.model.resources import CPU, GPU, MILLI
from offerkit.model.shapes import Size

Key = tuple[int, ...]  # Of a class: its kind, free amounts, then the remainders in rising order.

_CACHE_BYTES = 64 << 20
_STEPS_KEPT = 1 << 15
_AHEAD = 8  # Steps that are scored in one go. numpy takes about as long for one.
_ZEROS = repeat(0)
# What a whole node's CPU or GPU left over costs, in thousandths of a GPU. It breaks ties, and
# packs asks without GPUs tightly.
LEFTOVER, CPU_LEFTOVER_WITHOUT_GPUS = 10.0, 500.0


class Step(NamedTuple):
    """One more executor on a node of some class."""

    cost: float
    remainder: int  # Of the devices that it takes.
    after: Key | None  # The node's class then, if a further executor fits that.


class NodeClasses:
    """Numbers the classes, and scores each once for each size."""

    def __init__(self, columns: Columns, model: UsableGpuModel) -> None:
        self._most_cpu = max(int(columns.total[columns.index[CPU]].max(initial=0)), 1)
        self._most = 4 * len(columns.rows) + 4096
        self._first_device = 1 + len(model.resources)
        self._keys = np.zeros((self._most, self._first_device + model.most_gpu // MILLI), np.int64)
        self._numbers: dict[Key, int] = {}
        self._of_rows = np.zeros(len(columns.rows), np.intp)  # Of each row's unreserved room,
        self._stamps = np.full(len(columns.rows), -1)  # as it was at this stamp.
        self.score_by(model)

    def score_by(self, model: UsableGpuModel) -> None:
        """Takes a model that has the kinds and resources of the last one."""
        self._model = model
        self._memo = lru_cache(max(_CACHE_BYTES // (10 * self._most), 4))(self._new_memo)
        self.step = lru_cache(_STEPS_KEPT)(self._step)

    def _new_memo(self, size: Size) -> tuple[Costs, NDArray[np.int16]]:
        return np.full(self._most, np.nan), np.zeros(self._most, np.int16)

    def _make_room_for(self, more: int) -> None:
        if len(self._numbers) + more > self._most:
            self._numbers.clear()
            self._memo.cache_clear()
            self._keys.fill(0)
            self._stamps.fill(-1)

    def key(self, node: NodeState, capacity: Capacity) -> Key:
        amounts = map(capacity.amounts.get, self._model.resources, _ZEROS)
        return (self._model.kinds[node.row], *amounts, *sorted(capacity.devices))

    def _number(self, key: Key) -> int:
        number = self._numbers.get(key)
        if number is None:
            number = self._numbers[key] = len(self._numbers)
            self._keys[number, : len(key)] = key
        return number

    def costs(
        self, demand: Demand, columns: Columns, rows: Rows, lifted: frozenset[NodeState]
    ) -> Costs:
        """The cost on each of these rows: in its unreserved room, or if `lifted` in all of it."""
        self._make_room_for(2 * len(columns.rows))
        # A node that is too full to be among `rows` may change again before it is asked about.
        stamps = columns.stamps.take(rows)
        if (changed := (self._stamps.take(rows) != stamps).nonzero()[0]).size:
            nodes = map(columns.rows.__getitem__, (stale := rows.take(changed)).tolist())
            self._of_rows[stale] = [self._number(self.key(n, n.unreserved)) for n in nodes]
            self._stamps[stale] = stamps.take(changed)
        numbers = self._of_rows.take(rows)
        for place in columns.reserved.take(rows).nonzero()[0].tolist() if lifted else ():
            if (node := columns.rows[rows[place]]) in lifted:
                numbers[place] = self._number(self.key(node, node.available))
        return self._costs(demand, numbers)

    def _costs(self, demand: Demand, numbers: Rows) -> Costs:
        known, remainders = self._memo(demand.shape.resources)
        costs = known.take(numbers)
        new = numbers[np.isnan(costs)]
        if not new.size:
            return costs
        new = np.unique(new) if new.size > 64 else new
        known[new], remainders[new] = self._score(demand, np.maximum(self._keys.take(new, 0), 0))
        return known.take(numbers)

    def _step(self, demand: Demand, key: Key) -> Step:
        self._make_room_for(_AHEAD)
        known, remainders = self._memo(demand.shape.resources)
        number = self._number(key)
        if known[number] != known[number]:
            self._costs(demand, np.array(list(map(self._number, self._likely_from(demand, key)))))
        remainder = int(remainders[number])
        return Step(float(known[number]), remainder, self._after(demand, key, remainder))

    def _likely_from(self, demand: Demand, key: Key) -> list[Key]:
        """A class, and those that follow it if each executor takes the fullest device it fits."""
        keys = [key]
        while len(keys) < _AHEAD:
            fitting = (free for free in keys[-1][self._first_device :] if free >= demand.per_device)
            if not (after := self._after(demand, keys[-1], next(fitting, MILLI))):
                break
            keys.append(after)
        return keys

    def _after(self, demand: Demand, key: Key, remainder: int) -> Key | None:
        """The class after one executor has taken devices of that remainder, if another fits it."""
        needs = list(map(demand.amounts.get, self._model.resources, _ZEROS))
        amounts = list(map(sub, key[1 : self._first_device], needs))
        devices = list(key[self._first_device :])
        taken = 1 if demand.share else demand.whole
        if min(map(sub, amounts, needs)) < 0 or devices.count(remainder) < taken:
            return None
        for _ in range(taken):
            devices[devices.index(remainder)] -= demand.per_device
        devices.sort()
        if taken and devices[-taken] < demand.per_device:
            return None
        return (key[0], *amounts, *devices)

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
