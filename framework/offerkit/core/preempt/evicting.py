"""The view in which victims are gone. Each is chosen as an executor needs its place."""

import heapq
import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from functools import partial
from itertools import islice

import numpy as np

from offerkit.core.filter.base import DynamicFilter, Slots
from offerkit.core.filter.quota import Quota
from offerkit.core.place.budget import Budget, GaveUpError
from offerkit.core.place.free import FreeRoom
from offerkit.core.place.goal import Goal, Steps
from offerkit.core.place.shortfall import shortfall
from offerkit.core.place.transaction import Transaction
from offerkit.core.place.view import View
from offerkit.core.preempt.clearing import Clearing
from offerkit.core.preempt.evictable import Evictable
from offerkit.core.preempt.pieces import Bar, Cost, Piece, Pieces
from offerkit.core.preempt.rights import Rights
from offerkit.core.preempt.seats import free_seats
from offerkit.core.preempt.shortage import Shortage
from offerkit.core.preempt.work import A_TRIAL
from offerkit.core.state.asks import Ask, Assignment
from offerkit.core.state.attributes import Mask
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.queues import Queue
from offerkit.core.state.table import Matrix

# Nodes whose victims are compared for each choice: the most, and the least where choices are many.
_MOST_COMPARED, _LEAST_COMPARED = 100, 8
_STEPS_A_NODE = 1.5  # What choosing its victims takes of the budget.

# For each node that is weighed: the cost of making room and its row, or `None` if there is no way.
Options = Iterator[tuple[Cost, int] | None]


class Reach(Enum):
    """Whom a search weighs."""

    DIRECT = auto()  # Those whom the preemptor may evict as things stand.
    SHEDDING = auto()  # The same, once its own queue has shed enough to be within its guarantee.
    ANYONE = auto()


def worth_shedding(goal: Goal) -> dict[Queue, set[str]]:
    """The guarantees that the goal would pass, with their resources, the innermost first.

    A level that is beyond one by more than the goal asks for would lose too much work for it.
    """
    found: dict[Queue, set[str]] = {}
    for level in reversed(goal.asks[0].run.queue.chain):
        for name, most in level.guaranteed.items():
            asked = goal.charge.get(name, 0)
            if asked <= most and 0 < level.usage.get(name, 0) + asked - most <= 2 * asked:
                found.setdefault(level, set()).add(name)
    return found


