"""Nodes that are closed to new executors."""

from collections.abc import Iterator

from offerkit.core.filter.base import Check, StaticFilter
from offerkit.core.filter.taints import tolerates
from offerkit.core.state.capacity import Demand
from offerkit.core.state.reasons import Reason
from offerkit.model.selectors import Taint

_CORDON_TAINT = Taint("node.kubernetes.io/unschedulable")


class Cordon(StaticFilter):
    """Rules out closed nodes. A toleration opens the cluster's own cordon, never offerkit's."""

    reason = Reason("unschedulable", "cordoned", lasting=True)

    def checks(self, demand: Demand) -> Iterator[Check]:
        if tolerates(demand.shape.rules, _CORDON_TAINT):
            yield Check(self.attributes.field("closed").among([False]))
        else:
            yield Check(self.attributes.field("schedulable").among([True]))
