"""Attribute constraints, as Spark on Mesos spells them."""

from collections.abc import Iterator

from offerkit.core.filter.base import Check, StaticFilter
from offerkit.core.state.capacity import Demand
from offerkit.core.state.reasons import Reason


class Constraints(StaticFilter):
    reason = Reason("constraints", "not matching the constraints", lasting=True)

    def checks(self, demand: Demand) -> Iterator[Check]:
        for constraint in demand.shape.rules.constraints:
            yield Check(self.attributes.label(constraint.key).where(constraint.matches))
