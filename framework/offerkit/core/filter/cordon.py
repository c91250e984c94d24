"""Nodes that are closed to new executors."""

from collections.abc import Iterator

from offerkit.core.filter.base import Check, StaticFilter
from offerkit.core.filter.taints import tolerates
from offerkit.core.state.capacity import Demand
from offerkit.core.state.reasons import Reason
from offerkit.model.selectors import Taint

_CORDON_TAINT = Taint("node.kubernetes.io/unschedulable")


class Maintenance(StaticFilter):
    """Tells the nodes that are closed for their maintenance window from cordoned ones."""

    reason = Reason("unschedulable", "closed for maintenance", lasting=True)

    def checks(self, demand: Demand) -> Iterator[Check]:
        windows = self.attributes.field("maintenance")
        if any(windows.numbers):
            yield Check(windows.among([None]) | self.attributes.field("closed").among([False]))


class Cordon(StaticFilter):
    """Rules out closed nodes. A toleration opens the cluster's own cordon, never offerkit's."""

    reason = Reason("unschedulable", "cordoned", lasting=True)

    def checks(self, demand: Demand) -> Iterator[Check]:
        if tolerates(demand.shape.rules, _CORDON_TAINT):
            yield Check(self.attributes.field("closed").among([False]))
        else:
            yield Check(self.attributes.field("schedulable").among([True]))
