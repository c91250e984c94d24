"""Required pod affinity and anti-affinity, with the rules of kube-scheduler."""

from collections.abc import Hashable, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from offerkit.core.filter.base import ANY_NUMBER, Check, DynamicFilter
from offerkit.core.state.asks import Ask
from offerkit.core.state.attributes import Mask, NodeAttributes
from offerkit.core.state.dirty import Change
from offerkit.core.state.occupancy import Counts
from offerkit.core.state.reasons import Reason
from offerkit.model.neighbours import Identity, Nearby


class Affinity(DynamicFilter):
    reason = Reason("affinity", "not near the pods that its affinity wants", remote=True)
    unblocked_by = frozenset({Change.NEIGHBOURS})

    def applies(self, ask: Ask) -> bool:
        return bool(ask.group.shape.rules.affinity)

    def checks(self, ask: Ask) -> Iterator[Check]:
        identity, terms = ask.presence.identity, ask.group.shape.rules.affinity
        selectors = [term.selector.seen_from(identity.namespace) for term in terms]
        counts = self.cluster.occupancy.tally(*selectors)
        near = np.array([in_domain(self.attributes, counts, term) > 0 for term in terms])
        if not near.any() and all(selector.matches(identity) for selector in selectors):
            # The first of a series has nobody to be near.
            near = np.array([self.attributes.has_label(term.topology_key) for term in terms])
        yield Check(np.asarray(near.all(axis=0)))

    def key(self, ask: Ask) -> Hashable:
        return as_seen_by(ask.group.shape.rules.affinity, ask.presence.identity)


class AntiAffinity(DynamicFilter):
    """The ask's own terms, and those of the occupants that select it."""

    reason = Reason("anti-affinity", "ruled out by anti-affinity", remote=True)
    unblocked_by = frozenset({Change.NEIGHBOURS})
    regrouped_by = frozenset({Change.REPULSION})

    def applies(self, ask: Ask) -> bool:
        own = ask.presence
        return bool(own.anti_affinity or self.cluster.occupancy.terms_against(own.identity))

    def checks(self, ask: Ask) -> Iterator[Check]:
        identity, occupancy = ask.presence.identity, self.cluster.occupancy
        for term in ask.presence.anti_affinity:
            counts = occupancy.tally(term.selector.seen_from(identity.namespace))
            yield Check(in_domain(self.attributes, counts, term) == 0)
        for term in occupancy.terms_against(identity) or ():
            yield Check(in_domain(self.attributes, occupancy.with_term(term), term) == 0)

    def key(self, ask: Ask) -> Hashable:
        identity = ask.presence.identity
        against = self.cluster.occupancy.terms_against(identity)
        return (against, identity.namespace if ask.presence.anti_affinity else None)

    def batch(self, ask: Ask) -> int:
        return 1 if ask.presence.anti_affinity else ANY_NUMBER


def as_seen_by(terms: Iterable[Nearby], identity: Identity) -> Hashable:
    """All that an ask's own terms can tell of it: its namespace, and which of them select it."""
    selectors = (term.selector.seen_from(identity.namespace) for term in terms)
    return (identity.namespace, *(selector.matches(identity) for selector in selectors))


def in_domain(attributes: NodeAttributes, counts: Counts | Mask, term: Nearby) -> NDArray[np.intp]:
    """For each node, the sum of `counts` over its domain. A node without the key is in none."""
    key = term.topology_key
    codes = attributes.label(key).codes
    return np.bincount(codes, counts * attributes.has_label(key)).astype(np.intp)[codes]
