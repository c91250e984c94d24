"""How many volumes of one driver a node can attach. A volume counts once, whoever shares it."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from offerkit.core.filter.base import ANY_NUMBER, Check, NodeFilter
from offerkit.core.state.asks import Allocation, Ask
from offerkit.core.state.attachments import Attachment, attachments_of
from offerkit.core.state.dirty import Change
from offerkit.core.state.nodes import NO_ROW, NodeState
from offerkit.core.state.reasons import Reason


class AttachLimits(NodeFilter):
    reason = Reason("attach-limit", "at the limit of attached {} volumes")
    unblocked_by = frozenset({Change.VOLUMES})
    rules = ("volumes",)

    def applies(self, ask: Ask) -> bool:
        return bool(ask.group.shape.rules.volumes and self._limited(ask))

    def _wanted(self, ask: Ask) -> set[Attachment]:
        return attachments_of(ask.group.shape.rules.volumes, self.cluster.volumes)

    def _limited(self, ask: Ask) -> list[str]:
        """The drivers of its volumes that some node has a limit for."""
        drivers = {driver for driver, _ in self._wanted(ask)}
        listed = self.attributes.field("attach_limits").numbers if drivers else ()
        return sorted(drivers.intersection(driver for limits in listed for driver, _ in limits))

    def _room(self, driver: str) -> NDArray[np.int64]:
        column = self.attributes.field("attach_limits")
        limits = [dict(each).get(driver, ANY_NUMBER) for each in column.numbers]
        used = self.cluster.occupancy.volumes().counts(driver)
        return np.array(limits, np.int64)[column.codes] - used

    def _absent(self, volume: Attachment) -> NDArray[np.bool_]:
        return ~self.cluster.table.named(self.cluster.occupancy.volumes().nodes_with(volume))

    def _held(self, ask: Ask) -> Iterator[tuple[NodeState, set[Attachment]]]:
        """What reservations will attach. Backfill that took their place would end them."""
        for group in self.cluster.holds.reservations.values():
            if group.owner is ask.gang or ask.priority > group.lead.priority:
                continue
            levels = ask.run.queue.apart_from(group.lead.run.queue)
            if not any(level.is_owed(ask.charge) for level in levels):
                for node, members in group.members.items():
                    if node.row != NO_ROW:
                        yield node, {each for member in members for each in self._wanted(member)}

    def checks(self, ask: Ask) -> Iterator[Check]:
        wanted, held = self._wanted(ask), list(self._held(ask))
        nodes_with = self.cluster.occupancy.volumes().nodes_with
        for driver in self._limited(ask):
            new = np.sum([self._absent(each) for each in wanted if each[0] == driver], axis=0)
            room = self._room(driver)
            for node, coming in held:
                others = (each for each in coming - wanted if each[0] == driver)
                room[node.row] -= sum(node.name not in nodes_with(each) for each in others)
            yield Check((new == 0) | (new <= room), driver)

    def traits(self, ask: Ask) -> Iterable[NDArray[np.integer]]:
        absent = (self._absent(each).astype(np.int64) for each in sorted(self._wanted(ask)))
        return [*map(self._room, self._limited(ask)), *absent]

    def in_the_way(self, ask: Ask, node: NodeState) -> Iterable[Allocation]:
        wanted, drivers = self._wanted(ask), self._limited(ask)
        return [
            each
            for each in node.allocations.values()
            if any(driver in drivers for driver, _ in self._wanted(each.ask) - wanted)
        ]
