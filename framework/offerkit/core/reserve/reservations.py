"""When an ask or a gang that does not fit yet reserves nodes, and when that ends."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial

from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.pending.queue import PendingQueue
from offerkit.core.place.gates import Gates
from offerkit.core.place.shortfall import shortfall_on
from offerkit.core.reserve.delays import Delays
from offerkit.core.reserve.limits import LimitReservations
from offerkit.core.reserve.selection import Lacks, NodeSelector
from offerkit.core.state.asks import Ask, EquivalenceClass
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.dirty import Change, Dirty
from offerkit.core.state.gangs import Gang, forming
from offerkit.core.state.holds import Members, Rank, ReservationGroup
from offerkit.core.state.nodes import NodeState
from offerkit.model.reservations import Reservation
from offerkit.model.state import State

_Candidates = list[tuple[Rank, Ask, EquivalenceClass]]  # A heap.


def _rank(ask: Ask, large: bool) -> Rank:
    order = ask.order
    return Rank(order.negated_priority, not (large or forming(ask)), order.sequence, order.place)


def _top_up(heap: _Candidates, upcoming: Iterator[EquivalenceClass]) -> bool:
    """Adds classes as far as one that no later one can beat. Returns whether the heap has any."""
    for each in upcoming:
        if each.asks:
            heapq.heappush(heap, (_rank(each.asks[0], each.large), each.asks[0], each))
            if not each.gang or each.gang.is_forming():
                break
    return bool(heap)


class Reservations:
    def __init__(
        self,
        cluster: ClusterState,
        filters: Pipeline,
        gates: Gates,
        pending: PendingQueue,
        selector: NodeSelector,
    ) -> None:
        self._cluster = cluster
        self._clock = cluster.clock
        self._holds = cluster.holds
        self._filters = filters
        self._gates = gates
        self._pending = pending
        self._selector = selector
        self._delays = Delays(cluster, self._fall_due)
        self.limits = LimitReservations(cluster, gates, pending, selector, self._delays)
        self._far_reaching: set[ReservationGroup] = set()  # A change on any node may end these.
        # Since the last review: the nodes that changed, and the groups that a change may concern.
        self._disturbed: set[NodeState] = set()
        self._doubted: set[ReservationGroup] = set()
        self._search = False  # Something happened that may allow a new reservation.
        self._unserved = False  # The last search left an ask without nodes.
        self._news = False  # Since then, more has happened than that offers came round again.

    def dump(self, state: State) -> None:
        state.reservations = [group.records[node] for node, group in self._holds.reserved.items()]
        self._delays.dump(state)
        self.limits.dump(state)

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
        self._delays.load(state, asks)
        self.limits.load(state, asks)

    # Ending

    def end(self, ask: Ask, outcome: str) -> None:
        """Ends the reservation of an ask or its gang, if there is one."""
        if not ask.pending:
            self.forget(ask)
        self.limits.end(ask)
        if group := self._holds.reservation_of(ask):
            self.release(group, outcome)

    def forget(self, ask: Ask) -> None:
        """Forgets when an ask that no longer waits would have reserved."""
        self._delays.forget(ask)

    def follow(self, gang: Gang, ask: Ask) -> None:
        """Takes in a change of one member, and ends a reservation for one that is lost."""
        self.limits.touch(ask.run.queue)
        if group := self._holds.reservations.get(gang):
            held = ask is group.lead or ask in group.asks
            if not gang.is_forming() or (held and not gang.wants(ask)):
                self.release(group, "withdrawn")
            elif gang.gate(self._clock.now):
                self._doubted.add(group)

    def release(self, group: ReservationGroup, outcome: str) -> None:
        self._close(list(group.records.values()), outcome)
        self._holds.unreserve(group)
        self._far_reaching.discard(group)
        self._cluster.occupancy.watch(group)
        self._clock.renewals.cancel(("reservation", group.lead.id))
        self._pending.update(group.lead)
        self._search = True

    def _close(self, records: list[Reservation], outcome: str) -> None:
        for record in records:
            record.end, record.outcome = self._clock.now, outcome
            self._cluster.outbox.record(record)

    def note(self, dirty: Dirty) -> None:
        self._disturbed |= dirty.disturbed
        self._news |= bool(dirty.changes or dirty.watchers or dirty.joined)
        self._search |= self._unserved and Change.EFFORT in dirty.changes
        for queue in (*dirty.eased, *dirty.charged, *(ask.run.queue for ask in dirty.joined)):
            self.limits.touch(queue)
        if not self._holds.reservations:
            return
        groups = self._holds.reservations.values()
        self._doubted.update(each for each in dirty.watchers if isinstance(each, ReservationGroup))
        selected = self._pending.selected_by(dirty.terms) if dirty.terms else ()
        self._doubted.update(filter(None, map(self._holds.reservation_of, selected)))
        if (
            dirty.changes & self._filters.regrouped_by - {Change.REPULSION}
            or Change.VOLUMES in dirty.changes
        ):
            self._doubted.update(groups)
        if dirty.charged:
            self._doubted.update(g for g in groups if g.lead.run.queue.limited_by in dirty.charged)

    def review(self, everything: bool) -> None:
        """Ends the reservations whose node no longer passes, or that the cap no longer allows."""
        self.limits.review(everything)
        if not (everything or self._disturbed or self._doubted or self._far_reaching):
            return
        groups = self._holds.reservations.values()
        doubted = set(groups) if everything else self._doubted | self._far_reaching
        failed = {
            g for g in doubted if self._holds.reservations.get(g.owner) is g and not self._passes(g)
        }
        for node in self._disturbed:
            if (group := node.reservation) and group not in doubted:
                places = ((ask, node) for ask in group.members[node])
                failed.update(() if self._selector.each_passes(places) else [group])
        self._disturbed, self._doubted = set(), set()
        for group in [group for group in groups if group in failed] if failed else ():
            self.release(group, "the node stopped passing")
        if everything:
            self._search = True
            for group in groups:
                self._holds.rerank(group, self._rank(group.lead))
            most = self._selector.most() if self._cluster.settings.reservations.enabled else 0
            while len(self._holds.reserved) > most:
                self.release(max(groups, key=lambda group: group.rank), "over the cap")

    def _passes(self, group: ReservationGroup) -> bool:
        """Checks all of a reservation, and has it watch what that rests on."""
        lead, selector, occupancy = group.lead, self._selector, self._cluster.occupancy
        occupancy.read.clear()
        if self._gates.blocked(lead) or not selector.each_passes(group.places()):
            return False
        if group.owner is lead.gang and selector.has_joint_rules(lead):
            places = list(group.places())
            if not (selector.all_pass(lead, places) if group.whole else selector.might_fit(lead)):
                return False
        occupancy.watch(group, occupancy.read)
        if any(map(self._filters.reaches_far, group.asks)):
            self._far_reaching.add(group)
        return True

    def _time_out(self, group: ReservationGroup) -> None:
        """Renews a reservation whose nodes are emptying, or are known to. Any other cools down."""
        now, members = self._clock.now, group.members
        lacking = sum(shortfall_on(node, asks) for node, asks in members.items())
        nearer = lacking < sum(record.score for record in group.records.values())
        renew = self._passes(group) and (nearer or (group.met_by(now) or 0) > now)
        self.release(group, "timed out")
        if renew:
            self._begin(group.lead, members, group.whole)
        else:
            self.limits.end(group.lead)
            self._delays.cool_down(group.lead)

    # Beginning

    def retry_unserved(self) -> None:
        """Has the next `reserve` search again, if the last left an ask without nodes."""
        self._search |= self._unserved and self._news

    def reserve(self, joined: list[Ask]) -> None:
        """Gives the free slots to the asks that have waited long enough, best rank first."""
        if not self._cluster.settings.reservations.enabled:
            return
        for ask in joined:
            if ask.equivalents and not ask.reserving:
                if self._delays.is_due(ask):
                    self._search = True
                else:
                    self._delays.await_due(ask)
        self.limits.reserve()
        if self._search:
            self._unserved = self._news = False
            self._serve_candidates()
            self._search = False

    def _fall_due(self, ask: Ask) -> None:
        self.limits.touch(ask.run.queue)
        if ask.equivalents and not self._search:
            self._search = self._selector.slots_for(self._rank(ask)) > 0

    def _rank(self, ask: Ask) -> Rank:
        return _rank(ask, self._filters.eligibility(ask.group.shape).large)

    def _serve_candidates(self) -> None:
        best = Rank(-max(self._pending.priorities, default=0), False, 0, 0)
        if not self._selector.slots_for(best):
            return
        upcoming = iter(self._pending.heads.to_reserve())
        heap: _Candidates = []
        tried: set[Gang] = set()
        while _top_up(heap, upcoming) and self._selector.slots_for(heap[0][0]):
            rank, ask, equivalents = heapq.heappop(heap)
            if (gang := forming(ask)) and (gang in tried or gang in self._holds.reservations):
                continue
            if self._delays.is_due(ask) and not self._holds.reservation_of(ask):
                if gang and not self._filters.gate(ask):
                    tried.add(gang)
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
        self._doubted.add(group)  # Its first review finds what it must watch.
        self._pending.update(ask)
        until = records[0].start + self._cluster.settings.reservations.timeout
        self._clock.renewals.set(("reservation", ask.id), until, partial(self._time_out, group))
