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
from offerkit.model.neighbours import Identity, Spread


class TopologySpread(DynamicFilter):
    reason = Reason("spread", "ruled out by topology spread", remote=True)
    unblocked_by = frozenset({Change.NEIGHBOURS})

    def applies(self, ask: Ask) -> bool:
        return bool(ask.group.shape.rules.spread)

    def checks(self, ask: Ask) -> Iterator[Check]:
        rules, nodes = ask.group.shape.rules, self.attributes
        keys = {spread.nearby.topology_key for spread in rules.spread}
        labelled = np.all([nodes.has_label(key) for key in keys], axis=0)
        selected, untainted = nodes.matching(rules.node_terms), tolerated(nodes, rules)
        for spread in rules.spread:
            counted = labelled & (selected | (not spread.honour_labels))
            counted &= untainted | (not spread.honour_taints)
            yield Check(self._within_skew(ask.presence.identity, spread, counted))

    def key(self, ask: Ask) -> Hashable:
        terms = (spread.nearby for spread in ask.group.shape.rules.spread)
        return as_seen_by(terms, ask.presence.identity)

    def _within_skew(self, identity: Identity, spread: Spread, counted: Mask) -> Mask:
        """The nodes that stay within the skew, where only the nodes in `counted` form domains."""
        nodes, key = self.attributes, spread.nearby.topology_key
        selector = spread.nearby.selector.seen_from(identity.namespace)
        tally = self.cluster.occupancy.tally(selector, terminating=False)
        # Here, unlike anywhere else in Kubernetes, an empty selector counts nobody.
        sums = in_domain(nodes, tally * (counted & bool(selector.labels)), spread.nearby)
        domains = len(np.unique(nodes.label(key).codes[counted]))
        least = sums[counted].min() if domains >= spread.min_domains else 0
        within: Mask = sums + selector.matches(identity) - least <= spread.max_skew
        return within & nodes.has_label(key)
