"""Who may be evicted for an ask, and the cheapest set that makes room for it on one node."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from offerkit.core.asks import Ask, Placed
from offerkit.core.attempts import Attempts
from offerkit.core.gangs import Gang
from offerkit.core.nodes import NodeState
from offerkit.core.queues import Queue, dominant_share
from offerkit.model.events import BudgetChanged
from offerkit.model.resources import Amounts, add_amounts

Victims = dict[str, Placed]


class Cost(NamedTuple):
    """Lowest first. A victim of higher priority would go on to evict others."""

    unwilling: int
    top_priority: float
    victims: int
    seconds_lost: float


def _branches(ours: Queue, theirs: Queue) -> tuple[tuple[Queue, ...], tuple[Queue, ...]]:
    """Each queue's chain, below the last queue that both are in."""
    shared = sum(mine is other for mine, other in zip(ours.chain, theirs.chain, strict=False))
    return ours.chain[shared:], theirs.chain[shared:]


class VictimSearch:
    """For one preemptor, within one trial. `gone` is what that trial has already removed."""

    def __init__(
        self, attempts: Attempts, budgets: Mapping[str, BudgetChanged], totals: Amounts, now: float
    ) -> None:
        self._attempts = attempts
        self._budgets = budgets
        self._totals = totals
        self._now = now
        self.gone: Victims = {}
        self.asked: Amounts = {}  # What the preemptor has yet to get, for its guarantee.

    def may_take(self, ask: Ask, victim: Ask) -> bool:
        if victim.run is ask.run or (victim.workload and not victim.workload.placed_by_us):
            return False
        if victim.run.queue is ask.run.queue:
            return victim.group.preemptible and victim.priority < ask.priority
        ours, _ = _branches(ask.run.queue, victim.run.queue)
        top = next((queue for queue in ours if queue.guarantees_any(self.asked)), None)
        return top is not None and top.is_owed(self.asked)

    def candidates(self, ask: Ask, placements: Iterable[Placed]) -> list[Placed]:
        return [
            p for p in placements if p.attempt.id not in self.gone and self.may_take(ask, p.ask)
        ]

    def with_dependants(self, chosen: Iterable[Placed]) -> Victims:
        """A leader takes its whole application with it, and a broken gang the rest of the gang."""
        victims = {placed.attempt.id: placed for placed in chosen}
        earlier = (placed for placed in self.gone.values() if not placed.attempt.stop)
        losses = Counter(placed.ask for placed in (*earlier, *victims.values()))
        checked: set[Gang] = set()
        for ask in dict.fromkeys(placed.ask for placed in victims.values()):
            gang, others = ask.gang, list(ask.run.asks.values()) if ask.group.leader else []
            if gang and gang not in checked and gang.would_break(losses):
                others += gang.members()
            checked.update([gang] if gang else [])
            for placed in self._attempts.of(others):
                if placed.attempt.id not in self.gone:
                    victims[placed.attempt.id] = placed
        return victims

    def allowed(self, ask: Ask, victims: Victims) -> bool:
        asks = Counter(placed.ask for placed in victims.values())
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
        def covered(placements: Victims) -> int:
            return sum(
                budget.selector.matches(p.ask.presence.identity) for p in placements.values()
            )

        # Those being stopped may not be in the budget's count yet.
        return not (new := covered(victims)) or new + covered(self.gone) <= budget.allowed

    def cost(self, victims: Victims) -> Cost:
        listed = victims.values()
        return Cost(
            sum(not placed.ask.group.preemptible for placed in listed),
            max((placed.ask.priority for placed in listed), default=float("-inf")),
            len(listed),
            sum(self._now - placed.attempt.start for placed in listed),
        )

    def on_node(self, ask: Ask, node: NodeState) -> Victims | None:
        def fits(chosen: list[Placed]) -> bool:
            here = [p for p in self.with_dependants(chosen).values() if p.node is node]
            return node.room_without(here).fits(ask.demand)

        candidates = self.candidates(ask, node.live.values())
        if not node.room_without(candidates).fits(ask.demand):
            return None
        alone = {p.attempt.id: self.cost(self.with_dependants([p])) for p in candidates}

        def cheap_first(placed: Placed) -> tuple[Any, ...]:
            return (alone[placed.attempt.id], placed.attempt.id)

        def large_first(placed: Placed) -> tuple[Any, ...]:
            size = dominant_share(placed.ask.demand.amounts, self._totals)
            return (alone[placed.attempt.id][:3], -size, cheap_first(placed))

        orders = (sorted(candidates, key=key) for key in (cheap_first, large_first))
        found = (self.enough(ask, order, fits) for order in orders)
        return min(
            (victims for victims in found if victims is not None), key=self.cost, default=None
        )

    def enough(
        self, ask: Ask, order: list[Placed], suffices: Callable[[list[Placed]], bool]
    ) -> Victims | None:
        """Takes from `order` until it suffices, and then spares whoever is not needed after all."""
        chosen: list[Placed] = []
        for placed in order:
            if suffices(chosen):
                break
            if self.allowed(ask, self.with_dependants([*chosen, placed])):
                chosen.append(placed)
        if not suffices(chosen):
            return None
        for spared in chosen[::-1]:
            if suffices(rest := [placed for placed in chosen if placed is not spared]):
                chosen = rest
        return self.with_dependants(chosen)
