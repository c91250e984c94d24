"""Keeping work that would break a first gang's rules away from the nodes that it has reserved."""

from collections.abc import Hashable, Iterator

import numpy as np

from offerkit.core.filter.base import ANY_NUMBER, Check, DynamicFilter
from offerkit.core.filter.domains import in_domain
from offerkit.core.state.asks import Ask
from offerkit.core.state.clashes import SAME_NODE, kept_apart_by
from offerkit.core.state.dirty import Change
from offerkit.core.state.holds import ReservationGroup
from offerkit.core.state.reasons import RESERVED

_Clash = tuple[ReservationGroup, Ask, frozenset[str]]


class KeptClear(DynamicFilter):
    reason = RESERVED._replace(phrase="kept clear for a gang that it would clash with", remote=True)
    unblocked_by = frozenset({Change.FIRSTS})
    regrouped_by = frozenset({Change.REPULSION})
    reaches_far = False
    monotone = True

    def _clashes(self, ask: Ask) -> list[_Clash]:
        firsts = self.cluster.holds.firsts
        if ask.gang and any(group.owner is ask.gang for group in firsts):
            return []  # Two first gangs must not end each other's reservations.
        return [
            (group, member, frozenset(keys))
            for group in firsts
            for member in (group.kinds if group.has_rules or ask.presence.anti_affinity else ())
            if (keys := kept_apart_by(member, ask))
        ]

    def applies(self, ask: Ask) -> bool:
        holds = self.cluster.holds
        return bool((holds.firsts_with_rules or ask.presence.anti_affinity) and self._clashes(ask))

    def checks(self, ask: Ask) -> Iterator[Check]:
        queue, now = ask.run.queue, self.cluster.clock.now
        for group, member, keys in self._clashes(ask):
            levels = queue.apart_from(member.run.queue)
            if group.usable_by(ask, now) or any(q.is_owed(ask.charge) for q in levels):
                continue
            alike = (n for a, n in group.places() if a.group.shape == member.group.shape)
            held = self.columns.only(alike)
            near = [
                held if k == SAME_NODE else in_domain(self.attributes, held, k) > 0 for k in keys
            ]
            yield Check(~np.any(near, axis=0))

    def key(self, ask: Ask) -> Hashable:
        """Only a member's own terms tell asks of one shape apart."""
        clashes = [(m.id, keys) for _, m, keys in self._clashes(ask) if m.presence.anti_affinity]
        return tuple(clashes) or None

    def batch(self, ask: Ask) -> int:
        return ANY_NUMBER

    def lifted_by_eviction(self, ask: Ask) -> bool:
        return False
