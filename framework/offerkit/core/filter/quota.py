"""A queue's limits: `max`, `max_per_gpu_model` and `max_applications`."""

from collections.abc import Hashable, Iterator

from offerkit.core.filter.base import ANY_NUMBER, Check, DynamicFilter
from offerkit.core.state.asks import Ask, total_of
from offerkit.core.state.dirty import Change
from offerkit.core.state.gangs import needs_of
from offerkit.core.state.reasons import Blocked, Reason
from offerkit.model.resources import GPU


class Quota(DynamicFilter):
    reason = Reason("queue-limit", "beyond the queue's limit", remote=True)
    unblocked_by = frozenset({Change.LIMITS})

    def applies(self, ask: Ask) -> bool:
        return ask.run.queue.limited

    def checks(self, ask: Ask) -> Iterator[Check]:
        queue, amounts = ask.run.queue, ask.demand.amounts
        gpus = amounts.get(GPU, 0)
        full = self.attributes.field("gpu_model").among(queue.full_models(gpus) if gpus else ())
        yield Check(~full & (queue.refusal(ask.run, amounts) is None))

    def key(self, ask: Ask) -> Hashable:
        """Tells apart the runs that `max_applications` has let in already."""
        queue = ask.run.queue
        return (queue.counts_runs and ask.run in queue.running) or None

    def batch(self, ask: Ask) -> int:
        queue = ask.run.queue
        return min(queue.headroom(ask.demand.amounts), 1 if queue.by_model else ANY_NUMBER)


def over_quota(ask: Ask) -> Blocked | None:
    """Why the queue admits neither the ask nor, while that is forming, its gang.

    It is not the filter's `gate`, since evicting can lift it.
    """
    queue = ask.run.queue
    refusal = queue.refusal(ask.run, total_of(needs_of(ask))) if queue.limited else None
    return refusal._replace(by_quota=True) if refusal else None
