"""Who is on which node, for the rules that depend on it. Counts are kept only once asked for."""

from collections import Counter
from collections.abc import Hashable, Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from offerkit.core.asks import Ask
from offerkit.core.nodes import NO_ROW
from offerkit.core.room import NamedPorts
from offerkit.core.rules import Check, RuleMasks
from offerkit.core.table import Mask, NodeTable
from offerkit.model.neighbours import HostPort, Identity, Nearby, Presence, Selector, Spread
from offerkit.model.reasons import Reason

Counts = NDArray[np.int32]  # Per row.
Tally = tuple[tuple[Selector, ...], bool]  # All must match; and whether terminating ones count.

_MOST_TALLIES = 512


class Neighbours:
    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self.occupants: dict[str, tuple[str, Presence]] = {}
        self.reported: set[str] = set()  # The backend's word on these replaces the core's own.
        self.changed = False  # In a way that may matter to a waiting ask.
        self.terms_changed = False
        self._repelling: dict[Nearby, Counter[str]] = {}
        self._ports: dict[int, dict[str, None]] = {}
        self._tallies: dict[Tally, Counts] = {}
        self._version = table.version
        self._repelled_by = lru_cache(4096)(self._terms_against)

    @property
    def repels(self) -> bool:
        return bool(self._repelling)

    def place(self, key: str, node: str, ask: Ask, ports: NamedPorts) -> None:
        presence = ask.presence
        if ports:
            bound = (*presence.host_ports, *(HostPort(port) for _, port in ports))
            presence = Presence(presence.identity, presence.anti_affinity, bound)
        if key not in self.reported:
            self.put(key, node, presence)

    def unplace(self, key: str) -> None:
        if key not in self.reported:
            self.remove(key)

    def report(self, key: str, node: str, presence: Presence) -> None:
        self.reported.add(key)
        self.put(key, node, presence)

    def put(self, key: str, node: str, presence: Presence) -> None:
        old, self.occupants[key] = self.occupants.get(key), (node, presence)
        if old:
            self._count(key, *old, -1)
        self._count(key, node, presence, 1)

    def remove(self, key: str) -> None:
        self.reported.discard(key)
        if old := self.occupants.pop(key, None):
            self._count(key, *old, -1)

    def _count(self, key: str, name: str, presence: Presence, sign: int) -> None:
        for term in presence.anti_affinity:
            self._count_term(term.seen_from(presence.identity.namespace), name, sign)
        for port in presence.host_ports:
            holders = self._ports.setdefault(port.port, {})
            holders.setdefault(key) if sign > 0 else holders.pop(key, None)
            self.changed |= sign < 0
        if self._tallies:
            node = self._table.nodes.get(name)
            for tally, counts in self._current_tallies().items():
                if node and node.row != NO_ROW and _counts_in(tally, presence):
                    counts[node.row] += sign
                    self.changed = True

    def _count_term(self, term: Nearby, node: str, sign: int) -> None:
        known = term in self._repelling
        nodes = self._repelling.setdefault(term, Counter())
        nodes[node] += sign
        if not nodes[node]:
            del nodes[node]
            self.changed = True
        if not nodes:
            del self._repelling[term]
        if not (known and nodes):
            self._repelled_by.cache_clear()
            self.terms_changed = True

    def _current_tallies(self) -> dict[Tally, Counts]:
        if self._version != self._table.version:
            self._version, self._tallies = self._table.version, {}
        return self._tallies

    def trim(self) -> None:
        if len(self._tallies) > _MOST_TALLIES:
            # Lines that slept on a dropped tally would miss its changes, so they look again.
            self._tallies, self.changed = {}, True

    def _tally(self, *selectors: Selector, terminating: bool = True) -> Counts:
        tally = (selectors, terminating)
        if tally not in self._current_tallies():
            counts = self._tallies[tally] = np.zeros(len(self._table.rows), np.int32)
            for name, presence in self.occupants.values():
                if (node := self._table.nodes.get(name)) and _counts_in(tally, presence):
                    counts[node.row] += 1
        return self._tallies[tally]

    def _terms_against(self, identity: Identity) -> frozenset[Nearby]:
        return frozenset(term for term in self._repelling if term.selector.matches(identity))

    def signature(self, ask: Ask) -> Hashable:
        """Equal for asks of one shape that these rules treat alike; `None` if they have no say."""
        identity, rules = ask.presence.identity, ask.group.shape.rules
        against = self._repelled_by(identity) if self._repelling else None
        if not ask.minds_neighbours:
            return against or None
        terms = (*rules.affinity, *(spread.nearby for spread in rules.spread))
        own = tuple(term.seen_from(identity.namespace).selector.matches(identity) for term in terms)
        return (against or None, identity.namespace, own)

    def checks(self, ask: Ask, masks: RuleMasks) -> Iterator[Check]:
        identity, rules = ask.presence.identity, ask.group.shape.rules
        for port in rules.host_ports:
            yield Check(Reason.PORT_TAKEN, str(port.port), self._port_free(port))
        if rules.affinity:
            yield Check(Reason.AFFINITY, "", self._near(rules.affinity, identity, masks))
        for term in rules.anti_affinity:
            counts = self._tally(term.selector.seen_from(identity.namespace))
            yield Check(Reason.ANTI_AFFINITY, "", _in_domain(counts, term, masks) == 0)
        for term in self._repelled_by(identity) if self._repelling else ():
            held = ~self._table.all_but(
                filter(None, map(self._table.nodes.get, self._repelling[term]))
            )
            yield Check(Reason.ANTI_AFFINITY, "", _in_domain(held, term, masks) == 0)
        for spread in rules.spread:
            yield Check(Reason.SPREAD, "", self._within_skew(spread, ask, masks))

    def _port_free(self, port: HostPort) -> Mask:
        holders = (self.occupants[key] for key in self._ports.get(port.port, ()))
        names = (name for name, presence in holders if any(map(port.clashes, presence.host_ports)))
        return self._table.all_but(filter(None, map(self._table.nodes.get, names)))

    def _near(self, terms: tuple[Nearby, ...], identity: Identity, masks: RuleMasks) -> Mask:
        selectors = [term.selector.seen_from(identity.namespace) for term in terms]
        counts = self._tally(*selectors)
        near = np.array([_in_domain(counts, term, masks) > 0 for term in terms])
        if not near.any() and all(selector.matches(identity) for selector in selectors):
            # The first of a series has nobody to be near.
            near = np.array([masks.has_label(term.topology_key) for term in terms])
        return np.asarray(near.all(axis=0))

    def _within_skew(self, spread: Spread, ask: Ask, masks: RuleMasks) -> Mask:
        identity, rules = ask.presence.identity, ask.group.shape.rules
        counted = np.all([masks.has_label(s.nearby.topology_key) for s in rules.spread], axis=0)
        if spread.honour_labels:
            counted &= masks.selected(rules)
        if spread.honour_taints:
            counted &= masks.tolerated(rules)
        selector = spread.nearby.selector.seen_from(identity.namespace)
        # Here, unlike anywhere else in Kubernetes, an empty selector counts nobody.
        counts = self._tally(selector, terminating=False) * (counted & bool(selector.labels))
        in_domain = _in_domain(counts, spread.nearby, masks)
        domains = len(np.unique(masks.label(spread.nearby.topology_key).codes[counted]))
        least = in_domain[counted].min() if domains >= spread.min_domains else 0
        within: Mask = in_domain + selector.matches(identity) - least <= spread.max_skew
        return within & masks.has_label(spread.nearby.topology_key)


def _counts_in(tally: Tally, presence: Presence) -> bool:
    selectors, terminating = tally
    return (terminating or not presence.terminating) and all(
        selector.matches(presence.identity) for selector in selectors
    )


def _in_domain(counts: Counts | Mask, term: Nearby, masks: RuleMasks) -> NDArray[np.intp]:
    """For each node, the sum over its domain. A node without the key is in none."""
    codes = masks.label(term.topology_key).codes
    return np.bincount(codes, counts * masks.has_label(term.topology_key)).astype(np.intp)[codes]
