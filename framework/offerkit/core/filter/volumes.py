"""The nodes from which volume claims can be used."""

from collections.abc import Iterator

from offerkit.core.filter.base import Check, NodeFilter
from offerkit.core.state.asks import Ask
from offerkit.core.state.dirty import Change
from offerkit.core.state.reasons import Blocked, Reason


class Volumes(NodeFilter):
    reason = Reason("volume", "out of reach of volume {}")
    unblocked_by = frozenset({Change.VOLUMES})
    rules = ("volumes",)

    def applies(self, ask: Ask) -> bool:
        return bool(ask.group.shape.rules.volumes)

    def checks(self, ask: Ask) -> Iterator[Check]:
        for name in ask.group.shape.rules.volumes:
            volume = self.cluster.volumes.get(name)
            terms = volume.node_terms if volume and not volume.blocked else ((),)
            yield Check(self.attributes.matching(terms), name)

    def gate(self, ask: Ask) -> Blocked | None:
        for name in ask.group.shape.rules.volumes:
            volume = self.cluster.volumes.get(name)
            if cause := volume.blocked if volume else "does not exist":
                return Blocked(f"volume claim {name} {cause}")
        return None

    def lifted_by_eviction(self, ask: Ask) -> bool:
        return False
