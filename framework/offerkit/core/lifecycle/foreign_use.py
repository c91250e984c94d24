"""What others use of a node whose offers are exclusive. Only views read it.

An offer that crosses the end of one of our attempts, or our answer to the offer before, lacks room
that nobody uses. So one that closely follows an end cannot show that others have taken more.
"""

from typing import NamedTuple

from offerkit.core.state.nodes import NodeState
from offerkit.model.resources import add_amounts

_CROSSING = 2.0  # Seconds after an end.


class Known(NamedTuple):
    amounts: dict[str, int]
    since: float  # The time of the oldest offer that it rests on.


class ForeignUse:
    def __init__(self) -> None:
        self._before_end: dict[str, tuple[Known, float]] = {}  # By node, with the time of that end.

    def note_end(self, node: NodeState, now: float) -> None:
        """Comes before the attempt's room is released."""
        if node.offered_at is None:
            return
        known, end = self._before_end.get(node.name, (None, 0.0))
        if known is None or node.offered_at >= end:  # Without an offer, nothing new is known.
            known = self.overruled(node) or Known(_lacking(node), node.offered_at)
        self._before_end[node.name] = (known, now)

    def forget(self, name: str) -> None:
        self._before_end.pop(name, None)

    def overruled(self, node: NodeState) -> Known | None:
        """What was known before, where the last offer lacks more and is not to be believed."""
        before, end = self._before_end.get(node.name, (None, 0.0))
        if before is None or node.offered_at is None or node.offered_at > end + _CROSSING:
            return None
        lacking = _lacking(node)
        least = {name: min(n, before.amounts.get(name, n)) for name, n in lacking.items()}
        return None if least == lacking else Known(least, before.since)


def _lacking(node: NodeState) -> dict[str, int]:
    """What is neither ours, nor free by the last offer, nor on its way back."""
    lacking = dict(node.node.resources)
    add_amounts(lacking, node.balance, -1)
    for demand in (*node.returning, *(each.ask.demand for each in node.allocations.values())):
        add_amounts(lacking, demand.amounts, -1)
    return {name: max(lacking[name], 0) for name in node.node.resources}
