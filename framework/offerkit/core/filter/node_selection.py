"""The node selector and the required node affinity."""

from collections.abc import Iterator

from offerkit.core.filter.base import Check, StaticFilter
from offerkit.core.state.capacity import Demand
from offerkit.core.state.reasons import Reason


class NodeSelection(StaticFilter):
    reason = Reason("labels", "not matching the selector or affinity", lasting=True)

    def checks(self, demand: Demand) -> Iterator[Check]:
        if terms := demand.shape.rules.node_terms:
            yield Check(self.attributes.matching(terms))
