"""A simulation's history as the data that `simulate --json` prints."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from offerkit.core.scheduler import Core
from offerkit.model.nodes import Node
from offerkit.model.reservations import Reservation
from offerkit.model.resources import add_amounts
from offerkit.model.runs import RunState
from offerkit.simulation.history import History, Placement

Data = dict[str, Any]


def seconds(time: float | None) -> float | None:
    if time is None:
        return None
    return int(time) if time == int(time) else round(time, 6)


def results(history: History, core: Core, nodes: Sequence[Node]) -> Data:
    placements = list(history.placements.values())
    totals = core.parts.ledger.totals
    return {
        "placements": [_placement(placement) for placement in placements],
        "pending": [
            {"application": w.application, "group": w.group, "count": w.count, "reason": w.summary}
            for w in core.waits()
        ],
        "reservations": [_reservation(record) for record in history.reservations.values()],
        "declines": {str(reason): totals[reason] for reason in sorted(totals)},
        "summary": _summary(history, placements, nodes),
    }


def _placement(placement: Placement) -> Data:
    attempt = placement.attempt
    return {
        "application": placement.run.application.name,
        "group": placement.group.name,
        "index": placement.index,
        "node": attempt.node,
        "submitted": seconds(placement.run.submitted),
        "start": seconds(attempt.start),
        "end": seconds(attempt.end),
        "state": str(attempt.state),
        "gpus": list(attempt.gpus),
        "ports": dict(attempt.ports),
        "attempt": attempt.number,
        "reason": attempt.reason,
    }


def _reservation(record: Reservation) -> Data:
    return {
        "application": record.application,
        "group": record.group,
        "node": record.node,
        "start": seconds(record.start),
        "end": seconds(record.end),
        "score": round(record.score, 9),
        "outcome": record.outcome,
    }


def _summary(history: History, placements: list[Placement], nodes: Sequence[Node]) -> Data:
    states = Counter(run.state for run in history.runs.values())
    firsts = [placement for placement in placements if placement.attempt.number == 0]
    by_gpus = defaultdict(list)
    for placement in firsts:
        by_gpus[len(placement.attempt.gpus)].append(placement)
    return {
        "duration": seconds(history.last_change),
        "nodes": len(nodes),
        "applications": {str(state): states[state] for state in RunState},
        "executors": sum(run.size for run in history.runs.values()),
        "placed": len(firsts),
        "attempts": len(placements),
        "wait": _waits(firsts),
        "wait_by_gpus": {str(gpus): _waits(by_gpus[gpus]) for gpus in sorted(by_gpus)},
        "utilisation": _utilisation(placements, nodes, history.last_change),
    }


def _waits(placements: list[Placement]) -> Data:
    waits = np.array([p.attempt.start - p.run.submitted for p in placements] or [0.0])
    median, p99, longest = np.percentile(waits, [50, 99, 100]).tolist()
    figures = {"mean": float(waits.mean()), "median": median, "p99": p99, "max": longest}
    return {"count": len(placements)} | {name: seconds(value) for name, value in figures.items()}


def _utilisation(placements: list[Placement], nodes: Sequence[Node], duration: float) -> Data:
    """Shares of the cluster's total: the mean over time, the peak, and the use at the end."""
    totals: dict[str, int] = {}
    for node in nodes:
        add_amounts(totals, node.resources)
    changes: dict[float, dict[str, int]] = defaultdict(dict)
    for placement in placements:
        amounts = dict(placement.group.shape.resources)
        add_amounts(changes[placement.attempt.start], amounts)
        if placement.attempt.end is not None:
            add_amounts(changes[placement.attempt.end], amounts, -1)
    times = sorted(changes) or [0.0]
    spans = np.diff([*times, duration])
    figures = {}
    for name, total in sorted(totals.items()):
        if total:
            used = np.cumsum([changes[time].get(name, 0) for time in times], dtype=object) / total
            mean = (used * spans).sum() / duration if duration else used[-1]
            shares = {"mean": mean, "peak": used.max(), "end": used[-1]}
            figures[name] = {key: round(float(share), 6) for key, share in shares.items()}
    return figures
