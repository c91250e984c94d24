"""Nodes that keep failing executors."""

from collections.abc import Iterator

from offerkit.core.filter.base import ANY_NUMBER, Check, DynamicFilter
from offerkit.core.state.asks import Ask
from offerkit.core.state.reasons import Reason


class Quarantined(DynamicFilter):
    reason = Reason("set-aside", "set aside after repeated failures")
    # A change of the quarantine counts as one of the nodes.
    unblocked_by = frozenset()
    reaches_far = False

    def applies(self, ask: Ask) -> bool:
        return bool(self.cluster.quarantine.until)

    def checks(self, ask: Ask) -> Iterator[Check]:
        # A suspect node is better than none.
        yield Check(~self.cluster.table.named(self.cluster.quarantine.until), waivable=True)

    def key(self, ask: Ask) -> None:
        return None

    def batch(self, ask: Ask) -> int:
        return ANY_NUMBER
