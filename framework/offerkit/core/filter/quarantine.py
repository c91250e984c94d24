"""Nodes that keep failing executors: for all, or for one run."""

from collections.abc import Hashable, Iterator

from offerkit.core.filter.base import Check, NodeFilter
from offerkit.core.state.asks import Ask
from offerkit.core.state.dirty import Change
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


class Banned(Quarantined):
    reason = Reason("failed-there", "closed to it after its repeated failures")
    regrouped_by = frozenset({Change.BANS})

    def applies(self, ask: Ask) -> bool:
        return ask.run.record.id in self.cluster.blames.bans

    def checks(self, ask: Ask) -> Iterator[Check]:
        # With those that are closed to all, or the two filters together could leave no node.
        closed = (*self.cluster.blames.bans[ask.run.record.id], *self.cluster.quarantine.until)
        yield Check(~self.cluster.table.named(closed), waivable=True)

    def key(self, ask: Ask) -> Hashable:
        return ask.run
