"""The one registry of room that is held for an ask. `reserve` decides what is held, and how long.

              counts against the queue    can be lent    takes a slot    ends
reservation   no                          yes            mostly          renewed while it empties
nomination    yes                         no             no              at a deadline

A reservation of a place under a queue's limits is in `limit_holds`.
"""

import math
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from offerkit.core.state.accounts import Accounts
from offerkit.core.state.asks import Allocation, Ask
from offerkit.core.state.clashes import has_rules
from offerkit.core.state.gangs import Gang, forming
from offerkit.core.state.limit_holds import holds_of
from offerkit.core.state.nodes import NodeState
from offerkit.model.reservations import Promise, Reservation
from offerkit.model.runs import RunState

Members = dict[NodeState, list[Ask]]  # One entry in a list for each executor.


class Rank(NamedTuple):
    """Who gets a slot for a reservation. The lowest goes first."""

    negated_priority: int
    small: bool  # Small asks find gaps by themselves, so large ones and gangs go first.
    sequence: int
    place: int

    def displaces(self, other: "Rank") -> bool:
        """Whether it may take the other's slot. Age alone does not: gathered room would be lost."""
        return (self.negated_priority, self.small) < (other.negated_priority, other.small)


class Hold(ABC):
    """Room on some nodes that is kept for `lead`, or for the gang that it leads."""

    lead: Ask

    @abstractmethod
    def places(self) -> Iterator[tuple[Ask, NodeState]]:
        """The ask and the node of each executor that room is held for."""

    def node_names(self) -> list[str]:
        return sorted({node.name for _, node in self.places()})


class Nomination(Hold):
    """Room that is an ask's for certain: freed by its preemption, or declared for later pods."""

    def __init__(self, lead: Ask, nodes: list[NodeState], until: float) -> None:
        self.lead = lead
        self.nodes = nodes  # One entry for each executor.
        self.record = Promise(lead.id, (), until)

    def places(self) -> Iterator[tuple[Ask, NodeState]]:
        return ((self.lead, node) for node in self.nodes)


class ReservationGroup(Hold):
    """The reservations of one ask, or of one gang: one on each node."""

    def __init__(
        self,
        lead: Ask,
        owner: Ask | Gang,
        rank: Rank,
        members: Members,
        records: list[Reservation],
    ) -> None:
        self.lead = lead
        self.owner = owner
        self.rank = rank
        self.members = members
        self.records = dict(zip(members, records, strict=True))
        self.whole, self.first = records[0].whole, records[0].first
        self.patience, self.yields_below = records[0].patience, records[0].yields_below
        self.since = max(record.start for record in records)  # When it began, or last moved.
        # For each node: its revision, the time then if the answer rests on that, and `room_by`,
        # or -inf if it has its room.
        self._room_by: dict[NodeState, tuple[int, float | None, float | None]] = {}
        self.asks = {ask for asks in members.values() for ask in asks}
        self.kinds = list({(a.group.name, a.group.shape): a for a, _ in self.places()}.values())
        self.has_rules = any(map(has_rules, self.kinds))
        self.clashing: list[Allocation] = []  # Its rules wait for these to end. `reserve` keeps it.

    def places(self) -> Iterator[tuple[Ask, NodeState]]:
        return ((ask, node) for node, asks in self.members.items() for ask in asks)

    def met_by(self, now: float) -> float | None:
        """When every node will have its room at the latest, if run times say so."""
        if not self.whole:
            return None
        ends = [each.ends_by(now) for each in self.clashing]
        if None in ends:
            return None
        latest = max(filter(None, ends), default=-math.inf)
        for node in self.members:
            known = self._room_by.get(node)
            if known is None or known[0] != node.revision or known[1] not in (None, now):
                known = self._room_by[node] = (node.revision, *self._time_on(node, now))
            if (time := known[2]) is None:
                return None
            latest = max(latest, now if time == -math.inf else time)
        return latest

    def _time_on(self, node: NodeState, now: float) -> tuple[float | None, float | None]:
        if self.has_room_on(node):
            return None, -math.inf
        # The run time of an attempt that has yet to start counts from now.
        starting = any(each.attempt.running_since is None for each in node.allocations.values())
        time = room_by(node, self.members[node], now, node.borrowers(self.lead))
        return now if starting else None, time

    def has_room_on(self, node: NodeState) -> bool:
        """Whether one of its nodes has its room, but for its borrowers."""
        return _has_room(node, self.members[node], node.borrowers(self.lead))

    def is_met(self) -> bool:
        return all(map(self.has_room_on, self.members))

    def yields_to(self, ask: Ask, now: float) -> bool:
        """Whether the room is the ask's own, or the ask goes before the holder in their queue."""
        if self.owner is ask or self.owner is ask.gang:
            return True
        # A member may have reserved alone, before its gang lost its minimum.
        if ask.gang and ask.gang is self.lead.gang and ask.gang.is_forming():
            return True
        lead, run = self.lead, ask.run
        if run.queue is not lead.run.queue or ask.priority != lead.priority:
            return run.queue is lead.run.queue and ask.priority > lead.priority
        if run.queue.short_first:
            return ask.overtakes(lead, now)
        if run.record.sequence >= self.yields_below:
            return False
        return run.record.state is RunState.PENDING or (ask.was_recalled and not run.on_nodes)

    def usable_by(self, ask: Ask, now: float) -> bool:
        """Whether it yields to the ask, or the ask will have ended before it is met (backfill)."""
        if self.yields_to(ask, now):
            return True
        time = ask.max_hold_time
        return time is not None and now + time <= (self.met_by(now) or -1)


