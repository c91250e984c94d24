"""A cap on one group's executors on each node."""

from collections.abc import Iterator

from offerkit.core.filter.base import ANY_NUMBER, Check, DynamicFilter
from offerkit.core.state.asks import Ask
from offerkit.core.state.reasons import Reason


class MaxPerNode(DynamicFilter):
    reason = Reason("max-per-node", "at max_per_node")
    # Only an end on the node itself lifts it, and that node has then gained room.
    unblocked_by = frozenset()
    reaches_far = False

    def applies(self, ask: Ask) -> bool:
        return ask.group.shape.rules.max_per_node is not None

    def checks(self, ask: Ask) -> Iterator[Check]:
        most = self.per_node(ask)
        yield Check(
            ~self.cluster.table.named(n for n, here in ask.per_node.items() if here >= most)
        )

    def batch(self, ask: Ask) -> int:
        return ANY_NUMBER

    def per_node(self, ask: Ask) -> int:
        return ask.group.shape.rules.max_per_node or ANY_NUMBER
