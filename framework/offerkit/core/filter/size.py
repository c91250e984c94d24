"""Nodes that could not take one executor even when empty."""

from collections.abc import Iterator

from offerkit.core.filter.base import Check, StaticFilter
from offerkit.core.state.capacity import Demand, subject_of
from offerkit.core.state.reasons import Reason


class Size(StaticFilter):
    reason = Reason("too-small", "with too little {} even when empty", lasting=True)

    def checks(self, demand: Demand) -> Iterator[Check]:
        columns = self.columns
        for name, amount in demand.columns.items():
            yield Check(columns.has_enough(columns.total, name, amount), subject_of(name))
