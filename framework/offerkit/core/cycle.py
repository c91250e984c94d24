"""One cycle: place what fits, reserve for what does not, and answer the offers."""

from offerkit.core.declines import Verdict
from offerkit.core.nodes import NO_ROW, NodeState
from offerkit.core.parts import Parts
from offerkit.core.turns import Turns
from offerkit.model.reasons import Reason


class Cycle:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._turns = Turns(parts)
        self._rules_seen: object = None

    def run(self) -> None:
        parts = self._parts
        self._review()
        while True:
            self._turns.place()
            parts.preemption.changed |= bool(parts.attempts.launches)
            parts.offers.accept(parts.attempts.launches)
            parts.attempts.launches = {}
            if not parts.offers.next_pools():
                parts.reservations.review(everything=False)
                if not parts.lines.stirred():
                    parts.preemption.run()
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
        parts.planner.policy.prepare()
        parts.preemption.changed |= parts.journal.has_records
        rules = (parts.table.version, parts.set_aside.changes, parts.reloads)
        changed, self._rules_seen = rules != self._rules_seen, rules
        if changed:
            parts.preemption.changed = True
            parts.recount()
            # Their shares are of the cluster's totals.
            parts.queues.reranked.update(
                (r, None) for r in parts.runs.by_id.values() if r.queue.fair
            )
            parts.lines.wake_all()
            self._drop_broken_promises()
        if parts.lines.stirred():
            parts.reservations.room_changed()
        parts.reservations.review(everything=changed)

    def _drop_broken_promises(self) -> None:
        parts = self._parts
        for ask in list(parts.promises.records):
            mask = parts.filters.eligibility(ask).mask
            if not all(node.row != NO_ROW and mask[node.row] for node in ask.promised):
                parts.promises.drop(ask)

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


def _paused(nodes: list[NodeState]) -> list[Verdict]:
    return [(Reason.PAUSED, None)] * len(nodes)
