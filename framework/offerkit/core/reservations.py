"""Holding room on nodes for an ask or a gang that does not fit yet."""

import heapq
from functools import partial
from itertools import islice

from offerkit.core.asks import Ask, total_of
from offerkit.core.claims import Claim, Cover, Hold, Rank, cover, largest_first, score, soonest
from offerkit.core.filters import Filters
from offerkit.core.gangs import forming, needs_of
from offerkit.core.journal import Journal
from offerkit.core.lines import Line, Lines
from offerkit.core.nodes import NO_ROW, NodeState
from offerkit.core.promises import holders_for
from offerkit.core.table import Mask, NodeTable
from offerkit.model.reservations import Reservation
from offerkit.model.settings import ReservationSettings


def _rank(ask: Ask, large: bool) -> Rank:
    """Small asks find gaps by themselves, so scarce slots go to large ones and gangs first."""
    return (ask.key[0], not (large or forming(ask)), *ask.key[2:])


class Reservations:
    def __init__(
        self,
        journal: Journal,
        table: NodeTable,
        filters: Filters,
        lines: Lines,
        settings: ReservationSettings,
    ) -> None:
        self._journal = journal
        self._table = table
        self._filters = filters
        self._lines = lines
        self.settings = settings
        self.holds: dict[str, Hold] = {}  # By node.
        self.claims: dict[object, Claim] = {}  # By ask or gang.
        self.rested: dict[str, float] = {}  # When each ask may reserve again after a timeout.
        self._far_reaching: set[Claim] = set()  # A change on any node may end these.
        self._search = False  # Something happened that may allow a new reservation.
        self._unserved = False  # The last search left an ask without a candidate node.

    def claim_of(self, ask: Ask) -> Claim | None:
        return self.claims.get(ask) or self.claims.get(ask.gang) if self.claims else None

    def room_changed(self) -> None:
        self._search |= self._unserved

    def end(self, ask: Ask, outcome: str) -> None:
        if not ask.indexes:
            self._journal.timers.cancel(("reserve", ask.id))
            self._journal.renewals.cancel(("reserve", ask.id))
            self.rested.pop(ask.id, None)
        if claim := self.claim_of(ask):
            self.release(claim, outcome)

    def release(self, claim: Claim, outcome: str) -> None:
        for hold in claim.holds:
            hold.record.end, hold.record.outcome = self._journal.now, outcome
            self._journal.record(hold.record)
            hold.node.hold = None
            del self.holds[hold.node.name]
            self._table.reopen(hold.node)
        del self.claims[claim.owner]
        self._far_reaching.discard(claim)
        self._journal.renewals.cancel(("reservation", claim.lead.id))
        claim.lead.reserving = False
        self._lines.update(claim.lead)
        self._search = True

    def review(self, everything: bool) -> None:
        """Ends the reservations whose node no longer passes, or that the cap no longer allows."""
        self._table.sync()
        disturbed, self._table.disturbed = self._table.disturbed, set()
        touched = {node.hold.claim for node in disturbed if node.hold} | self._far_reaching
        if self._filters.neighbours.repels:
            signature = self._filters.neighbours.signature
            touched.update(claim for claim in self.claims.values() if signature(claim.lead))
        for claim in list(self.claims.values()) if touched or everything else ():
            if (everything or claim in touched) and not self._passes(claim):
                self.release(claim, "the node stopped passing")
        if everything:
            self._search = True
            for claim in self.claims.values():
                claim.rank = self._rank(claim.lead)
                self._note_reach(claim)
            while len(self.holds) > (self._most() if self.settings.enabled else 0):
                self.release(
                    max(self.claims.values(), key=lambda claim: claim.rank), "over the cap"
                )

    def _note_reach(self, claim: Claim) -> None:
        if self._filters.can_change_elsewhere(claim.lead):
            self._far_reaching.add(claim)

    def _passes(self, claim: Claim) -> bool:
        if self._filters.blocked(claim.lead):
            return False
        masks = {
            ask: self._filters.passing(ask) for hold in claim.holds for ask in set(hold.members)
        }
        return all(
            h.node.row != NO_ROW and all(masks[a][h.node.row] for a in h.members)
            for h in claim.holds
        )

    def reserve(self, joined: list[Ask]) -> None:
        """Gives the free slots to the asks that have waited long enough, best rank first."""
        if not self.settings.enabled:
            return
        for ask in joined:
            if ask.line and not ask.reserving:
                self._search_at(ask)
        if self._search:
            self._unserved = False
            self._serve_candidates()
            self._search = False

    def _due(self, ask: Ask) -> float:
        return self.rested.get(ask.id) or ask.since + self.settings.delay

    def _search_at(self, ask: Ask) -> None:
        if self._due(ask) <= self._journal.now:
            self._search = True
        else:
            timers = self._journal.renewals if ask.id in self.rested else self._journal.timers
            timers.set(("reserve", ask.id), self._due(ask), partial(self._matured, ask))

    def _matured(self, ask: Ask) -> None:
        if ask.line and not self._search:
            self._search = self._slots_for(self._rank(ask)) > 0

    def _serve_candidates(self) -> None:
        lines = [line for line in self._lines if line.possible and not line.asks[0].reserving]
        heap = [(_rank(line.asks[0], line.large), line.asks[0], line) for line in lines]
        heapq.heapify(heap)
        while heap and self._slots_for(heap[0][0]):
            rank, ask, line = heapq.heappop(heap)
            if self._due(ask) <= self._journal.now and not self.claim_of(ask):
                served = self._reserve_for(ask, rank)
                self._unserved |= not served
                if served is None:
                    return  # A gang waits for slots, and those behind it must not take them.
                if not served:
                    continue  # The rest of its line would fare no better.
            self._push_next(heap, ask, line)

    def _push_next(self, heap: list[tuple[Rank, Ask, Line]], ask: Ask, line: Line) -> None:
        if behind := next(line.after(ask), None):
            heapq.heappush(heap, (_rank(behind, line.large), behind, line))

    def _most(self) -> int:
        return self._table.share_of_nodes(self.settings.max_fraction)

    def _rank(self, ask: Ask) -> Rank:
        return _rank(ask, self._filters.eligibility(ask).large)

    def _weaker(self, rank: Rank) -> list[Claim]:
        """Weakest first. Age alone displaces nobody: gathered room would be wasted."""
        weaker = [claim for claim in self.claims.values() if claim.rank[:2] > rank[:2]]
        return sorted(weaker, key=lambda claim: claim.rank, reverse=True)

    def _slots_for(self, rank: Rank) -> int:
        return (
            self._most() - len(self.holds) + sum(len(claim.holds) for claim in self._weaker(rank))
        )

    def _reserve_for(self, ask: Ask, rank: Rank) -> bool | None:
        """A gang reserves all that it needs or all that the cap allows, so no two can deadlock."""
        needs = largest_first(needs_of(ask), self._filters.queues.totals())
        if self._filters.blocked(ask) or any(holders_for(member) for member, _ in needs):
            return False
        if ask.run.queue.limited and ask.run.queue.refusal(ask.run, total_of(needs)):
            return False
        passing = {member: self._filters.passing(member) for member, _ in needs}
        usable, free = ~self._table.reserved, self._most() - len(self.holds)
        weaker, displaced = self._weaker(rank), []
        while True:
            chosen = cover(self._table, needs, _within(passing, usable)) if free else None
            if chosen and min(len(chosen), self._most()) <= free:
                break
            if not weaker or (free and not chosen and not forming(ask)):
                return None if forming(ask) and cover(self._table, needs, passing) else False
            displaced.append(weaker.pop(0))
            usable[[hold.node.row for hold in displaced[-1].holds]] = True
            free += len(displaced[-1].holds)
        if self._filters.eligibility(ask).large and not forming(ask):
            chosen = soonest(self._table, ask, passing[ask] & usable, self._journal.now) or chosen
        for claim in displaced:
            self.release(claim, "displaced")
        self._begin(ask, dict(islice(chosen.items(), free)), len(chosen) <= free)
        return True

    def _begin(self, ask: Ask, chosen: Cover, whole: bool) -> None:
        self._table.sync()
        holds = []
        for node, members in chosen.items():
            run, ids = members[0].run.record, tuple(member.id for member in members)
            where = (run.id, run.application.name, members[0].group.name, node.name)
            record = Reservation(
                *where, self._journal.now, score(node, members), ask.id, ids, whole
            )
            self._journal.record(record)
            holds.append((node, members, record))
        self.resume(ask, holds)

    def resume(self, ask: Ask, holds: list[tuple[NodeState, list[Ask], Reservation]]) -> None:
        first = holds[0][2]
        # Members that reserved alone are restored so, though their gang has since lost its minimum.
        owner = ask if ask.gang in self.claims else forming(ask) or ask
        claim = Claim(ask, owner, self._rank(ask), first.whole)
        for node, members, record in holds:
            node.hold = self.holds[node.name] = Hold(claim, node, members, record)
            claim.holds.append(node.hold)
            self._table.reopen(node)
        self.claims[claim.owner], ask.reserving = claim, True
        self._note_reach(claim)
        self._lines.update(ask)
        until = first.start + self.settings.timeout
        self._journal.renewals.set(("reservation", ask.id), until, partial(self._time_out, claim))

    def _time_out(self, claim: Claim) -> None:
        self._table.sync()
        holds, now = claim.holds, self._journal.now
        nearer = sum(score(h.node, h.members) for h in holds) < sum(h.record.score for h in holds)
        # Letting go of nodes that are emptying, or are known to, would starve the ask.
        renew = self._passes(claim) and (nearer or (claim.met_by(now) or 0) > now)
        self.release(claim, "timed out")
        if renew:
            self._begin(claim.lead, {hold.node: hold.members for hold in holds}, claim.whole)
        else:
            gang = claim.lead.gang
            for ask in gang.members() if gang else [claim.lead]:
                self.rested[ask.id] = now + self.settings.delay


def _within(masks: dict[Ask, Mask], usable: Mask) -> dict[Ask, Mask]:
    return {ask: mask & usable for ask, mask in masks.items()}
