"""Finding places for an ask: filter, score, and take the best."""

import heapq
from collections import Counter
from collections.abc import Iterator
from itertools import islice, permutations
from math import isqrt

import numpy as np

from offerkit.core.asks import Ask, Needs
from offerkit.core.claims import Claim, largest_first
from offerkit.core.filters import Filters
from offerkit.core.journal import Journal
from offerkit.core.nodes import NO_ROW, NodeState
from offerkit.core.promises import holders_for
from offerkit.core.reservations import Reservations
from offerkit.core.room import Room
from offerkit.core.scoring import Policy, View
from offerkit.core.table import Costs, Mask, NodeTable, Rows
from offerkit.core.trial import Spot, Trial

Plan = list[tuple[Ask, list[Spot]]]

_GANG_ORDERS = 6


class Planner:
    def __init__(
        self,
        journal: Journal,
        table: NodeTable,
        filters: Filters,
        reservations: Reservations,
        policy: Policy,
    ) -> None:
        self._journal = journal
        self._table = table
        self._filters = filters
        self._reservations = reservations
        self.policy = policy
        self.trial = Trial(table, filters.neighbours)

    def _may_use(self, claim: Claim, ask: Ask) -> bool:
        """Its own room; a lower priority's; or as backfill, room that it will have left in time."""
        if claim.owner is ask or claim.owner is ask.gang or claim.outranked_by(ask):
            return True
        now = self._journal.now
        return ask.span is not None and now + ask.span <= (claim.met_by(now) or -1)

    def view(self, ask: Ask, also: NodeState | None = None) -> View:
        table = self._table
        claims = (
            claim for claim in self._reservations.claims.values() if self._may_use(claim, ask)
        )
        lifted = [hold.node for claim in claims for hold in claim.holds]
        promised = [node for holder in holders_for(ask) for node in holder.promised]
        lifted += [node for node in (also, *promised) if node and node.hold]
        if not lifted:
            return View(table.open, frozenset())
        rows = [node.row for node in lifted]
        columns = table.open.copy()
        columns[:, rows] = table.free[:, rows]
        return View(columns, frozenset(lifted))

    def might_fit(self, ask: Ask, nodes: list[NodeState]) -> bool:
        """A quick look at a few nodes, which can err only towards yes."""
        self._table.sync()
        for node in nodes:
            if node.promised and holders_for(ask):
                return True
            room = node.room if node.hold and self._may_use(node.hold.claim, ask) else node.open
            if node.offered and node.row != NO_ROW and room.fits(ask.demand):
                return True
        return False

    def backfill_window(self, ask: Ask) -> float:
        """The longest span for which some reservation would lend room to an ask like this."""
        now, longest = self._journal.now, -1.0
        for claim in self._reservations.claims.values():
            window = (claim.met_by(now) or -1) - now
            if window > longest and any(
                h.node.offered and h.node.room.fits(ask.demand) for h in claim.holds
            ):
                longest = window
        return longest

    def plan(
        self, ask: Ask, count: int, among: Mask | NodeState | None = None, part: float = 0
    ) -> list[Spot]:
        """Up to `count` spots, as placing one by one would find them. Call it within `trial`.

        `among` replaces the nodes on offer; a single node is taken whatever is reserved there.
        With `part`, it takes only that part of as many spots as there are nodes that fit.
        """
        self.trial.lift(ask)
        queue = ask.run.queue
        # Where each placement changes which nodes pass, they are found one at a time.
        batch = 1 if ask.minds_neighbours or queue.by_model else count
        spots: list[Spot] = []
        while len(spots) < count:
            self.trial.settle()
            found = self._plan_batch(
                ask,
                min(batch, queue.headroom(ask.demand.amounts)) if queue.limited else batch,
                among,
                part,
            )
            self.trial.add(ask, found)
            spots += found
            if len(found) < batch or part:
                break
        return spots

    def plan_gang(self, needs: Needs, among: Mask | None = None) -> Plan | None:
        """A trial placement of every member, or `None`."""
        for attempt in self._gang_attempts(needs, among):
            plan: Plan = []
            with self.trial:
                for ask, count, where in attempt:
                    plan.append((ask, self.plan(ask, count, where)))
                    if len(plan[-1][1]) < count:
                        break
                else:
                    return plan
        return None

    def _gang_attempts(
        self, needs: Needs, among: Mask | None
    ) -> Iterator[list[tuple[Ask, int, Mask | None]]]:
        """Placing greedily can fail where another order would not, so a few are tried."""
        by_shape: dict[object, Needs] = {}
        for need in largest_first(needs, self._filters.queues.totals()):
            by_shape.setdefault(need[0].group.shape, []).append(need)
        for order in islice(permutations(by_shape.values()), _GANG_ORDERS):
            yield [(ask, count, among) for same in order for ask, count in same]
        # Last, exactly as it was reserved or promised, which is known to fit once it is free.
        claim = self._reservations.claim_of(needs[0][0])
        held = Counter(
            (ask, hold.node) for hold in (claim.holds if claim else ()) for ask in hold.members
        )
        held.update((ask, node) for ask, _ in needs for node in ask.promised)
        if Counter(ask for ask, _ in held.elements()) == Counter(dict(needs)):
            offered = self._table.offered if among is None else among
            yield [
                (ask, n, offered & ~self._table.all_but([node])) for (ask, node), n in held.items()
            ]

    def _plan_batch(
        self, ask: Ask, count: int, among: Mask | NodeState | None, part: float
    ) -> list[Spot]:
        passing, table = self._filters.passing(ask), self._table
        if isinstance(among, NodeState):
            view, among = self.view(ask, among), ~table.all_but([among])
        else:
            view = self.view(ask)
        rows = self.fitting(
            ask, passing & (table.offered if among is None else among), view
        ).nonzero()[0]
        if not (rows.size and count):
            return []
        if part:
            count = min(count, max(int(part * rows.size), 1))
        costs = self.policy.costs(ask.demand, rows, view)
        penalty = self._filters.masks.penalty(ask.group.shape.rules)
        if penalty is not None:
            costs = costs + penalty[rows]
        return self._fill(ask, count, _cheapest(rows, costs, count), view, penalty)

    def fitting(self, ask: Ask, among: Mask, view: View) -> Mask:
        mask = self._table.fitting(view.columns, ask.demand, among)
        if ask.demand.fixed_ports:
            # The columns only count ports, and a hold may keep the very one that is wanted.
            for hold in self._reservations.holds.values():
                mask[hold.node.row] &= view.room(hold.node).fits(ask.demand)
        return mask

    def _fill(
        self, ask: Ask, count: int, heap: list[tuple[float, int]], view: View, penalty: Costs | None
    ) -> list[Spot]:
        demand, policy = ask.demand, self.policy
        most = demand.shape.rules.max_per_node
        planned: dict[int, int] = {}
        spots: list[Spot] = []
        while heap and len(spots) < count:
            row = heap[0][1]
            node = self._table.rows[row]
            room = view.room(node)
            spots.append(self._take(ask, node, room))
            planned[row] = here = planned.get(row, 0) + 1
            if not room.fits(demand) or (most and here + ask.per_node.get(node.name, 0) >= most):
                heapq.heappop(heap)
            elif not policy.fills and len(spots) < count:
                extra = 0.0 if penalty is None else float(penalty[row])
                heapq.heapreplace(heap, (policy.cost(demand, node, room) + extra, row))
        return spots

    def _take(self, ask: Ask, node: NodeState, room: Room) -> Spot:
        demand = ask.demand
        spot = Spot(node, self.policy.devices(demand, node, room), room.first_ports(demand))
        room.take(demand, spot.gpus, spot.ports)
        self._table.touch(node)
        return spot


def _cheapest(rows: Rows, costs: Costs, count: int) -> list[tuple[float, int]]:
    """The best `count` rows in order. Each takes at least one executor, so no more are needed."""
    if count == 1:
        best = costs.argmin()
        return [(float(costs[best]), int(rows[best]))]
    if len(rows) > count:
        # A sample's best bound the best of all. np.partition crawls among equal nodes.
        bound = np.sort(costs[:: isqrt(len(rows) // count)])[count - 1]
        keep = np.concatenate([(costs < bound).nonzero()[0], (costs == bound).nonzero()[0][:count]])
        rows, costs = rows[keep], costs[keep]
    order = costs.argsort(kind="stable")[:count]
    return list(zip(costs[order].tolist(), rows[order].tolist(), strict=True))
