"""A cap on one group's executors on each node."""

from collections.abc import Hashable, Iterator

import numpy as np

from offerkit.core.filter.base import ANY_NUMBER, Check, NodeFilter, Slots
from offerkit.core.state.asks import Ask, Needs
from offerkit.core.state.reasons import Reason


class MaxPerNode(NodeFilter):
    reason = Reason("max-per-node", "at max_per_node")
    rules = ("max_per_node",)

    def applies(self, ask: Ask) -> bool:
        return ask.group.shape.rules.max_per_node is not None

    def checks(self, ask: Ask) -> Iterator[Check]:
        most = self.per_node(ask)
        yield Check(
            ~self.cluster.table.named(n for n, here in ask.per_node.items() if here >= most)
        )

    def key(self, ask: Ask) -> Hashable:
        return ask

    def per_node(self, ask: Ask) -> int:
        return ask.group.shape.rules.max_per_node or ANY_NUMBER

    def cap(self, ask: Ask, slots: Slots) -> int:
        most, nodes = self.per_node(ask), self.cluster.table.nodes
        np.minimum(slots, most, out=slots)
        for name, here in ask.per_node.items():
            if node := nodes.get(name):
                slots[node.row] = min(slots[node.row], max(most - here, 0))
        return ANY_NUMBER

    def proves_never(self, ask: Ask, gang: Needs) -> bool:
        return True

    def lifted_by_eviction(self, ask: Ask) -> bool:
        return False  # No application evicts its own.
