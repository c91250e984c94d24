"""How much of a node's free GPU the histogram of shapes can use, in thousandths of a GPU.

    value  = 2/3 · Σ over sizes of weight · usable + 1/3 · served
    usable = 0.8 · reach · [one executor fits] + 0.2 · min(reach, executors that fit · their GPU)
    served = min(free, the GPU that its CPU and memory serve at the mean ask's rate)
    weight = the size's demand / its usable supply, on the nodes that it may use

`free` is how much of the node's device remainders a run of asks is expected to fill. `reach` is
that, cut for a size of several devices towards what whole sets of them give. Such a size weighs
less while its sets are plentiful, since sparing one more of them strands GPUs on other nodes.

`benchmarks/packing.py` compares it with the fragmentation measure of Weng et al. (USENIX ATC 2023).
"""

from bisect import insort
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.state.attributes import Mask
from offerkit.core.state.capacity import GPU_SHARE, WHOLE_GPUS, Demand
from offerkit.core.state.table import Columns, Rows
from offerkit.model.resources import CPU, GPU, MEMORY, MILLI
from offerkit.model.shapes import Rules, Shape, Size, make_shape
from offerkit.model.state import Fit

Floats = NDArray[np.float64]

_SIZES_KEPT = 32
_ASKS_AHEAD = 32  # How many asks a device's remainder gets to be filled from.
_FIRST_FIT = 0.8  # Of the value, the part that room for one executor earns; the rest needs many.
_IMAGINED_SHARE = 0.9  # Of a node's CPU and memory.
_BY_MEAN = 1 / 3  # Of the value, the part that goes by the mean ask; the rest goes by each size.
_SCARCE_AT = 0.5  # Sets weigh in full once this part of the asks until the next fit could take all.
# Half a unit more changes no count of executors, and lets a node with none of a resource meet a
# need of next to nothing. That spares the scoring a mask.
_HALF, _NOTHING = 0.5, 1e-9


class Sizes(NamedTuple):
    """One entry for each size."""

    needs: list[Floats]  # For each resource.
    devices: Floats
    gpu: Floats
    cut: Floats  # How far its reach is cut towards whole sets.


def _sizes(sizes: list[Size], resources: list[str], whole_matters: float) -> Sizes:
    amounts = [dict(size) for size in sizes]
    needs = [np.array([a.get(name) or _NOTHING for a in amounts], float) for name in resources]
    gpu = np.array([a[GPU] for a in amounts], float)
    return Sizes(needs, np.ceil(gpu / MILLI), gpu, np.where(gpu > MILLI, whole_matters, 0.0))


def _usable(sizes: Sizes, amounts: Floats, free: Floats, untouched: Floats) -> Floats:
    """The usable GPU of each node for each size."""
    amounts = amounts + _HALF
    fit = amounts[:, :1] / sizes.needs[0]
    for place in range(1, len(sizes.needs)):
        np.minimum(fit, amounts[:, place, None] / sizes.needs[place], out=fit)
    np.floor(fit, out=fit)
    free = free[:, None]
    in_sets = np.minimum(free, np.floor(untouched[:, None] / sizes.devices) * sizes.gpu)
    reach = free - sizes.cut * (free - in_sets)
    usable: Floats = _FIRST_FIT * reach * (fit >= 1)
    usable += (1 - _FIRST_FIT) * np.minimum(reach, fit * sizes.gpu)
    return usable


def _imagined(columns: Columns, most: int) -> Iterator[Shape]:
    """One whole-node ask for each type of the largest nodes, which may be needed late."""
    largest = (row.node for row in columns.rows if row.node.resources.get(GPU, 0) == most)
    types = {
        (n.resources.get(CPU, 0), n.resources.get(MEMORY, 0), n.gpu_vendor, n.gpu_model): None
        for n in largest
    }
    for cpu, memory, vendor, model in list(types)[:_SIZES_KEPT]:
        amounts = {CPU: int(cpu * _IMAGINED_SHARE), MEMORY: int(memory * _IMAGINED_SHARE)}
        yield make_shape(amounts | {GPU: most}, rules=Rules(vendor, (model,)))


def _value_of_remainders(shares: dict[int, float]) -> Floats:
    """For each remainder, how much of it a run of asks is expected to fill."""
    sizes = np.array(list(shares))[:, None]
    chances = np.array(list(shares.values()), float)[:, None] / sum(shares.values())
    left = np.arange(MILLI + 1) - sizes
    gain, left = np.where(left >= 0, sizes, -np.inf), np.maximum(left, 0)
    value = np.zeros(MILLI + 1)
    for _ in range(_ASKS_AHEAD):
        value = (chances * np.maximum(value, gain + value[left])).sum(axis=0)
    return value


def _alike(columns: list[NDArray[Any]], count: int) -> tuple[Rows, Rows]:
    """Groups rows that agree in all columns. Returns the first of each, and each row's group."""
    groups = np.zeros(count, np.intp)
    for column in {each.tobytes(): each for each in columns}.values():
        values, codes = np.unique(column, return_inverse=True)
        groups = np.unique(groups * len(values) + codes, return_inverse=True)[1]
    return np.unique(groups, return_index=True)[1], groups


