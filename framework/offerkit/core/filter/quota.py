"""A queue's limits: `max`, `max_per_gpu_model` and `max_applications`."""

from collections.abc import Hashable, Iterator

import numpy as np

from offerkit.core.filter.base import ANY_NUMBER, Check, DynamicFilter, Slots
from offerkit.core.filter.domains import Numbers
from offerkit.core.state.asks import Allocation, Ask, Needs
from offerkit.core.state.dirty import Change
from offerkit.core.state.limit_holds import holds_of, limits_on
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.queues import APPLICATIONS, model_in
from offerkit.core.state.reasons import Reason
from offerkit.model.resources import GPU


class Quota(DynamicFilter):
    reason = Reason("queue-limit", "beyond the queue's limit", remote=True)
    unblocked_by = frozenset({Change.LIMITS})
    reaches_far = False
    monotone = True

    def applies(self, ask: Ask) -> bool:
        return ask.run.queue.limited_by is not None

    def _headroom(self, ask: Ask) -> tuple[int, dict[str, int]]:
        """How many more executors the limits admit: in all, and on each GPU model that has one."""
        amounts, by_model = ask.charge, dict[str, int]()
        most = ANY_NUMBER if ask.run.queue.known else 0
        for limit in limits_on(ask, self.cluster.clock.now):
            if limit.counted in amounts:
                most = min(most, limit.left // amounts[limit.counted])
            elif limit.counted == APPLICATIONS and not limit.left:
                most = 0
            elif GPU in amounts and (model := model_in(limit.counted)) is not None:
                by_model[model] = min(by_model.get(model, most), limit.left // amounts[GPU])
        return most, by_model

    def checks(self, ask: Ask) -> Iterator[Check]:
        most, by_model = self._headroom(ask)
        full = {model for model, left in by_model.items() if not left}
        passes = self.attributes.field("gpu_names").where(full.isdisjoint)
        yield Check(passes & (most > 0))

    def key(self, ask: Ask) -> Hashable:
        """Tells apart whoever holds a place, and the runs that `max_applications` has let in."""
        queue = ask.run.queue
        if any(hold.lead is ask for hold in holds_of(ask)):
            return ask
        return (queue.counts_runs and ask.run.is_let_in) or None

    def batch(self, ask: Ask) -> int:
        most, by_model = self._headroom(ask)
        chain = ask.run.queue.chain
        # A reserved place yields only for as long as the ask stays within its guarantee.
        kept = any(level.hold and not level.hold.is_for(ask) for level in chain)
        if kept and any(level.guaranteed for level in chain):
            most = min(most, 1)
        return min([most, *filter(None, by_model.values())])

    def bound(self, ask: Ask, slots: Slots, gang: Needs) -> int:
        most, by_model = self._headroom(ask)
        if not by_model:
            return most
        models = self.attributes.field("gpu_model")
        room = np.bincount(models.codes, slots, len(models.numbers)).astype(int).tolist()
        return min(
            most, sum(min(room[n], by_model.get(m, most)) for m, n in models.numbers.items())
        )

    def traits(self, ask: Ask) -> list[Numbers]:
        return [self.attributes.field("gpu_names").codes] if ask.run.queue.by_model else []

    def proves_never(self, ask: Ask, gang: Needs) -> bool:
        return True

    def in_the_way(self, ask: Ask, node: NodeState) -> list[Allocation]:
        """Nobody on account of a node: `preempt/clearing` frees the limits by themselves."""
        return []
