"""One cycle: place what fits, reserve for what does not, and answer the offers."""

import heapq

from offerkit.core.asks import Ask
from offerkit.core.declines import Verdict
from offerkit.core.lines import Line
from offerkit.core.nodes import NodeState
from offerkit.core.parts import Parts
from offerkit.model.reasons import Reason


class Cycle:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._rules_seen = (0, 0)

    def run(self) -> None:
        parts = self._parts
        self._review()
        while True:
            self._place()
            parts.offers.accept(parts.attempts.launches)
            parts.attempts.launches = {}
            if not parts.offers.next_pools():
                parts.reservations.review(everything=False)
                if not parts.lines.stirred():
                    parts.reservations.reserve(parts.lines.joined)
                # A reservation that was displaced or ended has opened room.
                if not parts.lines.stirred():
                    break
        parts.reports.send(parts.lines.joined)
        parts.lines.joined = []
        self._answer(placing=True)

    def pause(self) -> None:
        """In place of a cycle, when nothing may be launched."""
        self._review()
        self._answer(placing=False)

    def _review(self) -> None:
        parts = self._parts
        parts.table.sync()
        parts.neighbours.trim()
        rules = (parts.table.version, parts.set_aside.changes)
        changed, self._rules_seen = rules != self._rules_seen, rules
        if changed:
            parts.lines.wake_all()
        if parts.lines.stirred():
            parts.reservations.room_changed()
        parts.reservations.review(everything=changed)

    def _place(self) -> None:
        """Serves the lines in order. One that does not fit blocks nothing behind it."""
        lines, table = self._parts.lines, self._parts.table
        heap: list[tuple[tuple[int, ...], Ask]] = []
        queued: set[Ask] = set()

        def push(line: Line) -> None:
            if line.asks and (ask := line.asks[0]) not in queued:
                queued.add(ask)
                heapq.heappush(heap, (ask.key, ask))

        while True:
            if lines.stirred():
                table.sync()
                for line in lines.due():
                    push(line)
            if not heap:
                return
            ask = heapq.heappop(heap)[1]
            queued.remove(ask)
            if (served := ask.line) and self._serve(ask, served):
                push(served)

    def _serve(self, ask: Ask, line: Line) -> bool:
        """Places as much of `ask` as fits. False when its line can get no further."""
        parts = self._parts
        if line.hint is not None and not parts.planner.might_fit(ask, line.hint):
            line.hint = []
            return False
        wanted = len(ask.indexes)
        spots = parts.planner.plan(ask, wanted)
        parts.planner.forget()
        if spots:
            parts.runs.launch(ask, spots)
        if len(spots) < wanted and ask.line is line:
            parts.lines.sleep(line)
        return len(spots) == wanted

    def _answer(self, placing: bool) -> None:
        parts = self._parts
        exclusive = parts.capabilities.exclusive_offers
        if exclusive:
            parts.interest.notice_lapses()
        parts.table.sync()
        parts.offers.decline_rest(parts.judge if placing else _paused)
        if exclusive:
            parts.interest.update(placing)
        parts.table.reopened, parts.lines.opened = set(), []


def _paused(node: NodeState) -> Verdict:
    return (Reason.PAUSED, None)