class UsableGpuModel:
    """Fitted to one histogram, and to what was free at that moment."""

    def __init__(self, columns: Columns) -> None:
        self.most_gpu = max(int(columns.total[columns.index[GPU]].max(initial=0)), MILLI)

    def export(self, renew_after: int) -> Fit:
        learnt = (self.remainder.tolist(), self._whole_matters, self._kept, self.kinds)
        return Fit(self.resources, *learnt, self._weights.tolist(), renew_after, self._per_gpu)

    def restore(self, fit: Fit) -> Self:
        self.resources, self.kinds, self._kept = fit.resources, fit.kinds, fit.sizes
        self.remainder, self._whole_matters = np.array(fit.remainder), fit.whole_matters
        self._per_gpu = fit.per_gpu
        self._sizes = _sizes(fit.sizes, fit.resources, fit.whole_matters)
        self._weights: Floats = np.array(fit.weights).reshape(len(fit.weights), len(fit.sizes))
        return self

    def fit(
        self, columns: Columns, filters: Pipeline, seen: dict[Shape, float], period: int
    ) -> Self:
        """`period` is the most executors that come between two fits."""
        counts = dict(seen)
        for shape in _imagined(columns, self.most_gpu):
            counts[shape] = counts.get(shape, 0) + 1
        counts = {s: n for s, n in counts.items() if filters.eligibility(s).possible}
        named = {name for shape in counts for name, _ in shape.resources}
        self.resources = [CPU, *sorted(named - {CPU, GPU})]
        shares: dict[int, float] = defaultdict(float)
        demand = {True: 0.0, False: 0.0}  # By whether it takes several devices.
        beside: dict[str, float] = defaultdict(float)
        for shape, count in counts.items():
            asked = Demand(shape)
            shares[asked.per_device] += count
            demand[asked.whole > 1] += count * asked.amounts[GPU]
            # Any other resource may be on few nodes, and the rest are not short of it.
            for name in (CPU, MEMORY):
                beside[name] += count * asked.amounts.get(name, 0)
        gpu = sum(demand.values()) or 1
        self.remainder = _value_of_remainders(shares or {MILLI: 1})
        self._whole_matters = min(1.0, 2 * demand[True] / gpu)
        self._per_gpu = [beside[name] / gpu for name in self.resources]
        shapes = {s: (n, filters.eligibility(s).mask) for s, n in counts.items()}
        self._fit_weights(columns, shapes, _SCARCE_AT * period * gpu / (sum(counts.values()) or 1))
        return self

    def _fit_weights(
        self, columns: Columns, shapes: dict[Shape, tuple[float, Mask]], scarce: float
    ) -> None:
        """Weighs each size by its demand over the supply on the nodes that it may use.

        Sets of devices count as plentiful where their supply is above `scarce`.
        """
        # A node without free GPU supplies nothing.
        rows = (columns.available[columns.index[GPU_SHARE]] > 0).nonzero()[0]
        available = columns.available[:, rows]
        amounts = np.maximum(available[[columns.index[name] for name in self.resources]], 0).T
        untouched = available[columns.index[WHOLE_GPUS]].astype(float)
        values = self.remainder.tolist()
        devices = (columns.rows[row].available.devices for row in rows.tolist())
        free = np.array([sum([values[f] for f in each if f > 0]) for each in devices])
        firsts, groups = _alike([mask for _, mask in shapes.values()], len(columns.rows))
        by_size: dict[Size, list[tuple[float, Mask]]] = {}
        for shape, entry in shapes.items():
            by_size.setdefault(shape.resources, []).append(entry)
        heaviest: list[tuple[float, Size, Floats]] = []
        for size, entries in by_size.items():
            one = _sizes([size], self.resources, self._whole_matters)
            usable = _usable(one, amounts, free, untouched)[:, 0]
            weights = np.zeros(len(firsts))
            for count, mask in entries:
                supply = self.most_gpu + usable[mask.take(rows)].sum()
                urgency = min(1.0, scarce / supply) ** 2 if one.devices[0] > 1 else 1.0
                weights += mask.take(firsts) * (urgency * count * one.gpu[0] / supply)
            insort(heaviest, (-float(weights.max()), size, weights))
            del heaviest[_SIZES_KEPT:]
        self._kept = [size for _, size, _ in heaviest]
        self._sizes = _sizes(self._kept, self.resources, self._whole_matters)
        by_group = np.array([w for _, _, w in heaviest]).reshape(len(heaviest), len(firsts)).T
        total = (by_group[groups[rows]] * _usable(self._sizes, amounts, free, untouched)).sum()
        # Nodes of one kind are open to the same of the sizes that are kept.
        firsts, kinds = _alike(list(by_group.T), len(firsts))
        self.kinds = kinds[groups].tolist()
        self._weights = by_group[firsts] * (1 - _BY_MEAN) * (free.sum() / total if total else 1.0)

    def of(
        self, kinds: NDArray[np.intp], amounts: Floats, free: Floats, untouched: Floats
    ) -> Floats:
        """The value of each node. `free` is the value of its remainders."""
        usable = _usable(self._sizes, amounts, free, untouched)
        value: Floats = np.einsum("ns,ns->n", self._weights.take(kinds, axis=0), usable)
        if self._per_gpu:
            served = free
            for place, need in enumerate(self._per_gpu):
                if need:
                    served = np.minimum(served, amounts[:, place] / need)
            value += _BY_MEAN * served
        return value