class EvictingView(View):
    evicts = True

    def __init__(
        self,
        free: FreeRoom,
        pieces: Pieces,
        evictable: Evictable,
        among: Mask,
        waived: Collection[Bar],
        seats: dict[Queue, int],
        only_borrowers: bool,
        reach: Reach,
    ) -> None:
        super().__init__(free.cluster, free.filters, among)
        self._free = free
        self._pieces = pieces
        self._evictable = evictable
        self._terms = (waived, only_borrowers)
        self._reach = reach
        self._seats = seats  # How many applications must leave each level.

    def begin(self, transaction: Transaction, goal: Goal) -> None:
        cluster, pieces = self.cluster, self._pieces
        self.rights = Rights(goal, pieces, Shortage(cluster, goal), *self._terms)
        if (queue := goal.asks[0].run.queue).reaches_out:
            masks = [self.pipeline.eligibility(a.group.shape).mask & self.among for a in goal.asks]
            self.rights.surely_short = self.rights.shortage.certain(goal, masks)
        clearing = partial(Clearing, cluster, self.pipeline, transaction, goal, pieces, self.rights)
        if self._reach is Reach.SHEDDING:
            self._shed(goal, clearing(None))
        direct = self._reach is not Reach.ANYONE
        self._freeable = self._evictable.by(self.rights, queue, direct)
        self._clearing = clearing(self._freeable.statuses if direct else None)
        choices = len(goal.asks) if not goal.ordered else goal.most
        self._compared = min(max(4 * _MOST_COMPARED // choices, _LEAST_COMPARED), _MOST_COMPARED)
        self._begun = 0  # Executors that are planned.
        self._guarded: set[object] = set()  # The kinds of node that guarantees keep from them all.
        super().begin(transaction, goal)

    def _shed(self, goal: Goal, clearing: Clearing) -> None:
        freeable = self._evictable.by(self.rights, goal.asks[0].run.queue, direct=False)
        with self._hoping():
            for level, names in worth_shedding(goal).items():
                clearing.shed(level, names, freeable.allocations())
        if not self.rights.victims.chosen:
            self._pieces.work.exhaust()  # It would only repeat the direct search.

    def _ceiling(self) -> Matrix:
        ceiling = self._evictable.ceiling(self._freeable)
        for level, least in self.rights.least_use.items():
            wanted = self.goal.charge.items()
            ceiling *= all(least.get(n, 0) + a <= level.limits.get(n, math.inf) for n, a in wanted)
        if self._seats:
            savepoint = self.rights.victims.savepoint()
            with self._hoping():
                ceiling *= free_seats(self._seats, self._pieces, self.rights)
            self.rights.victims.roll_back(savepoint)
        return ceiling

    def fill(self, ask: Ask, count: int, slots: Slots) -> list[Assignment]:
        placed: list[Assignment] = []
        options: list[tuple[Cost, int]] = []
        unseen: Options | None = None
        # Without a gang, each further executor must be within the guarantee by itself.
        one_by_one = self.goal.most > self.goal.least
        while len(placed) < count:
            found = self._place(ask, 1 if one_by_one else count - len(placed), slots)
            if not found:
                if unseen is None or ask in self.goal.ordered:
                    options, unseen = [], self._options(ask, slots > 0)
                found = self._place_cheapest(ask, slots, options, unseen)
            if not found:
                break
            placed += found
        return placed

    def _place(self, ask: Ask, count: int, slots: Slots) -> list[Assignment]:
        """Places executors where there is room by now, if the victims stay lawful with that."""
        savepoint = self.transaction.savepoint()
        self._pieces.work.done += A_TRIAL / 2
        found = self._free.fill(self.transaction, ask, count, 0, slots, True, self.goal.ports)
        self._took(ask, found)
        if found and not self.rights.is_lawful():
            self.transaction.roll_back(savepoint)
            np.add.at(slots, [each.node.row for each in found], 1)
            return []
        return found

    def _count(self, ask: Ask, assignments: list[Assignment], sign: int) -> None:
        super()._count(ask, assignments, sign)
        self._begun -= sign * len(assignments)
        for each in assignments:
            self.rights.shortage.count(ask, each.node, -sign)

    @contextmanager
    def _going_to(self, ask: Ask, node: NodeState) -> Iterator[None]:
        """Judges rights as if one more executor were planned on the node."""
        self.rights.shortage.count(ask, node, 1)
        try:
            yield
        finally:
            self.rights.shortage.count(ask, node, -1)

    def _options(self, ask: Ask, among: Mask) -> Options:
        """The likeliest come first. Only `Reach.ANYONE` weighs each of those that are alike."""
        self.transaction.flush()
        self._pieces.work.done += A_TRIAL
        columns = self.cluster.table.columns
        rows = columns.fitting(self.room, ask.demand, among).nonzero()[0]
        if not rows.size:
            return
        ruled_out = ~self.pipeline.passing(ask, self._rules(ask))
        if ruled_out[rows].sum() > _LEAST_COMPARED * 4 and not self._begun:
            rows = rows[self._passing_without_victims(ask)[rows]]
        lacks, ruled_out = shortfall(columns, ask.demand, rows), ruled_out[rows]
        lowest = np.where((lacks > 0) | ruled_out, self._freeable.lowest[rows], -np.inf)
        order, guarded = np.lexsort((lacks, ruled_out, lowest)), set(self._guarded)
        for row, lack in zip(rows[order].tolist(), lacks[order].tolist(), strict=True):
            if self.is_exhausted():
                return
            if (kind := (ask.demand, self._freeable.mix[row], lack)) in guarded:
                continue
            refused = self.rights.refused_by_guarantee
            with self._going_to(ask, columns.rows[row]):
                pieces = self._clearing.for_room(ask, columns.rows[row])
            if pieces is not None:
                yield self._clearing.cost(pieces), row
                continue
            if self._reach is not Reach.ANYONE and self.rights.refused_by_guarantee > refused:
                guarded.add(kind)
                self._guarded.update(() if self._begun else [kind])
            yield None

    def _rules(self, ask: Ask) -> list[DynamicFilter]:
        """Its filters but for the queue's limits, which say little about any one node."""
        return [each for each in self.filters(ask) if not isinstance(each, Quota)]

    def _passing_without_victims(self, ask: Ask) -> Mask:
        """The nodes that the monotone rules would let it onto if all went that it might evict.

        It spares clearing node after node in vain, and serves all preemptors with these rules.
        """
        rules, known = [each for each in self._rules(ask) if each.monotone], self._freeable.passing
        key = (ask.group.shape.rules, ask.demand.fixed_ports, *self.pipeline.keys(ask))
        if rules and key not in known:
            with self.transaction.nested():
                self.transaction.remove(self._freeable.allocations())
                passing = np.all(
                    [
                        check.passes
                        for rule in rules
                        for check in rule.checks(ask)
                        if not check.waivable
                    ]
                    or [self.among],
                    axis=0,
                )
            known[key] = np.asarray(passing)
        return known.get(key, self.among)

    def _place_cheapest(
        self,
        ask: Ask,
        slots: Slots,
        options: list[tuple[Cost, int]],
        unseen: Options,
    ) -> list[Assignment]:
        """Clears the cheapest node of the heap `options`, and places one executor there."""
        nodes, transaction = self.cluster.table.columns.rows, self.transaction
        hopeless: set[object] = set()
        while True:
            transaction.flush()
            self._weigh_more(options, unseen)
            if not options or self.is_exhausted():
                return []
            row, savepoint = heapq.heappop(options)[1], transaction.savepoint()
            node, rival = nodes[row], options[0][0] if options else None
            # The node's rules, and earlier choices, may have changed what it costs.
            cost = self._clear(ask, node, rival) if slots[row] else None
            if cost is not None and rival is not None and cost > rival:
                heapq.heappush(options, (cost, row))
            elif (
                cost is not None
                and self._free_limits(ask, node, hopeless)
                and (found := self._place_on(ask, node))
            ):
                slots[row] -= 1
                heapq.heappush(options, (cost, row))
                return found
            transaction.roll_back(savepoint)

    def _weigh_more(self, options: list[tuple[Cost, int]], unseen: Options) -> None:
        """Fills the heap, but leaves the work that it takes to use what is in it."""

        def is_full() -> bool:
            return len(options) >= (self._compared if self._pieces.work.is_ample else 1)

        for option in () if is_full() else unseen:
            if option:
                heapq.heappush(options, option)
            if is_full():
                return

    def _clear(self, ask: Ask, node: NodeState, rival: Cost | None = None) -> Cost | None:
        """Evicts what a node's rules and room call for, and returns the cost, if that can be done.

        Where the cost is above `rival`'s, it may leave the work undone.
        """
        clearing, taken = self._clearing, list[Piece]()
        with self._going_to(ask, node):
            for rule in clearing.failing(ask, node):
                if (pieces := clearing.for_rule(ask, node, rule)) is None:
                    return None
                taken += pieces
                if rival is not None and clearing.cost(taken) > rival:
                    return clearing.cost(taken)
                clearing.take(pieces)
            if (pieces := clearing.for_room(ask, node)) is None:
                return None
        cost = clearing.cost([*taken, *pieces])
        if rival is None or cost <= rival:
            clearing.take(pieces)
        return cost

    def _free_limits(self, ask: Ask, node: NodeState, hopeless: set[object]) -> bool:
        """Evicts what the queue's limits call for, if that can be done."""
        with self._going_to(ask, node):
            for limit in self._clearing.limits(ask, node):
                key = (limit, self.rights.shortage.resources())
                pieces = None if key in hopeless else self._clearing.for_limit(ask, node, limit)
                if pieces is None:
                    hopeless.add(key)
                    return False
                self._clearing.take(pieces)
        return True

    def _place_on(self, ask: Ask, node: NodeState) -> list[Assignment]:
        return self._place(ask, 1, self.cluster.table.columns.only([node]).astype(np.int64))

    def rows(self, ask: Ask, among: Mask, budget: Budget) -> Iterator[int]:
        unseen = filter(None, self._options(ask, among))
        while True:
            with self._hoping():
                options = sorted(islice(unseen, _LEAST_COMPARED))
            if self.is_exhausted():
                raise GaveUpError
            if not options:
                return
            budget.charge(_STEPS_A_NODE * len(options))
            yield from (row for _, row in options)

    @contextmanager
    def _hoping(self, hoping: bool = True) -> Iterator[None]:
        before, self.rights.hoping = self.rights.hoping, hoping
        try:
            yield
        finally:
            self.rights.hoping = before

    def ways(self, ask: Ask, node: NodeState, budget: Budget) -> Iterator[Assignment]:
        """The cheapest victims; then those that later members may justify; then without each."""
        before, seen = set(self.rights.victims.chosen), set[frozenset[Piece]]()
        variants: list[tuple[bool, Piece | None]] = [(False, None)]
        variants += [(True, None)] if ask.run.queue.reaches_out else []
        for hoping, spared in variants:
            budget.charge(_STEPS_A_NODE)
            savepoint, self._clearing.spared = self.transaction.savepoint(), spared
            with self._hoping(hoping):
                cleared = self._clear(ask, node) is not None and self._free_limits(ask, node, set())
            self._clearing.spared = None
            taken = [piece for piece in self.rights.victims.chosen if piece not in before]
            if cleared and frozenset(taken) not in seen:
                seen.add(frozenset(taken))
                variants += ((hoping, piece) for piece in taken if spared is None)
                with self._hoping():
                    found = self._place_on(ask, node)
                yield from found
            self.transaction.roll_back(savepoint)

    def state(self) -> frozenset[Piece]:
        return frozenset(self.rights.victims.chosen)

    def accepts(self, steps: Steps) -> bool:
        """Frees the places under `max_applications` last, when it is known who goes anyway."""
        victims = self.rights.victims
        self.transaction.on_undo(partial(victims.roll_back, victims.savepoint()))
        with self._hoping():
            if not free_seats(self._seats, self._pieces, self.rights):
                return False
        if not self.rights.is_lawful():
            self._clearing.take(self._clearing.for_claim(self._freeable.allocations()) or [])
        return self.rights.is_lawful()

    def is_exhausted(self) -> bool:
        return self._pieces.work.left <= 0

    def first_way_suffices(self) -> bool:
        return self.goal.least == 1 and not self.rights.refused_by_guarantee
