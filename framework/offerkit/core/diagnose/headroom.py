"""How much of what waits the queues' limits would admit together, if there were nodes for all."""

from collections import Counter
from collections.abc import Callable

from offerkit.core.state.asks import Ask, Needs, charge_for
from offerkit.core.state.gangs import Gang, forming
from offerkit.core.state.limit_holds import limits_on
from offerkit.core.state.queues import APPLICATIONS, Queue, model_in
from offerkit.model.resources import GPU


class Headroom:
    """One pass over waiting asks, in their order. Only those that `needs_node` takes use any."""

    def __init__(self, now: float, needs_node: Callable[[Ask], bool]) -> None:
        self._now = now
        self._judge = needs_node
        self._judged: dict[object, bool] = {}  # By class.
        self._taken: Counter[tuple[Queue, str]] = Counter()
        self._seated: set[object] = set()
        self._minimums: dict[Gang, dict[Ask, int]] = {}  # Empty for one that is not admitted.

    def _needs_node(self, ask: Ask) -> bool:
        if (key := ask.equivalents or ask) not in self._judged:
            self._judged[key] = self._judge(ask)
        return self._judged[key]

    def admit(self, ask: Ask) -> int:
        """How many of the ask's executors new nodes would start, after those admitted so far."""
        if not self._needs_node(ask):
            return 0
        least = 0
        if gang := forming(ask):
            if gang not in self._minimums:
                needs = gang.first_needs()
                helped = needs and all(self._needs_node(a) for a, _ in needs if a.pending)
                self._minimums[gang] = dict(needs) if helped and self._take(needs, 1) else {}
            if not self._minimums[gang]:
                return 0
            least = self._minimums[gang].get(ask, 0)
        return least + self._take([(ask, 1)], len(ask.pending) - least)

    def _take(self, needs: Needs, most: int) -> int:
        """Takes `needs` as many times as it fits, up to `most`."""
        lead, amounts = needs[0][0], charge_for(needs)
        seat, models = lead.run not in self._seated, lead.group.shape.rules.gpu_models
        sizes = {}
        for limit in limits_on(lead, self._now):
            key, model = (limit.level, limit.counted), model_in(limit.counted)
            left = limit.left - self._taken[key]
            if limit.counted == APPLICATIONS:
                most = most if left > 0 or not seat else 0
                sizes[key] = 0
            # A new node's model is known only if the ask takes no other.
            elif size := amounts.get(GPU if models == (model,) else limit.counted, 0):
                most, sizes[key] = min(most, left // size), size
        if most > 0:
            self._taken.update({key: size * most or seat for key, size in sizes.items()})
            self._seated.add(lead.run)
        return max(most, 0)
