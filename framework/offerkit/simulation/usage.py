"""How much of the cluster was in use over a simulation, and how much stood idle as asks waited."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offerkit.model.device_use import counted_total
from offerkit.model.nodes import Node
from offerkit.model.resources import GPU, MILLI, PODS, Amounts, add_amounts
from offerkit.simulation.history import History

_WANTED = "wanted gpu"
_POINTS = 200


class Usage:
    def __init__(
        self, history: History, waiting: list[tuple[float, int]], nodes: Sequence[Node]
    ) -> None:
        """`waiting` says since when each ask still waits, and for how much GPU."""
        self._origin = history.origin
        self._duration = history.last_change - history.origin
        self._totals: dict[str, int] = {}
        for node in nodes:
            add_amounts(self._totals, counted_total(node, history.gpu_equivalents))
        self._changes: dict[float, dict[str, int]] = defaultdict(dict, {0.0: {}})
        for placement in history.placements.values():
            attempt = placement.attempt
            amounts = history.amounts_of(placement.group, attempt.grants)
            self._add({PODS: 1} | amounts, attempt.start, attempt.end)
            if GPU in amounts and placement.waiting_since < attempt.start:
                self._add({_WANTED: amounts[GPU]}, placement.waiting_since, attempt.start)
        for since, wanted in waiting:
            self._add({_WANTED: wanted}, since, None)
        self._times = sorted(self._changes)
        self._spans = np.diff([*self._times, self._duration])

    def _add(self, amounts: Amounts, start: float, end: float | None) -> None:
        add_amounts(self._changes[max(start - self._origin, 0.0)], amounts)
        if end is not None:
            add_amounts(self._changes[max(end - self._origin, 0.0)], amounts, -1)

    def _series(self, name: str) -> NDArray[np.float64]:
        changes = [self._changes[time].get(name, 0) for time in self._times]
        return np.cumsum(changes, dtype=object).astype(float)

    def _shares(self) -> dict[str, NDArray[np.float64]]:
        return {name: self._series(name) / n for name, n in sorted(self._totals.items()) if n}

    def _figures(self, series: NDArray[np.float64]) -> dict[str, float]:
        mean = (series * self._spans).sum() / self._duration if self._duration else series[-1]
        figures = {"mean": mean, "peak": series.max(), "end": series[-1]}
        return {key: round(float(value), 6) for key, value in figures.items()}

    def utilisation(self) -> dict[str, dict[str, float]]:
        """As shares of the cluster's total."""
        return {name: self._figures(shares) for name, shares in self._shares().items()}

    def stranded_gpus(self) -> dict[str, float]:
        """Free GPUs, up to as many as waiting executors want."""
        free = np.maximum(self._totals.get(GPU, 0) - self._series(GPU), 0)
        return self._figures(np.minimum(free, self._series(_WANTED)) / MILLI)

    def over_time(self) -> dict[str, Any]:
        """The mean share in each of so many equal parts of the duration."""
        edges, curves = np.linspace(0, self._duration, _POINTS + 1), {}
        for name, shares in self._shares().items():
            areas = np.concatenate([[0], np.cumsum(shares * self._spans)])
            parts = np.diff(np.interp(edges, [*self._times, self._duration], areas))
            means = parts * _POINTS / self._duration if self._duration else shares[-1:]
            curves[name] = (means.round(4) + 0.0).tolist()
        return curves
