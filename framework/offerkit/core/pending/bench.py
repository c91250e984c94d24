"""The classes that a few grown nodes have woken, when there are far more than those can take.

One job's end may wake a class in every queue, and the first to have its turn takes the room. So
they are ranked in bulk, and each is called up only when its turn may be the next.
"""

from collections.abc import Iterator

import numpy as np

from offerkit.core.pending.heads import Heads, Slots, order_keys
from offerkit.core.pending.standings import Standings
from offerkit.core.pending.turns import Standing, Turns
from offerkit.core.state.asks import EquivalenceClass
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.nodes import NodeState


class Bench:
    def __init__(self, cluster: ClusterState, heads: Heads, standings: Standings) -> None:
        self._cluster = cluster
        self._heads = heads
        self._nodes: list[NodeState] = []
        self._slots: Slots = np.empty(0, np.intp)  # Those of each parent queue together, in order.
        self._classes: list[EquivalenceClass] = []  # As the slots had them when they were woken.
        self._spans: list[list[int]] = []  # The part of each parent that is left, deepest first.
        self.several_queues = False
        self._all_standings = standings
        self._standings = np.empty((0, len(Standing._fields)))  # As they were at the seating.

    def __len__(self) -> int:
        return sum(end - start for start, end in self._spans) if self._spans else 0

    def seat(self, slots: Slots, nodes: list[NodeState]) -> None:
        """Takes the classes that may now fit on `nodes`. It must be empty."""
        self._standings = self._all_standings.rows()
        rows = self._heads.rows[slots]
        queues, parents = rows["queue"], self._all_standings.parents[rows["queue"]]
        # A queue's number is above its parent's.
        order = np.lexsort((*order_keys(rows), *self._standings[queues].T[::-1], -parents))
        self._nodes, self._slots = nodes, slots[order]
        self._classes = self._heads.at(self._slots)
        edges = (np.diff(parents[order]).nonzero()[0] + 1).tolist()
        self._spans = [list(span) for span in zip([0, *edges], [*edges, len(slots)], strict=True)]
        self.several_queues = bool((queues != queues[0]).any())

    def call_up(self, turns: Turns) -> Iterator[EquivalenceClass]:
        """Those that may go before all in `turns`. The caller gives each its turn, if it fits."""
        if self._spans and not self._has_room():
            self._spans = []
        for span in self._spans:
            while span[0] < span[1]:
                each = self._classes[span[0]]
                if each.asks:
                    beyond, share, weight = self._standings[each.queue.number].tolist()
                    best = Standing(bool(beyond), share, weight)
                    if turns.has_one_before(
                        each.queue.parent, best, each.asks[0].turn(self._cluster.clock.now)
                    ):
                        break
                    yield self._woken(each)
                span[0] += 1
        self._spans = [span for span in self._spans if span[0] < span[1]]

    def clear(self) -> list[EquivalenceClass]:
        """Calls up all that are left."""
        spans, self._spans = self._spans, []
        left = (each for start, end in spans for each in self._classes[start:end])
        return [self._woken(each) for each in left if each.asks]

    def _has_room(self) -> bool:
        left = np.concatenate([self._slots[start:end] for start, end in self._spans])
        return self._heads.with_room_on(self._nodes, left).size > 0

    def _woken(self, equivalents: EquivalenceClass) -> EquivalenceClass:
        equivalents.wake_for(self._nodes)
        return equivalents