def _has_room(node: NodeState, members: list[Ask], gone: Sequence[Allocation]) -> bool:
    # A gang's first backfilling member must not shut the window for the next.
    capacity = node.available_without(gone, planned=False)
    return capacity.try_take_all([ask.demand for ask in members])


def room_by(
    node: NodeState, members: list[Ask], now: float, gone: Sequence[Allocation] = ()
) -> float | None:
    """When the node will have room for these at the latest, if run times say so."""
    timed = ((a.ends_by(now), key, a) for key, a in node.allocations.items() if a not in gone)
    ends = sorted((end, key, each) for end, key, each in timed if end is not None)

    def has_room(count: int) -> bool:
        return _has_room(node, members, [*gone, *(each for _, _, each in ends[:count])])

    count = bisect_left(range(len(ends) + 1), True, key=has_room)
    return None if count > len(ends) else ends[count - 1][0] if count else now


def nominations_for(ask: Ask) -> list[Nomination]:
    """The nominations that `ask` may use: its own, and its stand-ins'."""
    gang = ask.gang
    holders = (ask, *gang.stand_ins(ask)) if gang else (ask,)
    return [holder.nomination for holder in holders if holder.nomination]


class Holds:
    def __init__(self, accounts: Accounts) -> None:
        self._accounts = accounts
        self.reservations: dict[object, ReservationGroup] = {}  # By owner.
        self.reserved: dict[NodeState, ReservationGroup] = {}
        self.nominations: dict[Ask, Nomination] = {}
        self.firsts: dict[ReservationGroup, None] = {}  # Those that take no slots.
        self.firsts_with_rules = self.slots_taken = 0
        self._slots: Counter[tuple[int, bool]] = Counter()  # By what `Rank.displaces` compares.

    @property
    def first_nodes(self) -> int:
        """How many nodes the first gangs hold."""
        return sum(len(group.members) for group in self.firsts)

    def weaker(self, rank: Rank) -> int:
        """How many reserved nodes this rank may take from others."""
        own = (rank.negated_priority, rank.small)
        return sum(nodes for theirs, nodes in self._slots.items() if own < theirs)

    def _count(self, group: ReservationGroup, sign: int) -> None:
        if group.first:
            self.firsts.setdefault(group) if sign > 0 else self.firsts.pop(group)
            self.firsts_with_rules += sign * group.has_rules
            self._accounts.follow_first(group)
            return
        key = (group.rank.negated_priority, group.rank.small)
        self.slots_taken += sign * len(group.members)
        self._slots[key] += sign * len(group.members)
        if not self._slots[key]:
            del self._slots[key]

    def rerank(self, group: ReservationGroup, rank: Rank) -> None:
        self._count(group, -1)
        group.rank = rank
        self._count(group, 1)

    def reservation_of(self, ask: Ask) -> ReservationGroup | None:
        groups = self.reservations
        return groups.get(ask) or groups.get(ask.gang) if groups else None

    def nominated_and_reserved(self, ask: Ask) -> list[NodeState]:
        """The reserved nodes whose room `ask` may take, since some is nominated for it."""
        nominations = nominations_for(ask)
        if self.reserved and (gang := forming(ask)):
            # The planner lets its members swap places.
            nominations += (each for lead, each in self.nominations.items() if lead.gang is gang)
        return [node for each in nominations for node in each.nodes if node.reservation]

    def of(self, ask: Ask) -> Hold | None:
        """The surest room that is held for an ask."""
        return ask.nomination or self.reservation_of(ask)

    def on(self, node: NodeState) -> Sequence[Ask]:
        """The executors that the surest held room on a node is for."""
        return node.nominated or (node.reservation.members[node] if node.reservation else [])

    def reserve(self, group: ReservationGroup) -> None:
        self.reservations[group.owner], group.lead.reserving = group, True
        self._count(group, 1)
        for node in group.members:
            self.reserved[node] = group
            self._accounts.set_reservation(node, group)

    def unreserve(self, group: ReservationGroup) -> None:
        del self.reservations[group.owner]
        group.lead.reserving = False
        self._count(group, -1)
        for node in group.members:
            del self.reserved[node]
            self._accounts.set_reservation(node, None)

    @contextmanager
    def lending(self, ask: Ask, variant: Ask, under_limits: bool) -> Iterator[None]:
        """Lets a variant of an ask stand as the owner of its reservations, while it is tried.

        Without `under_limits`, the places under its queue's limits count as another's.
        """
        held = (self.reservation_of(ask), *holds_of(ask))
        owners = {hold: hold.owner for hold in held if hold}
        try:
            for hold in owners:
                hold.owner = variant.gang or variant
                if not (under_limits or isinstance(hold, ReservationGroup)):
                    hold.owner = None
            yield
        finally:
            for hold, owner in owners.items():
                hold.owner = owner

    def nominate(self, nomination: Nomination) -> None:
        ask = nomination.lead
        self.nominations[ask] = ask.nomination = nomination
        for node in nomination.nodes:
            self._accounts.nominate(ask, node, 1)

    def shrink(self, nomination: Nomination, node: NodeState) -> None:
        """Lets go of one executor's room on a node, and of the nomination with its last."""
        ask = nomination.lead
        nomination.nodes.remove(node)
        self._accounts.nominate(ask, node, -1)
        if not nomination.nodes:
            ask.nomination = None
            del self.nominations[ask]
