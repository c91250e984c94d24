"""Required pod anti-affinity, with the rules of kube-scheduler."""

from collections.abc import Hashable, Iterator
from functools import partial

import numpy as np

from offerkit.core.filter.base import ANY_NUMBER, Check, DynamicFilter, Slots
from offerkit.core.filter.domains import (
    Numbers,
    allocations_near,
    by_domain,
    domain_trait,
    in_domain,
)
from offerkit.core.state.asks import Allocation, Ask, Needs
from offerkit.core.state.dirty import Change
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.reasons import Reason
from offerkit.model.neighbours import Nearby, Presence


class AntiAffinity(DynamicFilter):
    """The ask's own terms, and those of the occupants that select it."""

    reason = Reason("anti-affinity", "ruled out by anti-affinity", remote=True)
    unblocked_by = frozenset()
    regrouped_by = frozenset({Change.REPULSION})
    reaches_far = False
    monotone = True

    def applies(self, ask: Ask) -> bool:
        own = ask.presence
        return bool(own.anti_affinity or self.cluster.occupancy.terms_against(own.identity))

    def checks(self, ask: Ask) -> Iterator[Check]:
        occupancy = self.cluster.occupancy
        for term in _terms(ask.presence):
            counts = occupancy.tally(term.selector)
            yield Check(in_domain(self.attributes, counts, term.topology_key) == 0)
        for term in occupancy.terms_against(ask.presence.identity) or ():
            holders = occupancy.with_term(term)
            yield Check(in_domain(self.attributes, holders, term.topology_key) == 0)

    def key(self, ask: Ask) -> Hashable:
        identity = ask.presence.identity
        against = self.cluster.occupancy.terms_against(identity)
        return (against, identity.namespace if ask.presence.anti_affinity else None)

    def batch(self, ask: Ask) -> int:
        return 1 if _keeping_apart(ask) else ANY_NUMBER

    def cap(self, ask: Ask, slots: Slots) -> int:
        most = ANY_NUMBER
        for key in _keeping_apart(ask):
            inside = self.attributes.has_label(key)
            np.minimum(slots, 1, out=slots, where=inside)
            domains = np.count_nonzero(by_domain(self.attributes, slots, key))
            most = min(most, int(domains + slots[~inside].sum()))
        return most

    def traits(self, ask: Ask) -> Iterator[Numbers]:
        return (domain_trait(self.attributes, term.topology_key) for term in _terms(ask.presence))

    def proves_never(self, ask: Ask, gang: Needs) -> bool:
        return True

    def in_the_way(self, ask: Ask, node: NodeState) -> Iterator[Allocation]:
        occupancy, near = self.cluster.occupancy, partial(allocations_near, self.columns, node)
        for term in _terms(ask.presence):
            on = occupancy.tally(term.selector) > 0
            yield from near(term.topology_key, on, partial(_is_selected, term))
        for term in occupancy.terms_against(ask.presence.identity) or ():
            yield from near(term.topology_key, occupancy.with_term(term), partial(_has, term))


def _terms(presence: Presence) -> list[Nearby]:
    return [term.seen_from(presence.identity.namespace) for term in presence.anti_affinity]


def _keeping_apart(ask: Ask) -> list[str]:
    """The keys of the terms that keep the ask's executors from each other."""
    return [t.topology_key for t in _terms(ask.presence) if _is_selected(t, ask.presence)]


def _is_selected(term: Nearby, presence: Presence) -> bool:
    return term.selector.matches(presence.identity)


def _has(term: Nearby, presence: Presence) -> bool:
    return term in _terms(presence)
