"""Beginning, moving and ending reservations, with their records. Others decide when."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial

from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.pending.queue import PendingQueue
from offerkit.core.place.shortfall import shortfall_on
from offerkit.core.state.asks import Ask
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.gangs import forming
from offerkit.core.state.holds import Members, Rank, ReservationGroup
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.slices import can_hold
from offerkit.model.reservations import Reservation
from offerkit.model.state import State


class Groups:
    def __init__(
        self,
        cluster: ClusterState,
        filters: Pipeline,
        pending: PendingQueue,
        on_time_out: Callable[[ReservationGroup], None],
    ) -> None:
        self._cluster = cluster
        self._clock = cluster.clock
        self._holds = cluster.holds
        self._filters = filters
        self._pending = pending
        self._on_time_out = on_time_out
        self.doubted: set[ReservationGroup] = set()  # Since the last review.
        self.far_reaching: set[ReservationGroup] = set()  # A change on any node may end these.
        self.left: set[NodeState] = set()  # By first gangs, in this cycle.
        self.search = False  # Something happened that may allow a new reservation.

    def dump(self, state: State) -> None:
        state.reservations = [group.records[node] for node, group in self._holds.reserved.items()]

    def load(self, state: State, asks: Mapping[str, Ask]) -> None:
        """Takes up the stored reservations, and ends those of asks that are suspended or gone."""
        by_lead: dict[str, list[Reservation]] = defaultdict(list)
        for record in state.reservations:
            by_lead[record.ask].append(record)
        for lead, records in by_lead.items():
            if all(can_hold(asks, key) for r in records for key in (lead, *r.members)):
                node = self._cluster.table.ensure
                members = {node(r.node): [asks[key] for key in r.members] for r in records}
                self._hold(asks[lead], members, records)
            else:
                self._close(records, "withdrawn")

    def rank(self, ask: Ask) -> Rank:
        large = self._filters.eligibility(ask.group.shape).large
        return Rank(
            -ask.priority, not (large or forming(ask)), ask.run.record.sequence, ask.order.place
        )

    def begin(
        self, ask: Ask, members: Members, first: bool = False, patience: float | None = None
    ) -> None:
        """With `first`, it takes no slots. It may gain nothing for `patience` seconds."""
        terms = (first, patience, self._yields_below(ask, members) if first else 0)
        self._hold(ask, members, [self._record(ask, *each, terms) for each in members.items()])

    def move(self, group: ReservationGroup, members: Members) -> None:
        """Makes a gang first, on these nodes. If any is new, its time counts from now."""
        kept = {n: r for n, r in group.records.items() if members.get(n) == group.members[n]}
        self._close([record for n, record in group.records.items() if n not in kept], "moved")
        self._let_go(group)
        terms = (True, group.patience, self._yields_below(group.lead, members))
        for record in kept.values():
            if (record.first, record.patience, record.yields_below) != terms:
                record.first, record.patience, record.yields_below = terms
                self._cluster.outbox.record(record)
        records = [kept.get(n) or self._record(group.lead, n, members[n], terms) for n in members]
        self._hold(group.lead, members, records)

    def _yields_below(self, lead: Ask, members: Members) -> int:
        """A row of gangs that leave others no nodes would starve them, so each passes them once."""
        cap = self._cluster.table.share_of_nodes(self._cluster.settings.reservations.max_fraction)
        if self._filters.eligibility(lead.group.shape).mask.sum() - len(members) >= cap:
            return 0
        passed = self._cluster.fairness.last_gang.get(lead.run.queue.path, 0)
        return min(int(passed), lead.run.record.sequence)

    def release(self, group: ReservationGroup, outcome: str) -> None:
        self._close(list(group.records.values()), outcome)
        self._let_go(group)
        self._pending.update(group.lead)

    def _record(
        self, lead: Ask, node: NodeState, asks: list[Ask], terms: tuple[bool, float | None, int]
    ) -> Reservation:
        run, ids = asks[0].run.record, tuple(member.id for member in asks)
        where = (run.id, run.application.name, asks[0].group.name, node.name)
        score = shortfall_on(node, asks, lead)
        record = Reservation(*where, self._clock.now, score, lead.id, ids, True, None, None, *terms)
        self._cluster.outbox.record(record)
        return record

    def _close(self, records: list[Reservation], outcome: str) -> None:
        for record in records:
            record.end, record.outcome = self._clock.now, outcome
            self._cluster.outbox.record(record)

    def _hold(self, ask: Ask, members: Members, records: list[Reservation]) -> None:
        # Members that reserved alone are restored so, though their gang has since lost its minimum.
        owner = ask if ask.gang in self._holds.reservations else forming(ask) or ask
        group = ReservationGroup(ask, owner, self.rank(ask), members, records)
        self._holds.reserve(group)
        self.doubted.add(group)  # Its first review finds what it must watch.
        self._pending.update(ask)
        until = group.since + self._cluster.settings.reservations.timeout
        self._clock.renewals.set(("reservation", ask.id), until, partial(self._on_time_out, group))

    def _let_go(self, group: ReservationGroup) -> None:
        self._holds.unreserve(group)
        self.left.update(group.members if group.first else ())
        self.far_reaching.discard(group)
        self._cluster.occupancy.watch(group)
        self._clock.renewals.cancel(("reservation", group.lead.id))
        self.search = True
