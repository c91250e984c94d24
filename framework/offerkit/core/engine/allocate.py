"""Placing what fits: each equivalence class in its turn, and each gang whole."""

from collections.abc import Iterable, Iterator

import numpy as np

from offerkit.core.engine.wiring import Wiring
from offerkit.core.pending.sieve import FEW_GANGS
from offerkit.core.pending.turns import Turns
from offerkit.core.place.borrowing import lent_to
from offerkit.core.place.budget import FIRST_BUDGET, Budget, Outcome
from offerkit.core.place.effort import Purpose
from offerkit.core.place.free import FreeView, NeighbourlyView
from offerkit.core.place.goal import Goal, places_of
from offerkit.core.place.planner import plan
from offerkit.core.place.windows import shunned_by
from offerkit.core.state.asks import Ask, Assignment, EquivalenceClass, Order, Plan
from offerkit.core.state.gangs import Gang
from offerkit.core.state.nodes import NodeState


class Allocator:
    def __init__(self, wiring: Wiring) -> None:
        self._cluster = wiring.cluster
        self._free = wiring.free
        self._goals = wiring.goals
        self._gates = wiring.gates
        self._efforts = wiring.efforts
        self._pending = wiring.pending
        self._sieve = wiring.sieve
        self._pace = wiring.pace
        self._runs = wiring.runs
        self._offers = wiring.offers
        self._turns = Turns(wiring.cluster)
        self._queued: dict[Ask, Order] = {}
        self._leads: dict[Ask, list[EquivalenceClass]] = {}  # The classes whose turn each holds.

    def consider(self, classes: Iterable[EquivalenceClass]) -> None:
        """Gives these a turn to come. On a full cluster most do not fit, and are spared ranking."""
        for equivalents in classes:
            head, nodes = equivalents.asks[0], equivalents.candidate_nodes
            if (
                nodes is None
                or self._free.might_fit(head, nodes)
                or (
                    (equivalents.bounded or equivalents.borrows)
                    and any(n.reservation and n.available.fits(head.demand) for n in nodes)
                )
            ):
                self._push(head)
            else:
                self._pending.stay_parked(equivalents)

    def _push(self, ask: Ask) -> None:
        if ask.equivalents:
            self._leads.setdefault(ask, []).append(ask.equivalents)
        if self._queued.get(ask) != (order := ask.turn(self._cluster.clock.now)):
            self._queued[ask] = order
            self._turns.push(ask, order)

    def take_turn(self) -> bool:
        """Serves the first ask of the queue whose turn it is. Returns whether there was one."""
        bench = self._pending.bench
        if benched := len(bench):
            self.consider(bench.call_up(self._turns))
        if not self._turns:
            return False
        order, ask, fraction, others = self._turns.pop()
        if benched and (bench.several_queues or ask.run.queue.fair):
            fraction /= benched + 1
        if ask.run.queue.fair and ask.equivalents:
            fraction /= others + len(ask.equivalents.asks)
        if self._queued.get(ask) == order:
            del self._queued[ask]
            for former in self._leads.pop(ask, ()):
                if former is not ask.equivalents and former.asks:
                    self._push(former.asks[0])  # It left, and must not take their turn with it.
            # An ask that has moved meanwhile has activated its class.
            if ask.turn(self._cluster.clock.now) == order and ask.equivalents:
                # Among contenders, a turn takes half of a fair part of the room, so that shares
                # can even out in the turns that follow.
                following = self._serve(ask, ask.equivalents, fraction / 2 if fraction < 1 else 0)
                if following:
                    self._push(following)
        return True

    def _serve(self, ask: Ask, equivalents: EquivalenceClass, fraction: float) -> Ask | None:
        """Places what it can of `ask`, and returns the ask of its class that may fit next."""
        nodes, gang = equivalents.candidate_nodes, ask.gang
        if not (nodes is None or equivalents.borrows or self._free.might_fit(ask, nodes)):
            if (behind := self._backfiller(ask, equivalents)) is None:
                self._pending.stay_parked(equivalents)
            return behind
        self._cluster.occupancy.read.clear()
        if gang and self._pending.is_held_together(gang):
            # Those before it may have taken the room that all these were woken for.
            if len(self._queued) <= FEW_GANGS or not self._sieve.park(ask):
                self._serve_gang(ask, gang)
            return None
        wanted = len(ask.pending)
        if self._has_wishes(ask):
            nodes_now = int(self._cluster.table.columns.offered.sum())
            most = min(wanted, max(int(fraction * nodes_now), 1)) if fraction else wanted
            placed = self._search(ask, self._goals.of(ask, most), FIRST_BUDGET).plan
            found, all_that_fit = self._rearranged(placed)[0][1] if placed else [], False
        else:
            with self._free.transaction() as transaction:
                found = self._free.fill(transaction, ask, wanted, fraction, soft_rules=True)
            all_that_fit = not fraction
        if equivalents.borrows and not found and not self._backfiller(ask, equivalents):
            found = self._borrow(ask, wanted, fraction)
        elif found:
            self._runs.launch([(ask, found)])
        all_that_fit &= not equivalents.borrows
        if ask.equivalents is equivalents and (not found or (len(found) < wanted and all_that_fit)):
            if (behind := self._backfiller(ask, equivalents)) is None:
                self._pending.park(equivalents)
            return behind
        return equivalents.asks[0] if equivalents.asks else None

    def _borrow(self, ask: Ask, wanted: int, fraction: float) -> list[Assignment]:
        """Starts executors in lent room, and returns their places."""
        if not (nodes := lent_to(self._cluster, ask)):
            return []
        offered = self._cluster.accounts.pools.offered_to(ask)
        slots = (self._cluster.table.columns.only(nodes) & offered) * np.int64(wanted)
        with self._free.transaction() as transaction:
            found = self._free.fill(
                transaction, ask, wanted, fraction, slots, reserved_too=True, soft_rules=True
            )
        if found:
            self._runs.launch([(ask, found)], borrowing=True)
        return found

    def _backfiller(self, ask: Ask, equivalents: EquivalenceClass) -> Ask | None:
        """The first ask behind this one that is short enough to borrow reserved room."""
        if equivalents.bounded and len(equivalents.asks) > 1:
            window = self._free.backfill_window(ask)
            for behind in equivalents.after(ask) if window >= 0 else ():
                if behind.max_hold_time is not None and behind.max_hold_time <= window:
                    return behind
        return None

    def _serve_gang(self, ask: Ask, gang: Gang) -> None:
        """Starts the gang's minimum or nothing, and then activates or parks all its members."""
        gave_up, total = False, dict[str, int]()
        if not (gang.gate(self._cluster.clock.now) or self._gates.over_quota(ask)):
            goal, steps = self._goals.of(ask), self._efforts.steps(ask, Purpose.PLACING)
            self._pace.count_gang()
            found, gave_up = self._search(ask, goal, steps)
            # With lanes, the table may show another role's room.
            total = {} if goal.nominated or self._cluster.accounts.pools.are_named else goal.total
            if found:
                gang.memo.clear()
                self._runs.launch(self._rearranged(found))
                self._pending.unpark_gang(gang)
                return
            gave_up = gave_up and not self._gates.never(ask, max(steps, FIRST_BUDGET))
        self._efforts.record(ask, Purpose.PLACING, gave_up)
        self._pending.park_gang(gang, total)

    def _rearranged(self, found: Plan) -> Plan:
        """The same executors where the soft rules would have them, if that is quickly found.

        What fits is settled without those rules, so that they never keep anything waiting.
        """
        if not any(self._free.neighbours.matter_to(ask) for ask, _ in found):
            return found
        goal = self._goals.to_rearrange(found)
        offered = self._cluster.accounts.pools.offered_to(found[0][0]).copy()
        return plan(goal, NeighbourlyView(self._free, offered), Budget(FIRST_BUDGET)).plan or found

    def _has_wishes(self, ask: Ask) -> bool:
        """Whether some nodes that fit it are not to be taken while others have room."""
        return ask.topology is not None or shunned_by(self._cluster, ask) is not None

    def _search(self, ask: Ask, goal: Goal, steps: int) -> Outcome:
        """Plans on the offers in hand, or gathers refused ones if they would do, or do better."""
        holds = self._cluster.holds
        held = [holds.reservation_of(ask), *(member.nomination for member in goal.nominated)]
        memo = ask.gang.memo if ask.gang else {}

        def hint() -> Iterator[tuple[Ask, NodeState]]:
            yield from memo.get("gathered", ())
            yield from (place for hold in held if hold for place in hold.places())

        offered = self._cluster.accounts.pools.offered_to(ask).copy()
        outcome = plan(goal, FreeView(self._free, offered), Budget(steps), hint())
        if outcome.plan and not any(map(self._has_wishes, goal.asks)):
            return outcome
        if (refused := self._offers.refused(ask)) is None:
            return outcome
        wider = FreeView(self._free, offered | refused)
        with self._free.transaction() as transaction:
            transaction.on_undo(self._cluster.assume.pools_of(ask.run.queue))
            found, gave_up = plan(goal, wider, Budget(steps), hint())
        memo["gathered"] = places = list(places_of(found or []))
        if outcome.plan and all(offered[node.row] for _, node in places):
            return outcome
        if found:
            self._offers.gather(found)
        return Outcome(None, gave_up)
