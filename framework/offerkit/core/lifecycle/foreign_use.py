"""What others use of a node, as far as its offers tell.

An exclusive offer that crosses the end of one of our attempts, or our answer to the offer before,
lacks room that nobody uses. So one that closely follows an end cannot show that others have taken
more. `ForeignUse` keeps that from the views, and no decision reads it.
"""

from typing import NamedTuple

from offerkit.core.state.nodes import NodeState
from offerkit.model.resources import Amounts, add_amounts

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


def tells_of_others(node: NodeState, exclusive_offers: bool) -> bool:
    """Before its first exclusive offer, `reported_free` has only what our attempts gave back."""
    return bool(node.reported_free) and not (exclusive_offers and node.offered_at is None)


def unused_on(node: NodeState) -> dict[str, int]:
    """What neither we nor others use, counting what the next offer will give back."""
    unused = node.balance.copy()
    for demand in node.returning:
        add_amounts(unused, demand.amounts)
    return unused


def rest_of(totals: Amounts, unused: Amounts, ours: Amounts) -> dict[str, int]:
    """What is neither unused nor ours."""
    return {key: max(n - unused.get(key, 0) - ours.get(key, 0), 0) for key, n in totals.items()}


def overstates_room(node: NodeState) -> bool:
    """Whether more seems free than our attempts leave, as when an offer overtakes their end."""
    ours, balance = _ours(node), node.balance
    return any(balance.get(key, 0) + ours.get(key, 0) > n for key, n in node.node.resources.items())


def _ours(node: NodeState) -> dict[str, int]:
    ours: dict[str, int] = {}
    for each in node.allocations.values():
        add_amounts(ours, each.ask.demand.amounts)
    return ours


def _lacking(node: NodeState) -> dict[str, int]:
    return rest_of(node.node.resources, unused_on(node), _ours(node))
