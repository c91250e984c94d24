"""What keeps an ask off every node, however much is free."""

from itertools import chain

from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.filter.quota import over_quota
from offerkit.core.place.empty_fit import cover, largest_first, orders
from offerkit.core.state.asks import Ask
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.gangs import Gang
from offerkit.core.state.reasons import Blocked

_FEW_ASKS = 16  # With more, each order is dear, and a few more of them would rarely help.

NEVER_FORMS = Blocked(
    "the gang can never fit: no set of nodes could take its minimum, even if empty", needs_node=True
)


class Gates:
    def __init__(self, cluster: ClusterState, filters: Pipeline) -> None:
        self._cluster = cluster
        self._filters = filters

    def blocked(self, ask: Ask, by_quota: bool = True) -> Blocked | None:
        """The first gate that is shut: a filter's, the gang's, the queue's, or `NEVER_FORMS`."""
        gang = ask.gang
        if blocked := self._filters.gate(ask):
            return blocked
        if gang and (cause := gang.gate(self._cluster.clock.now)):
            return Blocked(cause)
        if by_quota and (blocked := over_quota(ask)):
            return blocked
        return None if not gang or self.can_ever_form(gang) else NEVER_FORMS

    def could_start(self, ask: Ask) -> bool:
        """Whether room, on the nodes and in its queue, is all that an ask may lack."""
        if self.blocked(ask, by_quota=False):
            return False
        return self._filters.eligibility(ask.group.shape).possible

    def can_ever_form(self, gang: Gang) -> bool:
        """Whether `cover` finds room for the gang's minimum on the empty cluster."""
        needs, table = gang.needs(), self._cluster.table
        columns = table.columns
        question = (table.version, self._cluster.settings, needs)
        if needs and gang.verdict[0] != question:
            masks = {ask: self._filters.eligibility(ask.group.shape).mask for ask, _ in needs}
            sized = largest_first(needs, table.totals)
            fewest_nodes = sorted(sized, key=lambda need: int(masks[need[0]].sum()))
            others = orders(needs, table.totals) if len(needs) <= _FEW_ASKS else ()
            tried = chain([sized, fewest_nodes], others)
            fits = any(cover(columns, order, masks) for order in tried)
            gang.verdict = (question, fits)
        return not needs or gang.verdict[1]
