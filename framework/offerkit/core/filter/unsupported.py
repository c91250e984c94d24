"""A shape that the backend or the queue has marked as one that may go nowhere."""

from collections.abc import Iterator

from offerkit.core.filter.base import Check, StaticFilter
from offerkit.core.state.capacity import Demand
from offerkit.core.state.reasons import Reason


class Unsupported(StaticFilter):
    reason = Reason("blocked", "ruled out, as {}", lasting=True)

    def checks(self, demand: Demand) -> Iterator[Check]:
        if cause := demand.shape.rules.blocked:
            yield Check(self.columns.only([]), cause)
