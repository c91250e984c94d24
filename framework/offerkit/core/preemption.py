"""Evicting for an ask of higher priority, or for a queue that is under its guarantee."""

import heapq
import math
from functools import partial
from typing import NamedTuple

from offerkit.core.asks import Ask, Needs, Placed, total_of
from offerkit.core.attempts import Attempts
from offerkit.core.claims import largest_first, shortfall
from offerkit.core.filters import Filters
from offerkit.core.gangs import forming
from offerkit.core.journal import Journal
from offerkit.core.lines import Lines
from offerkit.core.nodes import NodeState
from offerkit.core.planner import Planner
from offerkit.core.promises import holders_for
from offerkit.core.runs import Runs
from offerkit.core.table import NodeTable
from offerkit.core.victims import Cost, Victims, VictimSearch
from offerkit.model.events import BudgetChanged
from offerkit.model.resources import add_amounts
from offerkit.model.settings import PreemptionSettings

_SEARCH = ("preempt", "")
_SEARCH_AGAIN_AFTER = 5.0  # Seconds from a change, since a search is the dearest thing here.
_NODES_COMPARED = 100  # Of those where eviction would work, those that lack least.
_AT_ONCE = 1000  # Executors of one ask.


class Eviction(NamedTuple):
    victims: list[Placed]
    nodes: dict[Ask, list[NodeState]]  # Where the preemptor's executors will go.


