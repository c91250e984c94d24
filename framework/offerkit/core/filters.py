"""Every rule that an ask must pass, whatever is free."""

from collections.abc import Iterator

from offerkit.core.asks import Ask, total_of
from offerkit.core.claims import cover, largest_first
from offerkit.core.gangs import Gang, forming
from offerkit.core.journal import Journal
from offerkit.core.neighbours import Neighbours
from offerkit.core.queues import Queues
from offerkit.core.rules import Check, Eligibility, RuleMasks
from offerkit.core.set_aside import SetAside
from offerkit.core.table import Mask, NodeTable
from offerkit.model.events import VolumeChanged
from offerkit.model.reasons import Reason
from offerkit.model.resources import GPU

NEVER_FORMS = "the gang can never fit: no set of nodes could take its minimum, even if empty"


class Filters:
    def __init__(
        self,
        journal: Journal,
        table: NodeTable,
        queues: Queues,
        set_aside: SetAside,
        neighbours: Neighbours,
    ) -> None:
        self._journal = journal
        self._table = table
        self.queues = queues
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

    def blocked(self, ask: Ask, by_queue: bool = True) -> str | None:
        """What keeps an ask off every node, however much is free."""
        rules, gang = ask.group.shape.rules, ask.gang
        for name in rules.volumes:
            cause = self.volumes[name].blocked if name in self.volumes else "does not exist"
            if cause:
                return f"volume claim {name} {cause}"
        if cause := rules.blocked or (gang.gate(self._journal.now) if gang else None):
            return cause
        if by_queue and (cause := self.queue_refusal(ask)):
            return cause
        return None if not gang or self.can_ever_form(gang) else NEVER_FORMS

    def queue_refusal(self, ask: Ask) -> str | None:
        queue, gang = ask.run.queue, forming(ask)
        if not queue.limited:
            return None
        return queue.refusal(ask.run, total_of(gang.needs()) if gang else ask.demand.amounts)

    def can_ever_form(self, gang: Gang) -> bool:
        needs = gang.needs()
        question = (self.masks.version, needs)
        if needs and gang.verdict[0] != question:
            masks = {ask: self.eligibility(ask).mask for ask, _ in needs}
            sized = largest_first(needs, self.queues.totals())
            fewest_nodes = sorted(sized, key=lambda need: int(masks[need[0]].sum()))
            gang.verdict = (
                question,
                any(cover(self._table, order, masks) for order in (sized, fewest_nodes)),
            )
        return not needs or gang.verdict[1]

    def can_change_elsewhere(self, ask: Ask) -> bool:
        """Whether a node can stop passing for the ask through a change on another."""
        special = ask.run.queue.limited or ask.gang or ask.group.shape.rules.volumes
        return bool(special or self.neighbours.signature(ask))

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
        queue = ask.run.queue
        if queue.limited:
            refused = queue.refusal(ask.run, ask.demand.amounts)
            gpus = ask.demand.amounts.get(GPU, 0)
            full = self.masks.models.among(queue.full_models(gpus) if gpus else ())
            yield Check(Reason.QUEUE_LIMIT, "", ~full & (refused is None))
        most = ask.group.shape.rules.max_per_node
        if most is not None:
            at_most = (table.node(name) for name, count in ask.per_node.items() if count >= most)
            yield Check(Reason.MAX_PER_NODE, "", table.all_but(at_most))
        for port in ask.demand.fixed_ports:
            yield Check(Reason.PORT_TAKEN, str(port), table.port_free(port))
        for name in ask.group.shape.rules.volumes:
            volume = self.volumes.get(name)
            terms = volume.node_terms if volume and not volume.blocked else ((),)
            yield Check(Reason.VOLUME, name, self.masks.matching(terms))
        if self.neighbours.signature(ask) is not None:
            yield from self.neighbours.checks(ask, self.masks)
