"""Volumes that only one executor may have. The backend sees that only once one has its node."""

from collections.abc import Hashable, Iterator

import numpy as np

from offerkit.core.filter.base import Check, DynamicFilter, Slots
from offerkit.core.filter.domains import Numbers
from offerkit.core.state.asks import Ask, Needs
from offerkit.core.state.dirty import Change
from offerkit.core.state.reasons import Reason


class OneUser(DynamicFilter):
    reason = Reason("volume", "ruled out, as only one pod may use volume {}", remote=True)
    unblocked_by = frozenset({Change.VOLUMES, Change.RELEASED})
    regrouped_by = frozenset({Change.VOLUMES})
    monotone = True
    rules = ("volumes",)

    def _volumes(self, ask: Ask) -> list[str]:
        known = (self.cluster.volumes.get(name) for name in ask.group.shape.rules.volumes)
        return [each.name for each in known if each and each.one_user]

    def _in_use(self, ask: Ask) -> list[str]:
        nodes_with = self.cluster.occupancy.volumes().nodes_with
        own = ask.nomination.node_names() if ask.nomination and not ask.per_node else ()
        return [name for name in self._volumes(ask) if set(nodes_with(name)).difference(own)]

    def applies(self, ask: Ask) -> bool:
        return bool(ask.group.shape.rules.volumes and self._volumes(ask))

    def checks(self, ask: Ask) -> Iterator[Check]:
        for name in self._in_use(ask):
            yield Check(np.zeros(len(self.columns.rows), bool), name)

    def key(self, ask: Ask) -> Hashable:
        return None

    def cap(self, ask: Ask, slots: Slots) -> int:
        return 1

    def traits(self, ask: Ask) -> list[Numbers]:
        return []

    def proves_never(self, ask: Ask, gang: Needs) -> bool:
        return not self._in_use(ask)

    def lifted_by_eviction(self, ask: Ask) -> bool:
        return False
