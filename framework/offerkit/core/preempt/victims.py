"""Who may be evicted for an ask, and the cheapest set that makes room for it on one node."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from offerkit.core.lifecycle.attempts import Attempts
from offerkit.core.state.asks import Allocation, Ask
from offerkit.core.state.gangs import Gang
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.queues import Queue, dominant_share
from offerkit.model.events import BudgetChanged
from offerkit.model.resources import Amounts, add_amounts

Victims = dict[str, Allocation]


class Cost(NamedTuple):
    """What evicting a set of victims costs. The lowest is taken.

    Priority comes early, since a victim of higher priority would go on to evict others.
    """

    unwilling: int
    top_priority: float
    victims: int
    seconds_lost: float


def _branches(ours: Queue, theirs: Queue) -> tuple[tuple[Queue, ...], tuple[Queue, ...]]:
    """Each queue's chain, below the last queue that both are in."""
    shared = sum(mine is other for mine, other in zip(ours.chain, theirs.chain, strict=False))
    return ours.chain[shared:], theirs.chain[shared:]


class VictimSearch:
    """The search for one preemptor. `gone` is what its transaction has removed so far."""

    def __init__(
        self, attempts: Attempts, budgets: Mapping[str, BudgetChanged], totals: Amounts, now: float
    ) -> None:
        self._attempts = attempts
        self._budgets = budgets
        self._totals = totals
        self._now = now
        self.gone: Victims = {}
        self._lost: Counter[Ask] = Counter()  # Of those, the ones that were not stopping anyway.
        self.asked: Amounts = {}  # What the preemptor has yet to get, for its guarantee.

    def remove(self, victims: Victims) -> None:
        self.gone |= victims
        self._lost.update(each.ask for each in victims.values() if not each.attempt.stop)

    def may_take(self, ask: Ask, victim: Ask) -> bool:
        """Whether priority or a guarantee lets `ask` evict an executor of `victim`."""
        if victim.run is ask.run or (victim.workload and not victim.workload.placed_by_us):
            return False
        if victim.run.queue is ask.run.queue:
            return victim.group.preemptible and victim.priority < ask.priority
        ours, _ = _branches(ask.run.queue, victim.run.queue)
        top = next((queue for queue in ours if queue.guarantees_any(self.asked)), None)
        return top is not None and top.is_owed(self.asked)

    def candidates(self, ask: Ask, allocations: Iterable[Allocation]) -> list[Allocation]:
        return [
            each
            for each in allocations
            if each.attempt.id not in self.gone and self.may_take(ask, each.ask)
        ]

    def with_dependants(self, chosen: Iterable[Allocation]) -> Victims:
        """The chosen, and with them a leader's application and the rest of a broken gang."""
        victims = {allocation.attempt.id: allocation for allocation in chosen}
        losses = Counter(allocation.ask for allocation in victims.values())
        if any(ask.gang for ask in losses):
            losses.update(self._lost)
        checked: set[Gang] = set()
        for ask in dict.fromkeys(allocation.ask for allocation in victims.values()):
            gang, others = ask.gang, list(ask.run.asks.values()) if ask.group.leader else []
            if gang and gang not in checked and gang.would_break(losses):
                others += gang.members()
            checked.update([gang] if gang else [])
            for allocation in self._attempts.of(others):
                if allocation.attempt.id not in self.gone:
                    victims[allocation.attempt.id] = allocation
        return victims

    def allowed(self, ask: Ask, victims: Victims) -> bool:
        """Whether all may be taken together, within guarantees and disruption budgets."""
        asks = Counter(allocation.ask for allocation in victims.values())
        if not all(self.may_take(ask, victim) for victim in asks):
            return False
        losses: dict[Queue, dict[str, int]] = {}
        for victim, count in asks.items():
            for queue in _branches(ask.run.queue, victim.run.queue)[1]:
                add_amounts(losses.setdefault(queue, {}), victim.demand.amounts, -count)
        if any(q.guarantees_any(loss) and q.guarantee_used(loss) < 1 for q, loss in losses.items()):
            return False
        return all(self._within(budget, victims) for budget in self._budgets.values())

    def _within(self, budget: BudgetChanged, victims: Victims) -> bool:
        def covered(allocations: Victims) -> int:
            return sum(
                budget.selector.matches(each.ask.presence.identity) for each in allocations.values()
            )

        # Those being stopped may not be in the budget's count yet.
        return not (new := covered(victims)) or new + covered(self.gone) <= budget.allowed

    def cost(self, victims: Victims) -> Cost:
        listed = victims.values()
        return Cost(
            sum(not allocation.ask.group.preemptible for allocation in listed),
            max((allocation.ask.priority for allocation in listed), default=float("-inf")),
            len(listed),
            sum(self._now - allocation.attempt.start for allocation in listed),
        )

    def on_node(self, ask: Ask, node: NodeState) -> Victims | None:
        """The cheapest victims that make room for one executor on a node, if any do."""

        def fits(chosen: list[Allocation]) -> bool:
            here = [each for each in self.with_dependants(chosen).values() if each.node is node]
            return node.available_without(here).fits(ask.demand)

        if node.available.fits(ask.demand):
            return {}
        candidates = self.candidates(ask, node.allocations.values())
        if not candidates or not node.available_without(candidates).fits(ask.demand):
            return None
        alone = {each.attempt.id: self.cost(self.with_dependants([each])) for each in candidates}

        def cheap_first(allocation: Allocation) -> tuple[Any, ...]:
            return (alone[allocation.attempt.id], allocation.attempt.id)

        def large_first(allocation: Allocation) -> tuple[Any, ...]:
            size = dominant_share(allocation.ask.demand.amounts, self._totals)
            return (alone[allocation.attempt.id][:3], -size, cheap_first(allocation))

        keys = (cheap_first, large_first) if len(candidates) > 1 else (cheap_first,)
        orders = (sorted(candidates, key=key) for key in keys)
        found = (self.enough(ask, order, fits) for order in orders)
        return min(
            (victims for victims in found if victims is not None), key=self.cost, default=None
        )

    def enough(
        self, ask: Ask, order: list[Allocation], suffices: Callable[[list[Allocation]], bool]
    ) -> Victims | None:
        """Takes from `order` until it suffices, and then spares whoever is not needed after all."""
        chosen: list[Allocation] = []
        for allocation in order:
            if suffices(chosen):
                break
            if self.allowed(ask, self.with_dependants([*chosen, allocation])):
                chosen.append(allocation)
        if not suffices(chosen):
            return None
        for spared in chosen[::-1]:
            if suffices(rest := [allocation for allocation in chosen if allocation is not spared]):
                chosen = rest
        return self.with_dependants(chosen)
