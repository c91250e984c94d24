"""Who is on which node, ours or foreign, indexed for the filters that mind neighbours.

Only `Accounts` changes it. Each change returns what it means for waiting asks.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from offerkit.core.state.attributes import Mask
from offerkit.core.state.dirty import Change
from offerkit.core.state.nodes import NO_ROW
from offerkit.core.state.table import NodeTable
from offerkit.model.neighbours import HostPort, Identity, Nearby, Presence, Selector

Counts = NDArray[np.int32]  # Per row.
Tally = tuple[tuple[Selector, ...], bool]  # All must match; and whether terminating ones count.

_MOST_TALLIES = 512


class Occupancy:
    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self.occupants: dict[str, tuple[str, Presence]] = {}  # With each one's node.
        self.reported: set[str] = set()  # The backend's word on these replaces the core's own.
        self._repelling: dict[Nearby, Counter[str]] = {}
        self._ports: dict[int, Counter[tuple[str, HostPort]]] = {}  # With its node, by number.
        self._tallies: dict[Tally, Counts] = {}  # Kept only once they are asked for.
        self._version = table.version
        self._terms_against = lru_cache(4096)(self._find_terms)

    def put(self, key: str, node: str, presence: Presence) -> Sequence[Change]:
        old, self.occupants[key] = self.occupants.get(key), (node, presence)
        if old:
            return [*self._count(*old, -1), *self._count(node, presence, 1)]
        return self._count(node, presence, 1)

    def remove(self, key: str) -> Sequence[Change]:
        old = self.occupants.pop(key, None)
        return self._count(old[0], old[1], -1) if old else ()

    def _count(self, name: str, presence: Presence, sign: int) -> Sequence[Change]:
        if not (presence.anti_affinity or presence.host_ports or self._tallies):
            return ()
        changes: list[Change] = []
        for term in presence.anti_affinity:
            changes += self._count_term(term.seen_from(presence.identity.namespace), name, sign)
        for port in presence.host_ports:
            holders = self._ports.setdefault(port.port, Counter())
            holders[name, port] += sign
            if not holders[name, port]:
                del holders[name, port]
            if sign < 0:
                changes.append(Change.NEIGHBOURS)
        if self._tallies and (node := self._table.nodes.get(name)) and node.row != NO_ROW:
            for tally, counts in self._current_tallies().items():
                if _counts_in(tally, presence):
                    counts[node.row] += sign
                    changes.append(Change.NEIGHBOURS)
        return changes

    def _count_term(self, term: Nearby, node: str, sign: int) -> Iterator[Change]:
        known = term in self._repelling
        nodes = self._repelling.setdefault(term, Counter())
        nodes[node] += sign
        if not nodes[node]:
            del nodes[node]
            yield Change.NEIGHBOURS
        if not nodes:
            del self._repelling[term]
        if not (known and nodes):
            self._terms_against.cache_clear()
            yield Change.REPULSION

    def _current_tallies(self) -> dict[Tally, Counts]:
        if self._version != self._table.version:
            self._version, self._tallies = self._table.version, {}
        return self._tallies

    def trim(self) -> list[Change]:
        """Drops the tallies once there are too many. Asks that were parked on them try again."""
        if len(self._tallies) <= _MOST_TALLIES:
            return []
        self._tallies = {}
        return [Change.NEIGHBOURS]

    @contextmanager
    def unwatched(self) -> Iterator[None]:
        """Forgets the tallies that a reader asks for, since a tally that changes wakes asks."""
        watched = self._version, dict(self._tallies)
        try:
            yield
        finally:
            self._version, self._tallies = watched

    def tally(self, *selectors: Selector, terminating: bool = True) -> Counts:
        """For each row, the occupants that match all of the selectors. Do not change it."""
        tally, rows = (selectors, terminating), self._table.columns.rows
        if tally not in self._current_tallies():
            counts = self._tallies[tally] = np.zeros(len(rows), np.int32)
            for name, presence in self.occupants.values():
                if (node := self._table.nodes.get(name)) and _counts_in(tally, presence):
                    counts[node.row] += 1
        return self._tallies[tally]

    def terms_against(self, identity: Identity) -> frozenset[Nearby] | None:
        """The occupants' anti-affinity terms that select `identity`, if there are any."""
        return self._terms_against(identity) if self._repelling else None

    def _find_terms(self, identity: Identity) -> frozenset[Nearby] | None:
        return frozenset(t for t in self._repelling if t.selector.matches(identity)) or None

    def with_term(self, term: Nearby) -> Mask:
        """The rows where some occupant has this anti-affinity term."""
        return self._table.named(self._repelling[term])

    def with_port(self, port: HostPort) -> Mask:
        """The rows where some occupant has bound this port."""
        holders = self._ports.get(port.port, ())
        return self._table.named(name for name, bound in holders if port.clashes(bound))


def _counts_in(tally: Tally, presence: Presence) -> bool:
    selectors, terminating = tally
    return (terminating or not presence.terminating) and all(
        selector.matches(presence.identity) for selector in selectors
    )
