"""Claims that have yet to get one of the volumes that exist. No two can have the same."""

from collections.abc import Hashable, Iterator
from functools import lru_cache

import numpy as np

from offerkit.core.filter.base import Check, DynamicFilter
from offerkit.core.state.asks import Ask
from offerkit.core.state.attributes import Mask
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.dirty import Change
from offerkit.core.state.reasons import Reason
from offerkit.model.events import Spare

_CACHE_BYTES = 32 << 20


class SpareVolumes(DynamicFilter):
    reason = Reason("no-spare-volume", "without a free volume for claim {}", remote=True)
    unblocked_by = frozenset({Change.VOLUMES, Change.RELEASED})
    monotone = True
    rules = ("volumes",)

    def __init__(self, cluster: ClusterState) -> None:
        super().__init__(cluster)
        self._version = -1

    def applies(self, ask: Ask) -> bool:
        names = ask.group.shape.rules.volumes
        return bool(names) and any(name in self.cluster.spares for name in names)

    def _follow_nodes(self) -> None:
        size = _CACHE_BYTES // max(len(self.columns.rows), 1024)
        if self._version != self.cluster.table.version:
            self._version = self.cluster.table.version
            self._reach = lru_cache(size)(self._find_reach)
            self._on_row = lru_cache(1024)(self._find_on_row)

    def _find_reach(self, spare: Spare) -> Mask:
        return self.attributes.matching(spare.node_terms)

    def _find_on_row(self, spares: tuple[Spare, ...], row: int) -> list[Spare]:
        return [spare for spare in spares if self._reach(spare)[row]]

    def _choosiest_first(self, name: str) -> tuple[int, str]:
        return len(self.cluster.spares[name]), name

    def _given(self) -> dict[str, Spare]:
        """What each claim that is on a node already will get."""
        spares, nodes_with = self.cluster.spares, self.cluster.occupancy.volumes().nodes_with
        given, taken = dict[str, Spare](), set[str]()
        for name in sorted(filter(nodes_with, spares), key=self._choosiest_first):
            node = self.cluster.table.nodes.get(min(nodes_with(name)))
            for spare in self._on_row(spares[name], node.row) if node else ():
                if not (spare.name and spare.name in taken):
                    given[name] = spare
                    taken.add(spare.name)
                    break
        return given

    def checks(self, ask: Ask) -> Iterator[Check]:
        self._follow_nodes()
        spares, given = self.cluster.spares, self._given()
        taken = {spare.name for spare in given.values() if spare.name}
        own: dict[str, Mask] = {}  # The rows on which another of the ask's claims gets each.
        for name in sorted(
            spares.keys() & ask.group.shape.rules.volumes, key=self._choosiest_first
        ):
            if name in given:
                yield Check(self._reach(given[name]), name)
                continue
            lacking = np.ones(len(self.columns.rows), bool)
            for spare in (each for each in spares[name] if each.name not in taken):
                gets = lacking & self._reach(spare)
                if spare.name in own:
                    gets &= ~own[spare.name]
                    own[spare.name] |= gets
                elif spare.name:
                    own[spare.name] = gets
                lacking &= ~gets
            yield Check(~lacking, name)

    def key(self, ask: Ask) -> Hashable:
        return None

    def lifted_by_eviction(self, ask: Ask) -> bool:
        return False
