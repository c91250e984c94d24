"""Required topology spread, with the rules of kube-scheduler."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from offerkit.core.filter.affinity import as_seen_by
from offerkit.core.filter.base import ANY_NUMBER, Check, DynamicFilter, Slots
from offerkit.core.filter.domains import Numbers, allocations_near, by_domain, domain_trait
from offerkit.core.filter.taints import tolerated
from offerkit.core.state.asks import Allocation, Ask, Needs
from offerkit.core.state.attributes import Mask
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.reasons import Reason
from offerkit.model.neighbours import Presence, Selector, Spread


class _Constraint(NamedTuple):
    """One constraint of an ask, on today's nodes."""

    spread: Spread
    key: str
    selector: Selector
    counted: Mask  # The nodes that form domains.

    def selects(self, presence: Presence) -> bool:
        # Here, unlike anywhere else in Kubernetes, an empty selector counts nobody.
        return bool(self.selector.labels) and self.selector.matches(presence.identity)


class TopologySpread(DynamicFilter):
    reason = Reason("spread", "ruled out by topology spread", remote=True)
    unblocked_by = frozenset()
    reaches_far = False
    rules = ("spread",)

    def applies(self, ask: Ask) -> bool:
        return bool(ask.group.shape.rules.spread)

    def _constraints(self, ask: Ask) -> Iterator[_Constraint]:
        rules, nodes = ask.group.shape.rules, self.attributes
        keys = {spread.nearby.topology_key for spread in rules.spread}
        labelled = np.all([nodes.has_label(key) for key in keys], axis=0)
        selected, untainted = nodes.matching(rules.node_terms), tolerated(nodes, rules)
        for spread in rules.spread:
            counted = labelled & (selected | (not spread.honour_labels))
            counted &= untainted | (not spread.honour_taints)
            term = spread.nearby.seen_from(ask.presence.identity.namespace)
            yield _Constraint(spread, term.topology_key, term.selector, counted)

    def _tally(self, each: _Constraint, nominated: bool = True) -> Numbers:
        tally = self.cluster.occupancy.tally(each.selector, terminating=False, nominated=nominated)
        return tally * (each.counted & bool(each.selector.labels))

    def _least(self, each: _Constraint, sums: Numbers) -> int:
        """The lowest of the domains' sums, or 0 where there are too few domains."""
        formed = sums[by_domain(self.attributes, each.counted, each.key) > 0]
        return int(formed.min()) if len(formed) >= each.spread.min_domains else 0

    def checks(self, ask: Ask) -> Iterator[Check]:
        nodes = self.attributes
        for each in self._constraints(ask):
            own = each.selector.matches(ask.presence.identity)
            # The skew must hold whether or not those who are nominated come.
            for nominated in (True, False) if self.cluster.occupancy.nominated else (True,):
                sums = by_domain(nodes, self._tally(each, nominated), each.key)
                within = sums + own - self._least(each, sums) <= each.spread.max_skew
                yield Check(within[nodes.label(each.key).codes] & nodes.has_label(each.key))

    def key(self, ask: Ask) -> Hashable:
        terms = (spread.nearby for spread in ask.group.shape.rules.spread)
        return as_seen_by(terms, ask.presence.identity)

    def bound(self, ask: Ask, slots: Slots, gang: Needs) -> int:
        """No domain can end up more than the skew above the one that can be raised least."""
        most, nodes = ANY_NUMBER, self.attributes
        for each in self._constraints(ask):
            slots *= nodes.has_label(each.key)
            if each.selects(ask.presence) and not slots[~each.counted].any():
                others = sum(
                    n for other, n in gang if other is not ask and each.selects(other.presence)
                )
                sums = by_domain(nodes, self._tally(each), each.key)
                room = by_domain(nodes, slots, each.key)
                top = self._least(each, sums + room + others) + each.spread.max_skew
                most = min(most, int(np.clip(top - sums, 0, room).sum()))
        return most

    def traits(self, ask: Ask) -> Iterator[Numbers]:
        for each in self._constraints(ask):
            yield from (domain_trait(self.attributes, each.key), each.counted.view(np.int8))
            yield from (self._tally(each), self._tally(each, nominated=False))

    def proves_never(self, ask: Ask, gang: Needs) -> bool:
        """Only where nobody else counts, since others can even the domains out."""
        return not any(self._tally(each).any() for each in self._constraints(ask))

    def in_the_way(self, ask: Ask, node: NodeState) -> Iterator[Allocation]:
        for each in self._constraints(ask):
            on = self._tally(each) > 0
            yield from allocations_near(self.columns, node, each.key, on, each.selects)
