"""What a node's own software must be able to do."""

from collections.abc import Iterator

from offerkit.core.filter.base import Check, StaticFilter
from offerkit.core.state.capacity import Demand
from offerkit.core.state.reasons import Reason


class Features(StaticFilter):
    reason = Reason("feature", "without the feature {}", lasting=True)

    def checks(self, demand: Demand) -> Iterator[Check]:
        for name in demand.shape.rules.features:
            column = self.attributes.field("features")
            yield Check(column.among(each for each in column.numbers if name in each), name)
