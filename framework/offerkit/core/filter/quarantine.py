"""Nodes that keep failing executors."""

from collections.abc import Iterator

from offerkit.core.filter.base import Check, NodeFilter
from offerkit.core.state.asks import Ask
from offerkit.core.state.reasons import Reason


class Quarantined(NodeFilter):
    """A change of the quarantine counts as one of the nodes, and so unblocks every ask."""

    reason = Reason("set-aside", "set aside after repeated failures")

    def applies(self, ask: Ask) -> bool:
        return bool(self.cluster.quarantine.until)

    def checks(self, ask: Ask) -> Iterator[Check]:
        # A suspect node is better than none.
        yield Check(~self.cluster.table.named(self.cluster.quarantine.until), waivable=True)

    def lifted_by_eviction(self, ask: Ask) -> bool:
        return False