class Preemption:
    def __init__(
        self,
        journal: Journal,
        table: NodeTable,
        filters: Filters,
        lines: Lines,
        planner: Planner,
        attempts: Attempts,
        runs: Runs,
        settings: PreemptionSettings,
    ) -> None:
        self._journal = journal
        self._table = table
        self._filters = filters
        self._lines = lines
        self._planner = planner
        self._attempts = attempts
        self._runs = runs
        self.settings = settings
        self.budgets: dict[str, BudgetChanged] = {}
        self.changed = False  # Since the last search.
        self._due = False

    def set_budget(self, name: str, budget: BudgetChanged | None) -> None:
        self.budgets.pop(name, None)
        if budget:
            self.budgets[name] = budget
        self.changed = True

    def _has_a_case(self, ask: Ask) -> bool:
        queue = ask.run.queue
        return ask.group.may_preempt and (
            any(count and priority < ask.priority for priority, count in queue.priorities.items())
            or any(q.settings.guaranteed and q.is_owed(ask.demand.amounts) for q in queue.chain)
        )

    def _contenders(self) -> list[Ask]:
        """A first sifting of the lines' heads, as this runs in every cycle."""
        lowest = {
            queue: -math.inf
            if any(level.settings.guaranteed for level in queue.chain)
            else min(+queue.priorities, default=math.inf)
            for queue in self._filters.queues.by_path.values()
        }
        if max(self._lines.priorities, default=-math.inf) <= min(lowest.values()):
            return []
        heads = (line.asks[0] for line in self._lines if line.possible)
        return [ask for ask in heads if ask.priority > lowest.get(ask.run.queue, math.inf)]

    def run(self) -> None:
        if not (self.settings.enabled and self._lines):
            return
        now, delay = self._journal.now, self.settings.delay
        if self._due:
            self._due = self.changed = False
            self._search()
        heads = [ask for ask in self._contenders() if self._has_a_case(ask) and not ask.promised]
        waits = [ask.since + delay for ask in heads]
        times = [at for at in waits if at > now]
        if self.changed and len(times) < len(waits):
            times.append(now if now in waits else now + _SEARCH_AGAIN_AFTER)
        if times and min(times) < self._journal.timers.when(_SEARCH):
            self.search_at = min(times)

    @property
    def search_at(self) -> float | None:
        return self._journal.timers.when(_SEARCH) if _SEARCH in self._journal.timers else None

    @search_at.setter
    def search_at(self, at: float | None) -> None:
        self._journal.timers.cancel(_SEARCH)
        if at is not None:
            self._journal.timers.set(_SEARCH, at, partial(setattr, self, "_due", True))

    def _search(self) -> None:
        tried: set[object] = set()  # Lines and gangs that got nowhere.
        for ask in self._lines.asks():
            kind = forming(ask) or ask.line
            if (
                kind in tried
                or ask.since + self.settings.delay > self._journal.now
                or holders_for(ask)
            ):
                continue
            eviction = self.find(ask) if ask.indexes and self._has_a_case(ask) else None
            if eviction:
                self._runs.preempt(ask, eviction.victims, eviction.nodes)
            else:
                tried.add(kind)

    def find(self, ask: Ask) -> Eviction | None:
        """Proves by a trial placement that these evictions start the ask. It changes nothing."""
        gang = forming(ask)
        if (
            self._filters.blocked(ask, by_queue=False)
            or not self._filters.eligibility(ask).possible
        ):
            return None
        totals = self._filters.queues.totals()
        needs = (
            largest_first(gang.needs(), totals)
            if gang
            else [(ask, min(len(ask.indexes), _AT_ONCE))]
        )
        search = VictimSearch(self._attempts, self.budgets, totals, self._journal.now)
        with self._planner.trial:
            self._remove(search, dict(self._attempts.stopping))
            leaving = len(search.gone)
            nodes, kept = self._make_room(needs, search, whole=bool(gang))
        victims = list(search.gone.values())[leaving:kept]
        return Eviction(victims, nodes) if victims and nodes else None

    def _remove(self, search: VictimSearch, victims: Victims) -> None:
        for placed in victims.values():
            self._planner.trial.remove(placed)
        search.gone |= victims

    def _make_room(
        self, needs: Needs, search: VictimSearch, whole: bool
    ) -> tuple[dict[Ask, list[NodeState]], int]:
        """Returns the nodes, and how many of `search.gone` they rest on."""
        nodes: dict[Ask, list[NodeState]] = {}
        kept, left = 0, total_of(needs)
        for ask, count in needs:
            options: list[tuple[Cost, int]] = []
            for _ in range(count):
                search.asked = left if whole else ask.demand.amounts
                node = self._place_one(ask, search, options)
                if node is None:
                    return ({}, 0) if whole else (nodes, kept)
                nodes.setdefault(ask, []).append(node)
                add_amounts(left, ask.demand.amounts, -1)
                kept = len(search.gone)
        return nodes, kept

    def _place_one(
        self, ask: Ask, search: VictimSearch, options: list[tuple[Cost, int]]
    ) -> NodeState | None:
        self._planner.trial.settle()
        if not ask.run.queue.headroom(ask.demand.amounts) and not self._free_quota(ask, search):
            return None
        passing = self._filters.passing(ask)
        if not options:
            options += self._options(ask, search)
        while options:
            # An earlier choice may have changed what a node costs.
            cost, row = heapq.heappop(options)
            node = self._table.rows[row]
            victims = search.on_node(ask, node) if passing[row] else None
            if victims is None:
                continue
            if search.cost(victims) > cost:
                heapq.heappush(options, (search.cost(victims), row))
                continue
            self._remove(search, victims)
            # Other nodes may have been freed with it, and then cost nothing.
            for freed in {node, *(placed.node for placed in victims.values())}:
                if self._is_open_to(ask, freed):
                    heapq.heappush(options, (search.cost({}), freed.row))
            return node if self._planner.plan(ask, 1, node) else None
        return None

    def _is_open_to(self, ask: Ask, node: NodeState) -> bool:
        """Another's reservation stands unless it is of lower priority or past its guarantee."""
        claim = node.hold.claim if node.hold else None
        if claim is None or claim.owner in (ask, ask.gang) or claim.outranked_by(ask):
            return node.name in self._table.nodes
        queue, amounts = claim.lead.run.queue, claim.lead.demand.amounts
        return queue is not ask.run.queue and not any(q.is_owed(amounts) for q in queue.chain)

    def _options(self, ask: Ask, search: VictimSearch) -> list[tuple[Cost, int]]:
        rows = self._filters.passing(ask).nonzero()[0]
        options: list[tuple[Cost, int]] = []
        for row in rows[shortfall(self._table, ask.demand, rows).argsort(kind="stable")].tolist():
            node = self._table.rows[row]
            victims = search.on_node(ask, node) if self._is_open_to(ask, node) else None
            if victims is not None:
                options.append((search.cost(victims), row))
                if len(options) == _NODES_COMPARED:
                    break
        return sorted(options)

    def _free_quota(self, ask: Ask, search: VictimSearch) -> bool:
        """At its max, a queue makes way for a higher priority out of its own executors."""
        queue = ask.run.queue
        own = (placed for placed in self._attempts.live.values() if placed.ask.run.queue is queue)
        order = sorted(
            search.candidates(ask, own), key=lambda p: (search.cost({"": p}), p.attempt.id)
        )

        def suffices(chosen: list[Placed]) -> bool:
            amounts = dict(ask.demand.amounts)
            for placed in search.with_dependants(chosen).values():
                add_amounts(amounts, placed.ask.demand.amounts, -1)
            return not queue.refusal(ask.run, {name: amounts[name] for name in ask.demand.amounts})

        victims = search.enough(ask, order, suffices)
        self._remove(search, victims or {})
        return victims is not None
