"""Nodes that are not ready, or out of touch."""

from collections.abc import Iterator

from offerkit.core.filter.base import Check, StaticFilter
from offerkit.core.filter.taints import tolerates
from offerkit.core.state.capacity import Demand
from offerkit.core.state.reasons import Reason
from offerkit.model.nodes import NOT_READY, UNREACHABLE
from offerkit.model.selectors import Taint

_TAINTS = {
    NOT_READY: Taint("node.kubernetes.io/not-ready"),
    UNREACHABLE: Taint("node.kubernetes.io/unreachable"),
}


class Ready(StaticFilter):
    """A toleration opens such a node, since a network plugin must start on it to make it ready."""

    reason = Reason("not-ready", "{}", lasting=True)

    def checks(self, demand: Demand) -> Iterator[Check]:
        troubles = self.attributes.field("trouble")
        for trouble, taint in _TAINTS.items():
            if trouble in troubles.numbers and not tolerates(demand.shape.rules, taint):
                yield Check(~troubles.among([trouble]), trouble)
