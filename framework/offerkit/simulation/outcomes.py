"""How each application of a simulation stood at its end."""

from collections import Counter
from typing import Any

from offerkit.model.runs import ExecutorState, Run
from offerkit.simulation.history import History
from offerkit.simulation.waits import seconds


def outcome(history: History, run: Run) -> dict[str, Any]:
    origin, placements = history.origin, history.by_run.get(run.id, ())
    states = {(each.group.name, each.index): each.executor.state for each in placements}
    counts = Counter(states.values())
    never_placed = ExecutorState.PENDING if run.ended is None else ExecutorState.KILLED
    counts[never_placed] += run.size - len(states)
    return {
        "application": run.application.name,
        "state": str(run.state),
        "reason": run.reason,
        "submitted": seconds(run.submitted, origin),
        "eligible": None if run.unmet else seconds(run.in_line_since, origin),
        "start": seconds(min((each.attempt.start for each in placements), default=None), origin),
        "end": seconds(run.ended, origin),
        "counts": {str(state): counts[state] for state in ExecutorState if counts[state]},
    }
