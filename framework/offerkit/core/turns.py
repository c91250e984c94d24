"""Placing what fits: each line in its turn, and each gang whole."""

import heapq
from collections.abc import Iterable

import numpy as np

from offerkit.core.asks import Ask, Order
from offerkit.core.gangs import Gang, forming
from offerkit.core.lines import Line
from offerkit.core.parts import Parts
from offerkit.core.queues import Queue


class Turns:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._heaps: dict[Queue, list[tuple[Order, Ask]]] = {}
        self._queued: dict[Ask, Order] = {}

    def _push(self, ask: Ask) -> None:
        if self._queued.get(ask) != ask.key:
            self._queued[ask] = ask.key
            heapq.heappush(self._heaps.setdefault(ask.run.queue, []), (ask.key, ask))

    def _is_worth_a_turn(self, line: Line) -> bool:
        """On a full cluster most lines that a release wakes do not fit, and are spared ranking."""
        head = line.asks[0]
        if line.hint is None or self._parts.planner.might_fit(head, line.hint):
            return True
        if line.bounded and any(node.hold and node.room.fits(head.demand) for node in line.hint):
            return True
        line.hint = []
        return False

    def place(self) -> None:
        """An ask that does not fit blocks nothing behind it."""
        parts, heaps = self._parts, self._heaps
        while True:
            if parts.lines.stirred():
                parts.table.sync()
                for line in parts.lines.due():
                    if self._is_worth_a_turn(line):
                        self._push(line.asks[0])
            if not heaps:
                return
            queue, part = parts.queues.choose({queue: heap[0][1] for queue, heap in heaps.items()})
            key, ask = heapq.heappop(heaps[queue])
            if queue.fair and ask.line and (others := len(heaps[queue]) + len(ask.line.asks) - 1):
                part /= others + 1
            if not heaps[queue]:
                del heaps[queue]
            if self._queued.get(ask) == key:
                del self._queued[ask]
                # Among contenders, a turn takes half of a fair part of the room, so that shares
                # can even out in the turns that follow.
                part = part / 2 if part < 1 else 0
                # One that has moved in its line meanwhile has woken it.
                if ask.key == key and ask.line and (following := self._serve(ask, ask.line, part)):
                    self._push(following)

    def _serve(self, ask: Ask, line: Line, part: float) -> Ask | None:
        """Gives `ask` its turn, and returns the ask of its line that may fit next."""
        parts = self._parts
        if line.hint is not None and not parts.planner.might_fit(ask, line.hint):
            return self._backfill_or_sleep(ask, line, fresh=False)
        gang = ask.gang
        if gang and (gang.gate(parts.journal.now) or forming(ask)):
            self._serve_gang(ask, gang)
            return None
        wanted = len(ask.indexes)
        with parts.planner.trial:
            spots = parts.planner.plan(ask, wanted, part=part)
        if spots:
            parts.runs.launch([(ask, spots)])
        if ask.line is line and (not spots or (len(spots) < wanted and not part)):
            return self._backfill_or_sleep(ask, line, fresh=True)
        return line.asks[0] if line.asks else None

    def _backfill_or_sleep(self, ask: Ask, line: Line, fresh: bool) -> Ask | None:
        """An ask behind this one may be short enough to borrow reserved room."""
        parts = self._parts
        if line.bounded and len(line.asks) > 1:
            parts.table.sync()
            window = parts.planner.backfill_window(ask)
            for behind in line.after(ask) if window >= 0 else ():
                if behind.span is not None and behind.span <= window:
                    return behind
        if fresh:
            parts.lines.sleep(line)
        line.hint = []
        return None

    def _serve_gang(self, ask: Ask, gang: Gang) -> None:
        parts, needs = self._parts, gang.needs()
        blocked = parts.filters.blocked(ask, by_queue=False)
        plan = None if blocked else parts.planner.plan_gang(needs)
        if plan:
            parts.runs.launch(plan)
        elif not blocked and parts.capabilities.exclusive_offers:
            self._gather(gang)
        for line in _lines_of(gang.members()):
            parts.lines.wake(line) if plan else parts.lines.sleep(line)

    def _gather(self, gang: Gang) -> None:
        """If it would fit with the offers that were just refused, those in hand wait for them."""
        parts = self._parts
        refused = ~parts.table.all_but(map(parts.table.node, parts.ledger.refused()))
        if np.any(refused) and (
            plan := parts.planner.plan_gang(gang.needs(), parts.table.offered | refused)
        ):
            parts.offers.keep(spot.node for _, spots in plan for spot in spots)
            parts.interest.state.wanted = True


def _lines_of(asks: Iterable[Ask]) -> list[Line]:
    return [ask.line for ask in asks if ask.line]
