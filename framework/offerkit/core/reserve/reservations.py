"""When an ask or a gang that does not fit yet reserves nodes, and when that ends."""

import heapq
from collections import defaultdict
from collections.abc import Mapping
from functools import partial

from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.pending.queue import PendingQueue
from offerkit.core.place.empty_fit import shortfall_on
from offerkit.core.place.gates import Gates
from offerkit.core.reserve.selection import Lacks, NodeSelector
from offerkit.core.state.asks import Ask
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.dirty import Dirty
from offerkit.core.state.gangs import forming
from offerkit.core.state.holds import Members, Rank, ReservationGroup
from offerkit.core.state.nodes import NO_ROW, NodeState
from offerkit.model.reservations import Reservation
from offerkit.model.state import State


def _rank(ask: Ask, large: bool) -> Rank:
    order = ask.order
    return Rank(order.negated_priority, not (large or forming(ask)), order.sequence, order.place)


class Reservations:
    def __init__(
        self, cluster: ClusterState, filters: Pipeline, gates: Gates, pending: PendingQueue
    ) -> None:
        self._cluster = cluster
        self._clock = cluster.clock
        self._holds = cluster.holds
        self._filters = filters
        self._gates = gates
        self._pending = pending
        self._selector = NodeSelector(cluster, filters, gates)
        self._cooldown_until: dict[str, float] = {}  # By ask, after its reservation timed out.
        self._far_reaching: set[ReservationGroup] = set()  # A change on any node may end these.
        self._disturbed: set[NodeState] = set()  # Since the last review.
        self._search = False  # Something happened that may allow a new reservation.
        self._unserved = False  # The last search left an ask without nodes.

    def dump(self, state: State) -> None:
        state.reservations = [group.records[node] for node, group in self._holds.reserved.items()]
        state.rested = self._cooldown_until

    def load(self, state: State, asks: Mapping[str, Ask]) -> None:
        """Takes up the stored reservations, and ends those of suspended asks."""
        by_lead: dict[str, list[Reservation]] = defaultdict(list)
        for record in state.reservations:
            by_lead[record.ask].append(record)
        for lead, records in by_lead.items():
            if not any(asks[key].suspended for r in records for key in (lead, *r.members)):
                node = self._cluster.table.ensure
                members = {node(r.node): [asks[key] for key in r.members] for r in records}
                self._hold(asks[lead], members, records)
            else:
                self._close(records, "withdrawn")
        self._cooldown_until = dict(state.rested)
        for key in state.rested.keys() - asks.keys():
            self._end_cooldown(key)

    # Ending

    def end(self, ask: Ask, outcome: str) -> None:
        """Ends the reservation of an ask or its gang, if there is one."""
        if not ask.pending:
            self.forget(ask)
        if group := self._holds.reservation_of(ask):
            self.release(group, outcome)

    def forget(self, ask: Ask) -> None:
        """Forgets when an ask that no longer waits would have reserved."""
        self._clock.timers.cancel(("reserve", ask.id))
        self._clock.renewals.cancel(("reserve", ask.id))
        self._end_cooldown(ask.id)

    def _end_cooldown(self, key: str) -> None:
        if self._cooldown_until.pop(key, None) is not None:
            self._cluster.outbox.note("rested", key, None)

    def release(self, group: ReservationGroup, outcome: str) -> None:
        self._close(list(group.records.values()), outcome)
        self._holds.unreserve(group)
        self._far_reaching.discard(group)
        self._clock.renewals.cancel(("reservation", group.lead.id))
        self._pending.update(group.lead)
        self._search = True

    def _close(self, records: list[Reservation], outcome: str) -> None:
        for record in records:
            record.end, record.outcome = self._clock.now, outcome
            self._cluster.outbox.record(record)

    def note(self, dirty: Dirty) -> None:
        self._disturbed |= dirty.disturbed
        if not dirty.changes.isdisjoint(self._filters.regrouped_by):
            for group in self._holds.reservations.values():
                self._note_reach(group)

    def _note_reach(self, group: ReservationGroup) -> None:
        if group.lead.gang or self._filters.reaches_far(group.lead):
            self._far_reaching.add(group)

    def review(self, everything: bool) -> None:
        """Ends the reservations whose node no longer passes, or that the cap no longer allows."""
        if not (everything or self._disturbed or self._far_reaching):
            return
        disturbed, self._disturbed = self._disturbed, set()
        touched = {node.reservation for node in disturbed} | self._far_reaching
        groups = self._holds.reservations.values()
        for group in list(groups):
            if (everything or group in touched) and not self._passes(group):
                self.release(group, "the node stopped passing")
        if everything:
            self._search = True
            for group in groups:
                group.rank = self._rank(group.lead)
                self._note_reach(group)
            most = self._selector.most() if self._cluster.settings.reservations.enabled else 0
            while len(self._holds.reserved) > most:
                self.release(max(groups, key=lambda group: group.rank), "over the cap")

    def _passes(self, group: ReservationGroup) -> bool:
        if self._gates.blocked(group.lead):
            return False
        masks = {ask: self._filters.passing(ask) for ask in dict(group.places())}
        return all(node.row != NO_ROW and masks[ask][node.row] for ask, node in group.places())

    def _time_out(self, group: ReservationGroup) -> None:
        """Renews a reservation whose nodes are emptying, or are known to. Any other cools down."""
        now, members = self._clock.now, group.members
        lacking = sum(shortfall_on(node, asks) for node, asks in members.items())
        nearer = lacking < sum(record.score for record in group.records.values())
        renew = self._passes(group) and (nearer or (group.met_by(now) or 0) > now)
        self.release(group, "timed out")
        if renew:
            self._begin(group.lead, members, group.whole)
            return
        gang, until = group.lead.gang, now + self._cluster.settings.reservations.delay
        for ask in gang.members() if gang else [group.lead]:
            self._cooldown_until[ask.id] = until
            self._cluster.outbox.note("rested", ask.id, until)

    # Beginning

    def retry_unserved(self) -> None:
        """Has the next `reserve` search again, if the last left an ask without nodes."""
        self._search |= self._unserved

    def reserve(self, joined: list[Ask]) -> None:
        """Gives the free slots to the asks that have waited long enough, best rank first."""
        if not self._cluster.settings.reservations.enabled:
            return
        for ask in joined:
            if ask.equivalents and not ask.reserving:
                self._search_when_due(ask)
        if self._search:
            self._unserved = False
            self._serve_candidates()
            self._search = False

    def _due(self, ask: Ask) -> float:
        delay = self._cluster.settings.reservations.delay
        return self._cooldown_until.get(ask.id) or ask.waiting_since + delay

    def _search_when_due(self, ask: Ask) -> None:
        if self._due(ask) <= self._clock.now:
            self._search = True
        else:
            timers = self._clock.renewals if ask.id in self._cooldown_until else self._clock.timers
            timers.set(("reserve", ask.id), self._due(ask), partial(self._fall_due, ask))

    def _fall_due(self, ask: Ask) -> None:
        if ask.equivalents and not self._search:
            self._search = self._selector.slots_for(self._rank(ask)) > 0

    def _rank(self, ask: Ask) -> Rank:
        return _rank(ask, self._filters.eligibility(ask.group.shape).large)

    def _serve_candidates(self) -> None:
        classes = [each for each in self._pending if each.possible and not each.asks[0].reserving]
        heap = [(_rank(each.asks[0], each.large), each.asks[0], each) for each in classes]
        heapq.heapify(heap)
        while heap and self._selector.slots_for(heap[0][0]):
            rank, ask, equivalents = heapq.heappop(heap)
            if self._due(ask) <= self._clock.now and not self._holds.reservation_of(ask):
                found = self._selector.select(ask, rank)
                if isinstance(found, Lacks):
                    self._unserved = True
                    if found is Lacks.SLOTS:
                        return  # Those behind the gang must not take the slots that it waits for.
                    continue  # The rest of its class would fare no better.
                for group in found.displaced:
                    self.release(group, "displaced")
                self._begin(ask, found.members, found.whole)
            if behind := next(equivalents.after(ask), None):
                heapq.heappush(heap, (_rank(behind, equivalents.large), behind, equivalents))

    def _begin(self, ask: Ask, members: Members, whole: bool) -> None:
        records, now = [], self._clock.now
        for node, asks in members.items():
            run, ids = asks[0].run.record, tuple(member.id for member in asks)
            where = (run.id, run.application.name, asks[0].group.name, node.name)
            records.append(Reservation(*where, now, shortfall_on(node, asks), ask.id, ids, whole))
            self._cluster.outbox.record(records[-1])
        self._hold(ask, members, records)

    def _hold(self, ask: Ask, members: Members, records: list[Reservation]) -> None:
        # Members that reserved alone are restored so, though their gang has since lost its minimum.
        owner = ask if ask.gang in self._holds.reservations else forming(ask) or ask
        group = ReservationGroup(ask, owner, self._rank(ask), members, records)
        self._holds.reserve(group)
        self._note_reach(group)
        self._pending.update(ask)
        until = records[0].start + self._cluster.settings.reservations.timeout
        self._clock.renewals.set(("reservation", ask.id), until, partial(self._time_out, group))
