"""How much of a node's free GPU the histogram of shapes can use, in thousandths of a GPU.

    value  = Σ over sizes of weight · usable
    usable = 0.8 · reach · [one executor fits] + 0.2 · min(reach, executors that fit · their GPU)
    weight = the size's demand / its usable supply, on the nodes that it may use

`reach` is how much of the node's device remainders a run of asks is expected to fill; for a size of
several devices it is cut towards what whole sets of them give. `benchmarks/packing.py` compares
it with the fragmentation measure of Weng et al. (USENIX ATC 2023).
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.state.attributes import Mask
from offerkit.core.state.capacity import WHOLE_GPUS, Demand
from offerkit.core.state.table import Columns
from offerkit.model.resources import CPU, GPU, MEMORY, MILLI
from offerkit.model.shapes import Rules, Shape, Size, make_shape
from offerkit.model.state import Fit

Floats = NDArray[np.float64]

_SIZES_KEPT = 32
_ASKS_AHEAD = 32  # How many asks a device's remainder gets to be filled from.
_FIRST_FIT = 0.8  # Of the value, the part that room for one executor earns; the rest needs many.
_IMAGINED_SHARE = 0.9  # Of a node's CPU and memory.


class Sizes(NamedTuple):
    """One entry for each size."""

    needs: Floats  # By resource, then by size.
    devices: Floats
    gpu: Floats


def _sizes(sizes: list[Size], resources: list[str]) -> Sizes:
    amounts = [dict(size) for size in sizes]
    needs = np.array([[a.get(name, 0) for a in amounts] for name in resources], float)
    gpu = np.array([a[GPU] for a in amounts], float)
    return Sizes(needs, np.ceil(gpu / MILLI), gpu)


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


class UsableGpuModel:
    """Fitted to one histogram, and to what was free at that moment."""

    def __init__(self, columns: Columns) -> None:
        self.most_gpu = max(int(columns.total[columns.index[GPU]].max(initial=0)), MILLI)

    def export(self, renew_after: int) -> Fit:
        learnt = (self.remainder.tolist(), self._whole_matters, self._kept, self.kinds)
        return Fit(self.resources, *learnt, self._weights.tolist(), renew_after)

    def restore(self, fit: Fit) -> Self:
        self.resources, self.kinds, self._kept = fit.resources, fit.kinds, fit.sizes
        self.remainder, self._whole_matters = np.array(fit.remainder), fit.whole_matters
        self._sizes = _sizes(fit.sizes, fit.resources)
        self._weights: Floats = np.array(fit.weights).reshape(len(fit.weights), len(fit.sizes))
        return self

    def fit(self, columns: Columns, filters: Pipeline, seen: dict[Shape, float]) -> Self:
        counts = dict(seen)
        for shape in _imagined(columns, self.most_gpu):
            counts[shape] = counts.get(shape, 0) + 1
        counts = {s: n for s, n in counts.items() if filters.eligibility(s).possible}
        named = {name for shape in counts for name, _ in shape.resources}
        self.resources = [CPU, *sorted(named - {CPU, GPU})]
        shares: dict[int, float] = defaultdict(float)
        demand = {True: 0.0, False: 0.0}  # By whether it takes several devices.
        for shape, count in counts.items():
            asked = Demand(shape)
            shares[asked.per_device] += count
            demand[asked.whole > 1] += count * asked.amounts[GPU]
        self.remainder = _value_of_remainders(shares or {MILLI: 1})
        self._whole_matters = min(1.0, 2 * demand[True] / (sum(demand.values()) or 1))
        self._fit_weights(columns, {s: (n, filters.eligibility(s).mask) for s, n in counts.items()})
        return self

    def _fit_weights(self, columns: Columns, shapes: dict[Shape, tuple[float, Mask]]) -> None:
        """Weighs each size by its demand over the supply on the nodes that it may use."""
        amounts = np.maximum(
            columns.available[[columns.index[name] for name in self.resources]], 0
        ).T
        untouched = columns.available[columns.index[WHOLE_GPUS]].astype(float)
        values = self.remainder.tolist()
        free = np.array(
            [sum([values[max(f, 0)] for f in n.available.devices]) for n in columns.rows]
        )
        by_size: dict[Size, list[tuple[float, Mask]]] = {}
        for shape, entry in shapes.items():
            by_size.setdefault(shape.resources, []).append(entry)
        heaviest: list[tuple[float, Size, Floats]] = []
        for size, entries in by_size.items():
            one = _sizes([size], self.resources)
            usable = self._usable(one, amounts, free, untouched)[:, 0]
            weights = np.zeros(len(columns.rows))
            for count, mask in entries:
                weights += mask * (count * one.gpu[0] / (self.most_gpu + usable[mask].sum()))
            heaviest = sorted([*heaviest, (-weights.max(), size, weights)])[:_SIZES_KEPT]
        self._kept = [size for _, size, _ in heaviest]
        self._sizes = _sizes(self._kept, self.resources)
        by_node = np.array([w for _, _, w in heaviest]).reshape(len(heaviest), len(columns.rows)).T
        total = (by_node * self._usable(self._sizes, amounts, free, untouched)).sum()
        # Nodes of one kind are open to the same shapes.
        numbers: dict[bytes, int] = {}
        self.kinds = [numbers.setdefault(row.tobytes(), len(numbers)) for row in by_node]
        firsts = np.unique(np.array(self.kinds, int), return_index=True)[1]
        self._weights = by_node[firsts] * (free.sum() / total if total else 1.0)

    def _usable(self, sizes: Sizes, amounts: Floats, free: Floats, untouched: Floats) -> Floats:
        """The usable GPU of each node for each size. `free` is the value of its remainders."""
        fit = np.full((len(free), len(sizes.gpu)), float(self.most_gpu))
        for place, needs in enumerate(sizes.needs):
            np.minimum(
                fit,
                np.floor(amounts[:, place, None] / np.maximum(needs, 1)),
                out=fit,
                where=needs > 0,
            )
        free = free[:, None]
        in_sets = np.minimum(free, np.floor(untouched[:, None] / sizes.devices) * sizes.gpu)
        reach = free - (sizes.devices > 1) * self._whole_matters * (free - in_sets)
        usable: Floats = _FIRST_FIT * reach * (fit >= 1)
        usable += (1 - _FIRST_FIT) * np.minimum(reach, fit * sizes.gpu)
        return usable

    def of(
        self, kinds: NDArray[np.intp], amounts: Floats, free: Floats, untouched: Floats
    ) -> Floats:
        """The value of each node."""
        usable = self._usable(self._sizes, amounts, free, untouched)
        value: Floats = (self._weights[kinds] * usable).sum(axis=1)
        return value
