"""Who is on which node, ours or foreign, indexed for the rules that mind neighbours.

Only `Accounts` changes it. It logs what the filters read, so that an ask that has been parked, or
that holds a reservation, can watch just that.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from offerkit.core.state.attachments import Attachments
from offerkit.core.state.attributes import Mask
from offerkit.core.state.capacity import NamedPorts
from offerkit.core.state.counts import add_count
from offerkit.core.state.dirty import Change, Dirty
from offerkit.core.state.labels import IdentityIndex, SelectorIndex
from offerkit.core.state.nodes import NO_ROW
from offerkit.core.state.table import Columns, NodeTable
from offerkit.model.events import VolumeChanged
from offerkit.model.neighbours import HostPort, Identity, Nearby, PodPreference, Presence, Selector
from offerkit.model.runs import Attempt

Counts = NDArray[np.int32]  # Per row.

_SPARE_TALLIES = 512  # Kept though nobody watches them; and so many are kept as columns.
_FEW_NODES = 16  # Adding these up one by one beats a column.


class Tally(NamedTuple):
    """Which occupants to count."""

    selectors: tuple[Selector, ...]  # All must match.
    terminating: bool
    nominated: bool

    def counts(self, presence: Presence, nominated: bool) -> bool:
        return (
            (self.terminating or not presence.terminating)
            and (self.nominated or not nominated)
            and all(selector.matches(presence.identity) for selector in self.selectors)
        )


# A count, those with an anti-affinity term, those with a port, or those with volumes.
Watch = Tally | Nearby | int | str
_WITH_VOLUMES = "volumes"


class Occupancy:
    def __init__(self, table: NodeTable, volumes: Mapping[str, VolumeChanged]) -> None:
        self._table = table
        self._volumes = volumes
        self.read: set[Watch] = set()  # Since a caller last cleared it.
        self._watchers: dict[Watch, dict[Hashable, None]] = {}
        self._watched: dict[Hashable, set[Watch]] = {}
        self._empty()

    def _empty(self) -> None:
        self.occupants: dict[str, tuple[str, Presence]] = {}  # With each one's node.
        self.reported: set[str] = set()  # The backend's word on these replaces the core's own.
        self.nominated: set[str] = set()  # These are yet to come: they repel, and do not attract.
        self._attachments = Attachments(self._table, self._volumes, self.occupants, self.reported)
        self._by_label = IdentityIndex[str](self._identities)
        self._repelling: dict[Nearby, Counter[str]] = {}
        self._terms = SelectorIndex[Nearby]()
        self._terms_against = lru_cache(4096)(self._find_terms)
        self._preferring: dict[PodPreference, Counter[str]] = {}  # Its holders, by node.
        self._preferences = SelectorIndex[PodPreference]()
        self._preferences_about = lru_cache(4096)(self._find_preferences)
        self._ports: dict[int, Counter[tuple[str, HostPort]]] = {}  # With its node, by number.
        self._tallies: dict[Tally, Counter[str]] = {}  # By node. Kept once they are asked for.
        self._tallies_by_label = SelectorIndex[Tally]()
        self._columns: dict[Tally | PodPreference, Counts] = {}  # Some of both by row,
        self._layout: Columns | None = None  # for this layout of the table.

    def vacate(self) -> Callable[[], None]:
        """Has nobody on any node, until the function that it returns is called."""
        before = dict(vars(self))
        self._empty()
        return lambda: vars(self).update(before)

    def _identities(self) -> Iterable[tuple[str, Identity]]:
        return ((key, presence.identity) for key, (_, presence) in self.occupants.items())

    # Changes. One that a transaction only assumes has no `dirty`.

    def put(self, key: str, node: str, presence: Presence, dirty: Dirty | None = None) -> None:
        old, self.occupants[key] = self.occupants.get(key), (node, presence)
        if old == (node, presence):
            return
        if old:
            self._count(key, *old, -1, dirty)
        self._count(key, node, presence, 1, dirty)

    def remove(self, key: str, dirty: Dirty | None = None) -> None:
        if old := self.occupants.pop(key, None):
            self._count(key, old[0], old[1], -1, dirty)

    def put_ours(self, attempts: list[Attempt], presence: Presence, dirty: Dirty) -> None:
        """Enters new attempts of one ask, unless the backend has reported them."""
        occupants, counted = self.occupants, self._is_counted(presence)
        for attempt in attempts:
            if attempt.id in self.reported:
                continue
            if counted or attempt.ports:
                self.put(attempt.id, attempt.node, with_ports(presence, attempt.ports), dirty)
            else:
                occupants[attempt.id] = (attempt.node, presence)

    def remove_ours(self, keys: list[str], dirty: Dirty) -> None:
        """Takes out attempts that have ended, unless the backend has reported them."""
        uncounted = None
        for key in keys:
            if key in self.reported or (old := self.occupants.pop(key, None)) is None:
                continue
            if old[1] is uncounted or not self._is_counted(old[1]):
                uncounted = old[1]
            else:
                self._count(key, *old, -1, dirty)

    def _is_counted(self, presence: Presence) -> bool:
        """Whether `_count` may have anything to do for it."""
        indexed = self._by_label.by_key or self._tallies or self._attachments.stale is not None
        has_rules = presence.anti_affinity or presence.pod_preferences
        return bool(indexed or has_rules or presence.host_ports or presence.volumes)

    def follow_volume(self, name: str) -> None:
        self._attachments.follow_volume(name)

    def _count(
        self, key: str, node: str, presence: Presence, sign: int, dirty: Dirty | None
    ) -> None:
        identity, index = presence.identity, self._by_label
        if index.by_key:
            index.add(key, identity) if sign > 0 else index.remove(key, identity)
        for preference in presence.pod_preferences:
            if preference.weight < 0 or key not in self.nominated:
                self._count_preference(preference.seen_from(identity.namespace), node, sign)
        if self._attachments.stale is not None:
            self._attachments.stale.add(node)
        if not (presence.anti_affinity or presence.host_ports or presence.volumes or self._tallies):
            return
        changed: list[Watch] = []
        if presence.volumes:
            self._attachments.count(node, presence.volumes, sign)
            changed.append(_WITH_VOLUMES)
        for own in presence.anti_affinity:
            changed.append(term := own.seen_from(identity.namespace))
            if self._count_term(term, node, sign) and dirty is not None:
                dirty.terms.add(term)
                dirty.changes.add(Change.REPULSION)
        for port in presence.host_ports:
            add_count(self._ports.setdefault(port.port, Counter()), (node, port), sign)
            changed.append(port.port)
        for tally in self._tallies_by_label.candidates(identity):
            if tally.counts(presence, key in self.nominated):
                add_count(self._tallies[tally], node, sign)
                self._count_in_column(tally, node, sign)
                changed.append(tally)
        self._wake(changed, dirty)

    def _wake(self, changed: list[Watch], dirty: Dirty | None) -> None:
        for watch in changed:
            if dirty is not None and watch in self._watchers:
                dirty.watchers.update(self._watchers[watch])

    def _count_term(self, term: Nearby, node: str, sign: int) -> bool:
        """Returns whether the term got its first occupant, or lost its last."""
        if new := term not in self._repelling:
            self._repelling[term] = Counter()
            self._terms.add(term, [term.selector])
        add_count(self._repelling[term], node, sign)
        if gone := not self._repelling[term]:
            del self._repelling[term]
            self._terms.remove(term)
        if new or gone:
            self._terms_against.cache_clear()
        return new or gone

    def _count_preference(self, preference: PodPreference, node: str, sign: int) -> None:
        if new := preference not in self._preferring:
            self._preferring[preference] = Counter()
            self._preferences.add(preference, [preference.nearby.selector])
        add_count(self._preferring[preference], node, sign)
        self._count_in_column(preference, node, sign)
        if gone := not self._preferring[preference]:
            del self._preferring[preference]
            self._preferences.remove(preference)
            self._columns.pop(preference, None)
        if new or gone:
            self._preferences_about.cache_clear()

    def _count_in_column(self, counted: Tally | PodPreference, name: str, sign: int) -> None:
        if counted in self._columns:
            node = self._table.nodes.get(name)
            if node and node.row != NO_ROW and self._is_laid_out(node.row, name):
                self._columns[counted][node.row] += sign
            else:
                del self._columns[counted]

    def _is_laid_out(self, row: int, name: str) -> bool:
        rows = self._layout.rows if self._layout else []
        return row < len(rows) and rows[row].name == name

    # Watching

    def watch(self, watcher: Hashable, watches: Iterable[Watch] = ()) -> None:
        """Has `watcher` put in `Dirty.watchers` when one of these changes, and for no other."""
        for watch in self._watched.pop(watcher, ()):
            del self._watchers[watch][watcher]
            if not self._watchers[watch]:
                del self._watchers[watch]
        if watches := set(watches):
            self._watched[watcher] = watches
            for watch in watches:
                self._watchers.setdefault(watch, {})[watcher] = None
                if isinstance(watch, Tally):
                    self._by_node(watch)

    def trim(self) -> None:
        """Drops the tallies that nobody watches, once there are many."""
        self.read.clear()
        if len(self._tallies) > 2 * len(self._watchers) + _SPARE_TALLIES:
            for tally in self._tallies.keys() - self._watchers.keys():
                del self._tallies[tally]
                self._tallies_by_label.remove(tally)
                self._columns.pop(tally, None)

    # Reading

    def tally(
        self, *selectors: Selector, terminating: bool = True, nominated: bool = True
    ) -> Counts:
        """For each row, the occupants that match all of the selectors. Do not change it."""
        self.read.add(tally := Tally(selectors, terminating, nominated))
        return self.column(tally)

    def column(self, counted: Tally | PodPreference) -> Counts:
        """For each row, a tally or a preference's holders. It is not logged. Do not change it."""
        columns = self._table.columns
        if self._layout is not columns:
            self._layout, self._columns = columns, {}
        if counted not in self._columns:
            if len(self._columns) >= _SPARE_TALLIES:
                del self._columns[next(iter(self._columns))]
            counts = self._columns[counted] = np.zeros(len(columns.rows), np.int32)
            self._add_up(
                self._by_node(counted) if isinstance(counted, Tally) else self._preferring[counted],
                counts,
            )
        return self._columns[counted]

    def _add_up(self, by_node: Counter[str], into: NDArray[np.integer], weight: int = 1) -> None:
        for name, count in by_node.items():
            if node := self._table.nodes.get(name):
                into[node.row] += weight * count

    def _by_node(self, tally: Tally) -> Counter[str]:
        if tally not in self._tallies:
            found = ((k, *self.occupants[k]) for k in self._by_label.candidates(tally.selectors))
            self._tallies[tally] = Counter(
                node for key, node, who in found if tally.counts(who, key in self.nominated)
            )
            self._tallies_by_label.add(tally, tally.selectors)
        return self._tallies[tally]

    def terms_against(self, identity: Identity) -> frozenset[Nearby] | None:
        """The occupants' anti-affinity terms that select `identity`, if there are any."""
        return self._terms_against(identity) if self._repelling else None

    def _find_terms(self, identity: Identity) -> frozenset[Nearby] | None:
        terms = self._terms.candidates(identity)
        return frozenset(term for term in terms if term.selector.matches(identity)) or None

    def with_term(self, term: Nearby) -> Mask:
        """The rows where some occupant has this anti-affinity term."""
        self.read.add(term)
        return self._table.named(self._repelling[term])

    def preferences_about(self, identity: Identity) -> frozenset[PodPreference] | None:
        """The occupants' preferred terms that select `identity`, if there are any."""
        return self._preferences_about(identity) if self._preferring else None

    def _find_preferences(self, identity: Identity) -> frozenset[PodPreference] | None:
        found = self._preferences.candidates(identity)
        return frozenset(each for each in found if each.nearby.selector.matches(identity)) or None

    def add_weights(self, preference: PodPreference, into: NDArray[np.int64]) -> None:
        """Adds a preference's weight to a row for each occupant there that has it."""
        if len(holders := self._preferring[preference]) <= _FEW_NODES:
            self._add_up(holders, into, preference.weight)
        else:
            into += preference.weight * self.column(preference)

    def volumes(self) -> Attachments:
        """The volumes in use on each node."""
        self.read.add(_WITH_VOLUMES)
        return self._attachments

    def with_port(self, port: HostPort) -> Mask:
        """The rows where some occupant has bound this port."""
        self.read.add(port.port)
        holders = self._ports.get(port.port, ())
        return self._table.named(name for name, bound in holders if port.clashes(bound))


def with_ports(presence: Presence, ports: NamedPorts) -> Presence:
    """The presence of an executor that has been given these ports."""
    if not ports:
        return presence
    bound = (*presence.host_ports, *(HostPort(port) for _, port in ports))
    return Presence(
        presence.identity, presence.anti_affinity, bound, False, presence.pod_preferences
    )
