"""A simulation's history as the data that `simulate --json` prints."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from offerkit.core.scheduler import Core
from offerkit.model.nodes import Node
from offerkit.model.reservations import Reservation
from offerkit.model.resources import GPU, MILLI
from offerkit.model.runs import ExecutorState, RunState
from offerkit.simulation.history import History, Placement
from offerkit.simulation.usage import Usage

Data = dict[str, Any]

# By the most GPUs of an application in each.
SIZES = {"no GPU": 0, "up to 1 GPU": 1, "up to 4 GPUs": 4, "up to 8 GPUs": 8, "over 8 GPUs": np.inf}
_EXPLAINED = 5


def _seconds(time: float | None, origin: float = 0.0) -> float | None:
    if time is None:
        return None
    time = round(time - origin, 6)
    return int(time) if time == int(time) else time


def results(history: History, core: Core, nodes: Sequence[Node], asked: Sequence[str]) -> Data:
    totals, origin, waits = core.view.declined(), history.origin, core.view.waits()
    usage = Usage(history, core.view.gpus_wanted(), nodes)
    first_in_line = list(dict.fromkeys(wait.application for wait in waits))[:_EXPLAINED]
    return {
        "placements": [_placement(placement, origin) for placement in history.placements.values()],
        "pending": [
            {"application": w.application, "group": w.group, "count": w.count, "reason": w.summary}
            for w in waits
        ],
        "reservations": [_reservation(record, origin) for record in history.reservations.values()],
        "declines": {reason: totals[reason] for reason in sorted(totals)},
        "summary": _summary(history, usage, len(nodes))
        | {"explanations": _explanations(core, asked or first_in_line)},
    }


def _explanations(core: Core, names: Sequence[str]) -> list[Data]:
    return msgspec.json.decode(msgspec.json.encode(core.explain(names)), type=list)


def _placement(placement: Placement, origin: float) -> Data:
    attempt = placement.attempt
    return {
        "application": placement.run.application.name,
        "group": placement.group.name,
        "index": placement.index,
        "node": attempt.node,
        "submitted": _seconds(placement.run.submitted, origin),
        "start": _seconds(attempt.start, origin),
        "end": _seconds(attempt.end, origin),
        "state": str(attempt.state),
        "gpus": list(attempt.gpus),
        "ports": dict(attempt.ports),
        "attempt": attempt.number,
        "reason": attempt.reason,
        "workload": placement.workload,
    }


def _reservation(record: Reservation, origin: float) -> Data:
    return {
        "application": record.application,
        "group": record.group,
        "node": record.node,
        "start": _seconds(record.start, origin),
        "end": _seconds(record.end, origin),
        "score": round(record.score, 9),
        "outcome": record.outcome,
    }


def _size(placement: Placement) -> str:
    groups = placement.run.application.groups or [placement.group]
    gpus = sum(group.count * dict(group.shape.resources).get(GPU, 0) for group in groups)
    return next(name for name, most in SIZES.items() if gpus <= most * MILLI)


def _summary(history: History, usage: Usage, nodes: int) -> Data:
    placements = history.placements.values()
    states = Counter(run.state for run in history.runs.values())
    firsts = [placement for placement in placements if placement.attempt.number == 0]
    by_gpus, by_size = defaultdict(list), defaultdict(list)
    for placement in firsts:
        by_gpus[len(placement.attempt.gpus)].append(placement)
        by_size[_size(placement)].append(placement)
    return {
        "duration": _seconds(history.last_change, history.origin),
        "nodes": nodes,
        "applications": {str(state): states[state] for state in RunState},
        "executors": sum(run.size for run in history.runs.values()),
        "placed": len(firsts),
        "attempts": len(placements),
        "evictions": sum(p.attempt.state is ExecutorState.PREEMPTED for p in placements),
        "wait": _waits(firsts),
        "wait_by_gpus": {str(gpus): _waits(by_gpus[gpus]) for gpus in sorted(by_gpus)},
        "wait_by_size": {size: _waits(by_size[size]) for size in SIZES if size in by_size},
        "utilisation": usage.utilisation(),
        "utilisation_over_time": usage.over_time(),
        "stranded_gpus": usage.stranded_gpus(),
    }


def _waits(placements: list[Placement]) -> Data:
    waits = np.array([p.attempt.start - p.run.submitted for p in placements] or [0.0])
    median, p99, longest = np.percentile(waits, [50, 99, 100]).tolist()
    figures = {"mean": float(waits.mean()), "median": median, "p99": p99, "max": longest}
    return {"count": len(placements)} | {name: _seconds(value) for name, value in figures.items()}
