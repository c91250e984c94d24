"""Finding the evictions that would start an ask, proved by a trial placement."""

import heapq
from typing import NamedTuple

from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.lifecycle.attempts import Attempts
from offerkit.core.place.empty_fit import largest_first, shortfall
from offerkit.core.place.planner import Planner
from offerkit.core.preempt.victims import Cost, Victims, VictimSearch
from offerkit.core.state.asks import Allocation, Ask, Needs, total_of
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.gangs import forming
from offerkit.core.state.nodes import NodeState
from offerkit.model.resources import add_amounts

_NODES_COMPARED = 100  # Of those where eviction would work, those that lack least.
_AT_ONCE = 1000  # Executors of one ask.


class Eviction(NamedTuple):
    victims: list[Allocation]
    nodes: dict[Ask, list[NodeState]]  # Where the preemptor's executors will go.


class EvictionSearch:
    """One search, in a transaction of its own."""

    def __init__(
        self, cluster: ClusterState, filters: Pipeline, planner: Planner, attempts: Attempts
    ) -> None:
        self._cluster = cluster
        self._filters = filters
        self._planner = planner
        self._transaction = planner.transaction()
        self._victims = VictimSearch(
            attempts, cluster.budgets, cluster.table.totals, cluster.clock.now
        )

    def find(self, ask: Ask) -> Eviction | None:
        """The victims and nodes for an ask or its whole gang. It changes nothing."""
        gang = forming(ask)
        needs = (
            largest_first(gang.needs(), self._cluster.table.totals)
            if gang
            else [(ask, min(len(ask.pending), _AT_ONCE))]
        )
        with self._transaction:
            self._remove(dict(self._cluster.accounts.stopping))
            leaving = len(self._victims.gone)
            nodes, kept = self._make_room(needs, whole=bool(gang))
        victims = list(self._victims.gone.values())[leaving:kept]
        return Eviction(victims, nodes) if victims and nodes else None

    def _remove(self, victims: Victims) -> None:
        for allocation in victims.values():
            self._transaction.remove(allocation)
        self._victims.remove(victims)

    def _make_room(self, needs: Needs, whole: bool) -> tuple[dict[Ask, list[NodeState]], int]:
        """Returns the nodes, and how many of the removed allocations they rest on."""
        nodes: dict[Ask, list[NodeState]] = {}
        kept, left = 0, total_of(needs)
        for ask, count in needs:
            options: list[tuple[Cost, int]] = []
            for _ in range(count):
                self._victims.asked = left if whole else ask.demand.amounts
                node = self._place_one(ask, options)
                if node is None:
                    return ({}, 0) if whole else (nodes, kept)
                nodes.setdefault(ask, []).append(node)
                add_amounts(left, ask.demand.amounts, -1)
                kept = len(self._victims.gone)
        return nodes, kept

    def _place_one(self, ask: Ask, options: list[tuple[Cost, int]]) -> NodeState | None:
        """Clears the cheapest node of the heap `options` for one executor, and plans it there."""
        search = self._victims
        self._transaction.flush()
        if not ask.run.queue.headroom(ask.demand.amounts) and not self._free_quota(ask):
            return None
        passing, rows = self._filters.passing(ask), self._cluster.table.columns.rows
        if not options:
            options += self._options(ask)
        while options:
            # An earlier choice may have changed what a node costs.
            cost, row = heapq.heappop(options)
            node = rows[row]
            victims = search.on_node(ask, node) if passing[row] else None
            if victims is None:
                continue
            if search.cost(victims) > cost:
                heapq.heappush(options, (search.cost(victims), row))
                continue
            self._remove(victims)
            # Other nodes may have been freed with it, and then cost nothing.
            for freed in {node, *(victim.node for victim in victims.values())}:
                if self._is_open_to(ask, freed):
                    heapq.heappush(options, (search.cost({}), freed.row))
            return node if self._planner.plan(self._transaction, ask, 1, node) else None
        return None

    def _is_open_to(self, ask: Ask, node: NodeState) -> bool:
        """Whether the node is unreserved, or reserved by a lower priority or past a guarantee."""
        group = node.reservation
        if group is None or group.yields_to(ask):
            return node.name in self._cluster.table.nodes
        queue, amounts = group.lead.run.queue, group.lead.demand.amounts
        return queue is not ask.run.queue and not any(q.is_owed(amounts) for q in queue.chain)

    def _options(self, ask: Ask) -> list[tuple[Cost, int]]:
        """The rows where evicting would work, cheapest first."""
        rows, columns = self._filters.passing(ask).nonzero()[0], self._cluster.table.columns
        options: list[tuple[Cost, int]] = []
        for row in rows[shortfall(columns, ask.demand, rows).argsort(kind="stable")].tolist():
            node = columns.rows[row]
            victims = self._victims.on_node(ask, node) if self._is_open_to(ask, node) else None
            if victims is not None:
                options.append((self._victims.cost(victims), row))
                if len(options) == _NODES_COMPARED:
                    break
        return sorted(options)

    def _free_quota(self, ask: Ask) -> bool:
        """Removes enough of the queue's own lower priorities to get under its max, if it can."""
        queue, search = ask.run.queue, self._victims
        own = (a for a in self._cluster.accounts.allocations.values() if a.ask.run.queue is queue)
        order = sorted(
            search.candidates(ask, own), key=lambda a: (search.cost({"": a}), a.attempt.id)
        )

        def suffices(chosen: list[Allocation]) -> bool:
            amounts = dict(ask.demand.amounts)
            for victim in search.with_dependants(chosen).values():
                add_amounts(amounts, victim.ask.demand.amounts, -1)
            return not queue.refusal(ask.run, {name: amounts[name] for name in ask.demand.amounts})

        victims = search.enough(ask, order, suffices)
        self._remove(victims or {})
        return victims is not None
