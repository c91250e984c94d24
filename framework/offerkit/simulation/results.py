"""A simulation's history as the data that `simulate --json` prints."""

from collections import Counter
from typing import Any

from offerkit.core.scheduler import Core
from offerkit.model.device_use import device_names, gpu_numbers
from offerkit.model.nodes import Node
from offerkit.model.reservations import Reservation
from offerkit.model.runs import ExecutorState, RunState
from offerkit.model.usage import report
from offerkit.simulation.history import History, Placement
from offerkit.simulation.outcomes import outcome
from offerkit.simulation.start import Start
from offerkit.simulation.usage import Usage
from offerkit.simulation.waits import Waits, seconds

Data = dict[str, Any]


class Results:
    """All is settled but the waits that have not ended, which count up to a time yet to be set."""

    def __init__(
        self,
        history: History,
        core: Core,
        start: Start,
        until: float | None,
        submitted: int,
        cut_short: bool,
    ) -> None:
        self.history = history
        self._origin = origin = history.origin
        self._waits = Waits(history)
        # From the start. With `until`, nobody knows what would have followed.
        end = self._waits.earliest_fair_end() if until is None else history.last_change
        self.waits_until = end - origin
        totals, waits = core.view.declined(), core.view.waits()
        self.waiting = [wait.application for wait in waits]
        nodes, placements = {node.name: node for node in start.nodes}, history.placements.values()
        self._lists = {
            "placements": [_placement(p, nodes.get(p.attempt.node), origin) for p in placements],
            "pending": [
                {
                    "application": w.application,
                    "group": w.group,
                    "count": w.count,
                    "reason": w.summary,
                }
                for w in waits
            ],
            "reservations": [_reservation(each, origin) for each in history.reservations.values()],
            "applications": [outcome(history, run) for run in history.runs.values()],
            "declines": {reason: totals[reason] for reason in sorted(totals)},
            "events": [
                {"sequence": number} | entry.document() | {"time": seconds(entry.time, origin)}
                for number, entry in enumerate(history.events, 1)
            ],
        }
        spans = history.spans + history.spans_of(p for p in placements if p.attempt.end is None)
        usage = Usage(history, core.view.gpus_wanted(), start.nodes)
        self._counts = _counts(history, len(start.nodes))
        self._rest = {
            "utilisation": usage.utilisation(),
            "utilisation_over_time": usage.over_time(),
            "stranded_gpus": usage.stranded_gpus(),
            "usage": report((span.after(origin, "queue") for span in spans), "queue"),
            "until": seconds(until),
            "not_submitted": len(start.applications) - submitted,
            "history": start.replay.summary() if start.replay else None,
            "notes": start.replay.notes() if start.replay else [],
            "services_go_on": cut_short,
            "never_eligible": sum(bool(run.unmet) for run in history.runs.values()),
        }
        self.explanations: list[Data] = []

    def data(self, waits_until: float) -> Data:
        waits = self._waits.figures(self._origin + waits_until)
        last = {"waits_until": seconds(waits_until), "explanations": self.explanations}
        return self._lists | {"summary": self._counts | waits | self._rest | last}


def _placement(placement: Placement, node: Node | None, origin: float) -> Data:
    attempt = placement.attempt
    return {
        "application": placement.run.application.name,
        "group": placement.group.name,
        "index": placement.index,
        "node": attempt.node,
        "submitted": seconds(placement.run.submitted, origin),
        "start": seconds(attempt.start, origin),
        "end": seconds(attempt.end, origin),
        "state": str(attempt.state),
        "gpus": list(gpu_numbers(node, attempt)),
        "ports": dict(attempt.ports),
        "attempt": attempt.number,
        "reason": attempt.reason,
        "workload": placement.workload,
        "devices": list(device_names(attempt)),
        "gpu": placement.gpu,
        "eligible": seconds(placement.waiting_since, origin),
    }


def _reservation(record: Reservation, origin: float) -> Data:
    return {
        "application": record.application,
        "group": record.group,
        "node": record.node,
        "start": seconds(record.start, origin),
        "end": seconds(record.end, origin),
        "score": round(record.score, 9),
        "outcome": record.outcome,
    }


def _counts(history: History, nodes: int) -> Data:
    placements = history.placements.values()
    states = Counter(run.state for run in history.runs.values())
    return {
        "duration": seconds(history.last_change, history.origin),
        "nodes": nodes,
        "applications": {str(state): states[state] for state in RunState},
        "executors": sum(run.size for run in history.runs.values()),
        "placed": sum(placement.attempt.number == 0 for placement in placements),
        "attempts": len(placements),
        "evictions": sum(p.attempt.state is ExecutorState.PREEMPTED for p in placements),
    }
