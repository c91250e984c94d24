"""Which lane gathers a node's offers, so that two gangs do not each keep what the other lacks."""

from collections.abc import Collection
from typing import NamedTuple

from offerkit.core.state.clock import Clock
from offerkit.core.state.pools import Lane


class _Claim(NamedTuple):
    lane: Lane
    until: float
    rests_until: float  # Its role may be at its quota, and never get what it waits for.


class Claims:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._by_node: dict[str, _Claim] = {}

    def take(self, nodes: Collection[str], lane: Lane, until: float, rest: float) -> bool:
        """Claims the nodes, unless another lane has one. A claim is not made longer."""
        now, claims = self._clock.now, self._by_node
        if any(c and c.lane != lane and c.until > now for c in map(claims.get, nodes)):
            return False
        for node in nodes:
            claim = claims.get(node)
            if claim is None or claim.lane != lane or claim.rests_until <= now:
                claims[node] = _Claim(lane, until, until + rest)
        return True

    def given_up(self, lane: Lane) -> set[str]:
        """The nodes that the lane has lately waited for in vain."""
        now, claims = self._clock.now, self._by_node.items()
        return {node for node, c in claims if c.lane == lane and c.until <= now < c.rests_until}

    def end(self, node: str, lane: Lane) -> None:
        if (claim := self._by_node.get(node)) and claim.lane == lane:
            del self._by_node[node]

    def forget(self, node: str) -> None:
        self._by_node.pop(node, None)
