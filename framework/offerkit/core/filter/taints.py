"""Taints and tolerations."""

from collections.abc import Iterator

from offerkit.core.filter.base import Check, StaticFilter
from offerkit.core.state.attributes import Mask, NodeAttributes
from offerkit.core.state.capacity import Demand
from offerkit.core.state.reasons import Reason
from offerkit.model.selectors import Taint
from offerkit.model.shapes import Rules

SOFT_TAINT = "PreferNoSchedule"  # It only adds to a node's cost.


class Taints(StaticFilter):
    reason = Reason("taints", "with a taint that is not tolerated", lasting=True)

    def checks(self, demand: Demand) -> Iterator[Check]:
        yield Check(tolerated(self.attributes, demand.shape.rules))


def tolerated(attributes: NodeAttributes, rules: Rules) -> Mask:
    """The nodes whose hard taints are all tolerated."""
    return attributes.field("taints").where(
        lambda taints: all(t.effect == SOFT_TAINT or tolerates(rules, t) for t in taints)
    )


def tolerates(rules: Rules, taint: Taint) -> bool:
    return any(toleration.tolerates(taint) for toleration in rules.tolerations)
