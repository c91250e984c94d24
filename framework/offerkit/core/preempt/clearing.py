"""The cheapest victims that let one executor onto one node: past its rules, its room and limits."""

from collections.abc import Callable, Collection, Container, Iterable
from functools import cache, partial, reduce
from itertools import chain, filterfalse

from offerkit.core.filter.base import DynamicFilter
from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.place.goal import Goal
from offerkit.core.place.transaction import Transaction
from offerkit.core.preempt.pieces import Bar, Cost, Piece, Pieces, Status
from offerkit.core.preempt.rights import Rights
from offerkit.core.state.asks import Allocation, Ask
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.limit_holds import Limit, charge_of, limits_on
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.queues import Queue, dominant_share
from offerkit.model.resources import GPU

Suffices = Callable[[list[Piece]], bool]


class Clearing:
    """Each method that returns pieces leaves the choice to `take`.

    With `only`, room is made just by work of those statuses that has what the node lacks.
    """

    def __init__(
        self,
        cluster: ClusterState,
        filters: Pipeline,
        transaction: Transaction,
        goal: Goal,
        pieces: Pieces,
        rights: Rights,
        only: Container[Status] | None,
    ) -> None:
        self._only = only
        self._cluster = cluster
        self._filters = filters
        self._transaction = transaction
        self._pieces = pieces
        self._rights = rights
        self._victims = rights.victims
        self._relying = [(each, ask) for ask in goal.ordered for each in filters.applying(ask)]
        self.spared: Piece | None = None  # It is not to be chosen.
        self._costs: dict[Piece, Cost] = {}
        self._under_limit: dict[tuple[object, ...], list[Allocation]] = {}

    def cost(self, pieces: Iterable[Piece]) -> Cost:
        return reduce(Cost.plus, map(self._cost_of, pieces), Cost())

    def _cost_of(self, piece: Piece) -> Cost:
        if self._relying and piece not in self._costs:
            relied_on = any(
                f.relies_on(ask, other) for f, ask in self._relying for other in piece.asks
            )
            self._costs[piece] = piece.cost._replace(relied_on=relied_on)
        return self._costs.get(piece, piece.cost)

    def take(self, pieces: list[Piece]) -> None:
        """Assumes in the transaction that these are gone."""
        self._transaction.flush()
        self._transaction.on_undo(partial(self._victims.roll_back, self._victims.savepoint()))
        for piece in pieces:
            self._rights.add(piece)
        self._transaction.remove(each for piece in pieces for each in piece.allocations)

    def _cheap_first(self, allocations: Iterable[Allocation]) -> dict[Allocation, Cost]:
        """Those that are still there, each with the cost of its piece."""
        victims = self._victims
        left = (each for each in dict.fromkeys(allocations) if not victims.covers(each))
        costs = {each: self._cost_of(victims.pieces_for([each])[0]) for each in left}
        return dict(sorted(costs.items(), key=lambda item: (item[1], item[0].attempt.id)))

    def _enough(self, order: Collection[Allocation], suffices: Suffices) -> list[Piece] | None:
        """Takes from `order` until it suffices, and then spares whoever is not needed after all."""
        pieces, chosen, refused = self._take_from(order, suffices)
        if pieces is None and chosen and refused:
            # The chosen may have brought the preemptor within its guarantee, or else have used up
            # what the refused one's queue or budget could lose.
            for again in ([*chosen, *refused], [*refused[::-1], *chosen]):
                if pieces is None:
                    pieces, chosen, _ = self._take_from(again, suffices)
        if pieces is None:
            return None
        for spared in chosen[-2::-1]:
            if self._pieces.work.left <= 0:
                break  # `Sparing` is still to come.
            rest = [each for each in chosen if each is not spared]
            fewer = self._victims.pieces_for(rest)
            # Fewer are unlawful only if the spared had brought the preemptor within its guarantee.
            if suffices(fewer) and (self._only is not None or self._are_lawful(fewer)):
                chosen, pieces = rest, fewer
        return pieces

    def _take_from(
        self, order: Iterable[Allocation], suffices: Suffices
    ) -> tuple[list[Piece] | None, list[Allocation], list[Allocation]]:
        """The pieces if they came to suffice, and who was chosen and who refused on the way."""
        victims, savepoint = self._victims, self._victims.savepoint()
        pieces, chosen, refused = list[Piece](), list[Allocation](), list[Allocation]()
        try:
            for each in filterfalse(victims.covers, order):
                if self._pieces.work.left <= 0:
                    break
                [piece] = victims.pieces_for([each])
                if piece is self.spared or not self._rights.try_add(piece):
                    refused.append(each)
                    continue
                chosen.append(each)
                pieces = [*(p for p in pieces if not (piece.covers and piece.contains(p))), piece]
                if suffices(pieces):
                    return pieces, chosen, refused
            return None, chosen, refused
        finally:
            victims.roll_back(savepoint)

    def _are_lawful(self, pieces: list[Piece]) -> bool:
        savepoint = self._victims.savepoint()
        lawful = all(map(self._rights.try_add, pieces))
        self._victims.roll_back(savepoint)
        return lawful

    def for_room(self, ask: Ask, node: NodeState) -> list[Piece] | None:
        """Those that make room on the node, by arithmetic alone."""

        def has_room(pieces: list[Piece]) -> bool:
            here = (each for piece in pieces for each in piece.by_node.get(node, ()))
            return node.available_without([a for a in here if a not in node.departing]).fits(
                ask.demand
            )

        def large_first(each: Allocation) -> tuple[object, ...]:
            return (costs[each][:4], -dominant_share(each.ask.demand.amounts, totals))

        if node.available.fits(ask.demand):
            return []
        costs, totals = self._cheap_first(self._candidates(ask, node)), self._cluster.table.totals
        orders = dict.fromkeys([tuple(costs), tuple(sorted(costs, key=large_first))])
        if not node.available.devices_fit(ask.demand):
            orders.update(dict.fromkeys(_by_device(costs)))
        found = (self._enough(order, has_room) for order in orders)
        return min((each for each in found if each is not None), key=self.cost, default=None)

    def _candidates(self, ask: Ask, node: NodeState) -> Iterable[Allocation]:
        if self._only is None:
            return node.allocations.values()
        demand, free = ask.demand, node.available
        lacking = {name for name, n in demand.amounts.items() if free.amounts.get(name, 0) < n}
        lacking.update(() if free.gpus_fit(demand) else [GPU])
        anyone = demand.shape.ports or node.inventory  # Amounts do not say who has these.
        return [
            each
            for each in node.allocations.values()
            if anyone or not lacking.isdisjoint(each.ask.demand.amounts)
            if self._pieces.status_of(each) in self._only
        ]

    def failing(self, ask: Ask, node: NodeState) -> list[DynamicFilter]:
        """The filters that the node fails, and that name someone in the way."""
        self._transaction.flush()
        filters = (each for each in self._filters.applying(ask) if each.lifted_by_eviction(ask))
        return [
            f for f in filters if any(f.in_the_way(ask, node)) and not self._passes(ask, node, f)
        ]

    def _passes(self, ask: Ask, node: NodeState, rule: DynamicFilter) -> bool:
        return bool(self._filters.passing(ask, [rule])[node.row])

    def for_rule(self, ask: Ask, node: NodeState, rule: DynamicFilter) -> list[Piece] | None:
        """Those without whom the node passes a filter. They may be on other nodes."""

        def passes(pieces: list[Piece]) -> bool:
            with self._transaction.nested():
                self._transaction.remove(
                    e for piece in pieces for e in piece.allocations if e in suspects
                )
                return self._passes(ask, node, rule)

        if self._passes(ask, node, rule):
            return []
        suspects = self._cheap_first(rule.in_the_way(ask, node))
        return self._enough(suspects, passes)

    def limits(self, ask: Ask, node: NodeState) -> list[Limit]:
        """Those that one more executor on the node would pass, the innermost first."""
        limits = list(limits_on(ask, self._cluster.clock.now))[::-1]
        return [limit for limit in limits if self._excess(ask, node, limit) > 0]

    @staticmethod
    def _excess(ask: Ask, node: NodeState, limit: Limit) -> int:
        charge = charge_of(ask.charge, node.node)
        wanted = charge.get(limit.counted, 0)
        return wanted and limit.level.used(limit.counted) + wanted - limit.most

    def for_limit(self, ask: Ask, node: NodeState, limit: Limit) -> list[Piece] | None:
        """Those, on any node, without whom a limit admits one more executor."""

        def counts(each: Allocation) -> int:
            return charge_of(each.ask.charge, each.node.node).get(limit.counted, 0)

        def frees(pieces: list[Piece]) -> bool:
            gone = (each for piece in pieces for each in piece.allocations)
            inside = (each for each in gone if each.attempt.id in limit.level.allocations)
            return sum(counts(a) for a in inside if a not in a.node.departing) >= excess

        if (excess := self._excess(ask, node, limit)) <= 0:
            return []
        if (key := (limit.level, limit.counted)) not in self._under_limit:
            inside = filter(counts, limit.level.allocations.values())
            might_take = cache(self._rights.might_take)
            hopeful = (a for a in inside if might_take(self._pieces.status_of(a)))
            self._pieces.work.tally(len(limit.level.allocations) / 4)
            costs = {
                a: self._cost_of(self._victims.pieces_for([a])[0])
                for a in hopeful
                if not a.attempt.stop
            }
            self._under_limit[key] = sorted(costs, key=lambda a: (costs[a], a.attempt.id))
        return self._enough(self._under_limit[key], frees)

    def for_claim(self, candidates: Iterable[Allocation]) -> list[Piece] | None:
        """Those under its own guarantee without whom the preemptor stays within that."""

        def is_within(pieces: list[Piece]) -> bool:
            savepoint = self._victims.savepoint()
            for piece in pieces:
                if piece not in self._victims.chosen:
                    self._rights.add(piece)
            lawful = self._rights.is_lawful()
            self._victims.roll_back(savepoint)
            return lawful

        objections = list(self._rights.objections())
        if not all(each.bar is Bar.NO_CLAIM and each.subject for each in objections):
            return None
        levels = {self._cluster.queues.by_path[each.subject] for each in objections}
        inside = [each for each in candidates if not levels.isdisjoint(each.ask.run.queue.chain)]
        if len(inside) > self._pieces.work.left:
            self._pieces.work.exhaust()
            return None
        self._pieces.work.done += len(inside) / 4
        return self._enough(self._cheap_first(inside), is_within)

    def shed(self, level: Queue, names: set[str], candidates: Iterable[Allocation]) -> None:
        """Takes the cheapest under a level, until the preemptor is within that one's guarantee."""
        rights, victims = self._rights, self._victims
        can_shed = partial(rights.can_shed, level)
        if not (over := set(filter(can_shed, names))):
            return
        over = over & rights.surely_short or over
        inside = [each for each in candidates if level in each.ask.run.queue.chain]
        self._pieces.work.tally(len(inside) / 4)
        for each in filterfalse(victims.covers, self._cheap_first(inside)):
            if not over.isdisjoint(each.ask.charge):
                pieces = victims.pieces_for([each])
                self.take(pieces if self._are_lawful(pieces) else [])
                if not (over := set(filter(can_shed, over))):
                    return


def _by_device(costs: dict[Allocation, Cost]) -> list[tuple[Allocation, ...]]:
    """Where a GPU has several tenants, the order that clears the cheapest GPU first."""
    tenants: dict[object, list[Allocation]] = {}
    for each in costs:
        inventory, grants = each.node.inventory, each.attempt.grants
        if inventory and grants:
            tenants.setdefault(inventory.whole_of(grants[0].device), []).append(each)
        elif each.attempt.gpus:
            tenants.setdefault(each.attempt.gpus[0], []).append(each)
    if all(len(listed) == 1 for listed in tenants.values()):
        return []
    groups = sorted(tenants.values(), key=lambda g: reduce(Cost.plus, (costs[each] for each in g)))
    return [tuple(dict.fromkeys(chain(*groups, costs)))]
