"""Every rule that an ask must pass, whatever is free."""

from collections.abc import Iterator

from offerkit.core.asks import Ask
from offerkit.core.neighbours import Neighbours
from offerkit.core.rules import Check, Eligibility, RuleMasks
from offerkit.core.set_aside import SetAside
from offerkit.core.table import Mask, NodeTable
from offerkit.model.events import VolumeChanged
from offerkit.model.reasons import Reason


class Filters:
    def __init__(self, table: NodeTable, set_aside: SetAside, neighbours: Neighbours) -> None:
        self._table = table
        self._set_aside = set_aside
        self.neighbours = neighbours
        self._masks = RuleMasks(table)
        self.volumes: dict[str, VolumeChanged] = {}
        self.volumes_changed = False

    @property
    def masks(self) -> RuleMasks:
        self._table.sync()
        if self._masks.version != self._table.version:
            self._masks = RuleMasks(self._table)
        return self._masks

    def set_volume(self, name: str, volume: VolumeChanged | None) -> None:
        self.volumes.pop(name, None)
        if volume:
            self.volumes[name] = volume
        self.volumes_changed = True

    def blocked(self, ask: Ask) -> str | None:
        """What keeps an ask off every node, present or future."""
        rules = ask.group.shape.rules
        for name in rules.volumes:
            cause = self.volumes[name].blocked if name in self.volumes else "does not exist"
            if cause:
                return f"volume claim {name} {cause}"
        return rules.blocked

    def eligibility(self, ask: Ask) -> Eligibility:
        return self.masks.eligibility(ask.group.shape)

    def passing(self, ask: Ask) -> Mask:
        """The caller must not change the mask: it may be the cached one."""
        mask = self.eligibility(ask).mask
        for check in self.changing_checks(ask):
            mask = mask & check.passes
        return mask

    def changing_checks(self, ask: Ask) -> Iterator[Check]:
        """The rules that depend on what runs where."""
        table = self._table
        if self._set_aside.until:
            trusted = table.all_but(map(table.node, self._set_aside.until))
            # A suspect node is better than none.
            if (trusted & self.eligibility(ask).mask).any():
                yield Check(Reason.SET_ASIDE, "", trusted)
        most = ask.group.shape.rules.max_per_node
        if most is not None:
            full = (table.node(name) for name, count in ask.per_node.items() if count >= most)
            yield Check(Reason.MAX_PER_NODE, "", table.all_but(full))
        for port in ask.demand.fixed_ports:
            yield Check(Reason.PORT_TAKEN, str(port), table.port_free(port))
        for name in ask.group.shape.rules.volumes:
            volume = self.volumes.get(name)
            terms = volume.node_terms if volume and not volume.blocked else ((),)
            yield Check(Reason.VOLUME, name, self.masks.matching(terms))
        if self.neighbours.signature(ask) is not None:
            yield from self.neighbours.checks(ask, self.masks)
