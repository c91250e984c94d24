"""Required topology spread, with the rules of kube-scheduler."""

from collections.abc import Hashable, Iterator

import numpy as np

from offerkit.core.filter.affinity import as_seen_by, in_domain
from offerkit.core.filter.base import Check, DynamicFilter
from offerkit.core.filter.taints import tolerated
from offerkit.core.state.asks import Ask
from offerkit.core.state.attributes import Mask
from offerkit.core.state.dirty import Change
from offerkit.core.state.reasons import Reason
from offerkit.model.neighbours import Spread


class TopologySpread(DynamicFilter):
    reason = Reason("spread", "ruled out by topology spread", remote=True)
    unblocked_by = frozenset({Change.NEIGHBOURS})

    def applies(self, ask: Ask) -> bool:
        return bool(ask.group.shape.rules.spread)

    def checks(self, ask: Ask) -> Iterator[Check]:
        for spread in ask.group.shape.rules.spread:
            yield Check(self._within_skew(ask, spread))

    def key(self, ask: Ask) -> Hashable:
        terms = (spread.nearby for spread in ask.group.shape.rules.spread)
        return as_seen_by(terms, ask.presence.identity)

    def _within_skew(self, ask: Ask, spread: Spread) -> Mask:
        identity, rules, nodes = ask.presence.identity, ask.group.shape.rules, self.attributes
        counted = np.all([nodes.has_label(s.nearby.topology_key) for s in rules.spread], axis=0)
        if spread.honour_labels:
            counted &= nodes.matching(rules.node_terms)
        if spread.honour_taints:
            counted &= tolerated(nodes, rules)
        selector, key = (
            spread.nearby.selector.seen_from(identity.namespace),
            spread.nearby.topology_key,
        )
        tally = self.cluster.occupancy.tally(selector, terminating=False)
        # Here, unlike anywhere else in Kubernetes, an empty selector counts nobody.
        sums = in_domain(nodes, tally * (counted & bool(selector.labels)), spread.nearby)
        domains = len(np.unique(nodes.label(key).codes[counted]))
        least = sums[counted].min() if domains >= spread.min_domains else 0
        within: Mask = sums + selector.matches(identity) - least <= spread.max_skew
        return within & nodes.has_label(key)
