"""Placing what fits: each equivalence class in its turn, and each gang whole."""

import heapq

from offerkit.core.engine.wiring import Wiring
from offerkit.core.state.asks import Ask, EquivalenceClass, Order
from offerkit.core.state.gangs import Gang, forming
from offerkit.core.state.queues import Queue


class Allocator:
    def __init__(self, wiring: Wiring) -> None:
        self._cluster = wiring.cluster
        self._gates = wiring.gates
        self._planner = wiring.planner
        self._gangs = wiring.gangs
        self._pending = wiring.pending
        self._runs = wiring.runs
        self._offers = wiring.offers
        self._heaps: dict[Queue, list[tuple[Order, Ask]]] = {}
        self._queued: dict[Ask, Order] = {}

    def consider(self, classes: list[EquivalenceClass]) -> None:
        """Gives these a turn to come. On a full cluster most do not fit, and are spared ranking."""
        for equivalents in classes:
            head, nodes = equivalents.asks[0], equivalents.candidate_nodes
            if (
                nodes is None
                or self._planner.might_fit(head, nodes)
                or (
                    equivalents.bounded
                    and any(n.reservation and n.available.fits(head.demand) for n in nodes)
                )
            ):
                self._push(head)
            else:
                self._pending.stay_parked(equivalents)

    def _push(self, ask: Ask) -> None:
        if self._queued.get(ask) != ask.order:
            self._queued[ask] = ask.order
            heapq.heappush(self._heaps.setdefault(ask.run.queue, []), (ask.order, ask))

    def take_turn(self) -> bool:
        """Serves the first ask of the queue whose turn it is. Returns whether there was one."""
        heaps = self._heaps
        if not heaps:
            return False
        queue, fraction = self._cluster.queues.choose({q: heap[0][1] for q, heap in heaps.items()})
        order, ask = heapq.heappop(heaps[queue])
        if queue.fair and ask.equivalents:
            fraction /= len(heaps[queue]) + len(ask.equivalents.asks)
        if not heaps[queue]:
            del heaps[queue]
        if self._queued.get(ask) == order:
            del self._queued[ask]
            # An ask that has moved meanwhile has activated its class.
            if ask.order == order and ask.equivalents:
                # Among contenders, a turn takes half of a fair part of the room, so that shares
                # can even out in the turns that follow.
                following = self._serve(ask, ask.equivalents, fraction / 2 if fraction < 1 else 0)
                if following:
                    self._push(following)
        return True

    def _serve(self, ask: Ask, equivalents: EquivalenceClass, fraction: float) -> Ask | None:
        """Places what it can of `ask`, and returns the ask of its class that may fit next."""
        nodes, gang = equivalents.candidate_nodes, ask.gang
        if nodes is not None and not self._planner.might_fit(ask, nodes):
            if (behind := self._backfiller(ask, equivalents)) is None:
                self._pending.stay_parked(equivalents)
            return behind
        if gang and (gang.gate(self._cluster.clock.now) or forming(ask)):
            self._serve_gang(ask, gang)
            return None
        wanted = len(ask.pending)
        with self._planner.transaction() as transaction:
            found = self._planner.plan(transaction, ask, wanted, fraction=fraction)
        if found:
            self._runs.launch([(ask, found)])
        if ask.equivalents is equivalents and (not found or (len(found) < wanted and not fraction)):
            if (behind := self._backfiller(ask, equivalents)) is None:
                self._pending.park(equivalents)
            return behind
        return equivalents.asks[0] if equivalents.asks else None

    def _backfiller(self, ask: Ask, equivalents: EquivalenceClass) -> Ask | None:
        """The first ask behind this one that is short enough to borrow reserved room."""
        if equivalents.bounded and len(equivalents.asks) > 1:
            window = self._planner.backfill_window(ask)
            for behind in equivalents.after(ask) if window >= 0 else ():
                if behind.max_hold_time is not None and behind.max_hold_time <= window:
                    return behind
        return None

    def _serve_gang(self, ask: Ask, gang: Gang) -> None:
        """Starts the gang's minimum or nothing, and then activates or parks all its members."""
        blocked = self._gates.blocked(ask, by_quota=False)
        plan = None if blocked else self._gangs.plan(gang.needs())
        if plan:
            self._runs.launch(plan)
        elif not blocked:
            self._offers.gather(gang)
        for equivalents in [each.equivalents for each in gang.members() if each.equivalents]:
            self._pending.activate(equivalents) if plan else self._pending.park(equivalents)
