"""The work that evictions threw away."""

from bisect import bisect_left
from collections.abc import Sequence

from offerkit.model.runs import ExecutorState
from offerkit.simulation.history import Placement

_SETBACKS = (ExecutorState.PREEMPTED, ExecutorState.FAILED, ExecutorState.LOST)


def lost_to_evictions(placements: Sequence[Placement]) -> list[Placement]:
    """Of one run's attempts, the evicted, and those that its gang gave up because of them."""
    lost = [each for each in placements if each.attempt.state is ExecutorState.PREEMPTED]
    if not lost:
        return lost
    # At one instant, an eviction sorts first.
    setbacks = sorted(
        (each.attempt.end or 0.0, each.attempt.state is not ExecutorState.PREEMPTED)
        for each in placements
        if each.attempt.state in _SETBACKS
    )
    for each in placements:
        attempt = each.attempt
        if attempt.end is None or attempt.state in _SETBACKS or each.stands:
            continue
        # It was stopped, or had finished, and runs again: the next setback restarted the gang.
        place = bisect_left(setbacks, (attempt.stop.asked if attempt.stop else attempt.end, False))
        if place < len(setbacks) and not setbacks[place][1]:
            lost.append(each)
    return lost
