"""Required pod affinity, with the rules of kube-scheduler."""

from collections.abc import Hashable, Iterable, Iterator

import numpy as np

from offerkit.core.filter.base import ANY_NUMBER, Check, DynamicFilter, Slots
from offerkit.core.filter.domains import Numbers, by_domain, domain_trait, in_domain
from offerkit.core.state.asks import Allocation, Ask, Needs
from offerkit.core.state.attributes import Mask
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.occupancy import Counts
from offerkit.core.state.reasons import Reason
from offerkit.model.neighbours import Identity, Nearby, Selector

_SHORT_SERIES = 16


class Affinity(DynamicFilter):
    reason = Reason("affinity", "not near the pods that its affinity wants", remote=True)
    unblocked_by = frozenset()
    reaches_far = False
    rules = ("affinity",)

    def applies(self, ask: Ask) -> bool:
        return bool(ask.group.shape.rules.affinity)

    def checks(self, ask: Ask) -> Iterator[Check]:
        near = self._near(ask)
        if not near.any() and self.relies_on(ask, ask):
            # The first of a series has nobody to be near.
            near = np.array([self.attributes.has_label(key) for key in _keys(ask)])
        yield Check(np.asarray(near.all(axis=0)))

    def _tally(self, ask: Ask) -> Counts:
        return self.cluster.occupancy.tally(*_selectors(ask), nominated=False)

    def _near(self, ask: Ask) -> Mask:
        """For each term and node, whether someone whom the ask wants is in that domain."""
        counts = self._tally(ask)
        return np.array([in_domain(self.attributes, counts, key) > 0 for key in _keys(ask)])

    def key(self, ask: Ask) -> Hashable:
        return as_seen_by(ask.group.shape.rules.affinity, ask.presence.identity)

    def relies_on(self, ask: Ask, other: Ask) -> bool:
        return all(selector.matches(other.presence.identity) for selector in _selectors(ask))

    def _opens_no_domain(self, ask: Ask, gang: Needs) -> bool:
        """Whether every member that the ask wants to be near is bound by the same terms."""
        own = (_selectors(ask), _keys(ask))
        wanted = (other for other, _ in gang if self.relies_on(ask, other))
        return all((_selectors(other), _keys(other)) == own for other in wanted)

    def bound(self, ask: Ask, slots: Slots, gang: Needs) -> int:
        for key in _keys(ask):
            slots *= self.attributes.has_label(key)
        if not self._opens_no_domain(ask, gang):
            return ANY_NUMBER
        if (near := self._near(ask)).any():
            slots *= near.all(axis=0)
            return ANY_NUMBER
        if not any(self.relies_on(ask, other) for other, _ in gang):
            return 0
        return min(int(by_domain(self.attributes, slots, key).max(initial=0)) for key in _keys(ask))

    def domain(self, ask: Ask, gang: Needs) -> str | None:
        if self._near(ask).any() or not self._opens_no_domain(ask, gang):
            return None
        return max(_keys(ask), key=lambda key: len(np.unique(self.attributes.label(key).codes)))

    def traits(self, ask: Ask) -> Iterator[Numbers]:
        yield self._tally(ask)
        yield from (domain_trait(self.attributes, key) for key in _keys(ask))

    def proves_never(self, ask: Ask, gang: Needs) -> bool:
        """Only where the gang is to be near itself, and nobody else counts."""
        return not self._tally(ask).any() and any(self.relies_on(ask, other) for other, _ in gang)

    def lifted_by_eviction(self, ask: Ask) -> bool:
        return bool(self._whole_series(ask))

    def in_the_way(self, ask: Ask, node: NodeState) -> list[Allocation]:
        return self._whole_series(ask)

    def _whole_series(self, ask: Ask) -> list[Allocation]:
        """The few without whom it would be the first of its series, and could go anywhere."""
        counts = self._tally(ask)
        if counts.sum() > _SHORT_SERIES or not self.relies_on(ask, ask):
            return []
        nodes = (self.columns.rows[row] for row in counts.nonzero()[0].tolist())
        staying = (
            a for node in nodes for a in node.allocations.values() if a not in node.departing
        )
        return [each for each in staying if self.relies_on(ask, each.ask)]


def _selectors(ask: Ask) -> list[Selector]:
    namespace = ask.presence.identity.namespace
    return [term.selector.seen_from(namespace) for term in ask.group.shape.rules.affinity]


def _keys(ask: Ask) -> list[str]:
    return [term.topology_key for term in ask.group.shape.rules.affinity]


def as_seen_by(terms: Iterable[Nearby], identity: Identity) -> Hashable:
    """All that an ask's own terms can tell of it: its namespace, and which of them select it."""
    selectors = (term.selector.seen_from(identity.namespace) for term in terms)
    return (identity.namespace, *(selector.matches(identity) for selector in selectors))
