"""The first gang in line, which reserves all that it needs whatever `max_fraction` says.

Gangs that cannot use each other's nodes are each first on their own.
"""

import math
from collections.abc import Callable, Collection, Iterable
from functools import cache, partial, reduce
from operator import or_

import numpy as np

from offerkit.core.place.budget import Budget
from offerkit.core.place.effort import Efforts, Purpose
from offerkit.core.place.gates import Gates
from offerkit.core.reserve.delays import Delays
from offerkit.core.reserve.groups import Groups
from offerkit.core.reserve.selection import NodeSelector, by_node
from offerkit.core.reserve.soonest import Bias, Soonest
from offerkit.core.state.asks import Ask, EquivalenceClass
from offerkit.core.state.attributes import Mask
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.gangs import Gang, forming
from offerkit.core.state.holds import Members, ReservationGroup
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.table import Costs

# Ages are a poor guide, and room that has been gathered is lost in a move.
_WORTH_A_GUESS = 0.5
_TIMEOUTS, _GROWTH, _LONGEST = 12, 4, 30 * 86400.0  # Of its patience.


class FirstGangs:
    def __init__(
        self,
        cluster: ClusterState,
        gates: Gates,
        efforts: Efforts,
        selector: NodeSelector,
        groups: Groups,
        delays: Delays,
    ) -> None:
        self._cluster = cluster
        self._holds = cluster.holds
        self._gates = gates
        self._efforts = efforts
        self._selector = selector
        self._groups = groups
        self._delays = delays

    def serve(self, classes: list[EquivalenceClass]) -> bool:
        """Makes gangs first, in this order. Returns whether any found no nodes."""
        tried: set[Gang] = set()
        closed: dict[object, Mask] = {}
        claimants = cache(partial(self._claimants, classes))
        unserved = False
        for equivalents in classes:
            if not equivalents.asks or (gang := forming(ask := equivalents.asks[0])) is None:
                continue
            own = self._holds.reservations.get(gang)
            if gang in tried or (own and own.first) or not self._delays.is_due(ask):
                continue
            # The first gangs that it must leave alone, and whether they leave it any node.
            ahead = tuple(g for g in self._holds.firsts if not self._outranks(ask, g, claimants))
            if (key := (ahead, ask.group.shape)) not in closed:
                turfs = [self._selector.turf(each.lead) for each in ahead]
                closed[key] = reduce(or_, turfs, ~self._selector.eligible(ask))
            if not closed[key].all() and not self._gates.filter_gate(ask):
                tried.add(gang)
                unserved |= not self._make_first(own.lead if own else ask, own, ahead)
        return unserved

    def priority_to_beat(self) -> int | None:
        """That of a first gang that could use every node, unless a guarantee may outrank it."""
        if self._cluster.queues.reach_out:
            return None
        everywhere = (g.lead for g in self._holds.firsts if self._selector.turf(g.lead).all())
        return max((lead.priority for lead in everywhere), default=None)

    def _outranks(
        self, ask: Ask, group: ReservationGroup, claimants: Callable[[], list[Ask]]
    ) -> bool:
        """Age alone does not: gathered room would be lost."""
        if owed := self._by_guarantee(ask, group.lead):
            return owed > 0  # It could evict the other as soon as that had started.
        now, turf = self._cluster.clock.now, self._selector.turf
        if not (ask.priority > group.lead.priority or ask.overtakes(group.lead, now)):
            return False
        # Or priorities and guarantees could pass the place round for ever.
        return not any(
            self._by_guarantee(other, ask) > 0 and (turf(other) & turf(ask)).any()
            for other in claimants()
        )

    def _by_guarantee(self, ask: Ask, rival: Ask) -> int:
        """1 if a guarantee is on the ask's side alone, -1 if on the rival's, or else 0."""
        return self._selector.is_owed(ask, rival) - self._selector.is_owed(rival, ask)

    def _claimants(self, classes: list[EquivalenceClass]) -> list[Ask]:
        """The gangs that may reserve, and for which some guarantee has room."""
        heads = (each.asks[0] for each in classes if each.asks and each.queue.reaches_out)
        due = (ask for ask in heads if forming(ask) and self._delays.is_due(ask))
        return [a for a in due if self._selector.is_owed(a) and self._selector.may_reserve(a)]

    def _make_first(
        self, ask: Ask, own: ReservationGroup | None, ahead: Collection[ReservationGroup]
    ) -> bool:
        if not self._selector.may_reserve(ask):
            return False
        soonest, usable = self._choices(ask, own, ahead)
        outcome = soonest.plan(usable, Budget(self._efforts.steps(ask, Purpose.RESERVING)))
        self._efforts.record(ask, Purpose.RESERVING, outcome.gave_up)
        if outcome.plan is None:
            return False
        members = by_node(outcome.plan)
        turf = self._selector.turf(ask)
        for other in list(self._holds.firsts):
            if other not in ahead and any(turf[node.row] for node in other.members):
                self._groups.release(other, "displaced")
        for other in list(self._holds.reservations.values()):
            if other is not own and other.lead.gang is ask.gang:  # From before it lost its minimum.
                self._groups.release(other, "moved")
        self._displace(members, own)
        if own:
            self._groups.move(own, members)
        else:
            self._groups.begin(ask, members, first=True, patience=self.patience(ask, members))
        return True

    def patience(self, ask: Ask, members: Members) -> float:
        """How long a gang's hold on these nodes may gain nothing before the gang stalls.

        It grows with each stall, so that work that ends is outlasted at last.
        """
        soonest = self._selector.soonest(ask, Bias(first=True, held=members))
        if (soonest.blocked_since(-math.inf) & soonest.held).any():
            return 0.0  # Nothing says that foreign work ever ends.
        stalled = self._delays.stalled(ask)
        outlasted = 0 if stalled is None else self._cluster.clock.now - stalled
        return max(self.least_patience(), min(_GROWTH * outlasted, _LONGEST))

    def least_patience(self) -> float:
        return _TIMEOUTS * self._cluster.settings.reservations.timeout

    def _choices(
        self, ask: Ask, own: ReservationGroup | None, ahead: Iterable[ReservationGroup]
    ) -> tuple[Soonest, Mask]:
        """It may take others' nodes, but not a higher priority's, and those ahead in line last."""
        now = self._cluster.clock.now
        turn = ask.turn(now)
        barred: list[NodeState] = []
        dear: list[NodeState] = []
        for other in self._holds.reservations.values():
            if other is not own and other.lead.priority > ask.priority:
                barred += other.members
            elif other is not own and not (other.rank.small or other.first):
                apart = other.lead.run.queue is not ask.run.queue
                dear += other.members if apart or other.lead.turn(now) < turn else ()
        # A queue that is behind must not lose what its last gang had gathered.
        gathered = self._groups.left if self._selector.is_contended() and not own else ()
        bias = Bias(first=True, held=own.members if own else (), gathered=gathered, dear=dear)
        soonest = self._selector.soonest(ask, bias)
        usable = ~self._cluster.table.columns.only(barred)
        for other in ahead:
            usable &= ~self._selector.turf(other.lead)
        if (stalled := self._delays.stalled(ask)) is not None:
            usable &= ~soonest.blocked_since(stalled)
        return soonest, usable

    def _displace(self, members: Members, own: ReservationGroup | None) -> None:
        for node in members:
            if node.reservation and node.reservation is not own:
                self._groups.release(node.reservation, "displaced")

    def follow(self, grown: Collection[NodeState], guess: bool) -> None:
        """Moves to nodes that will be free sooner: for sure, or with `guess` by far, by ages."""
        guess = guess and not self._selector.is_contended()
        for group in list(self._holds.firsts):
            others = [node for node in grown if node not in group.members]
            if others and group in self._holds.firsts:
                self._move(group, self._cluster.table.columns.only(others), guess)

    def _move(self, group: ReservationGroup, grown: Mask, guess: bool) -> None:
        ask = group.lead
        if not self._selector.may_move(ask):
            return
        soonest, usable = self._choices(ask, group, ())
        for other in self._holds.firsts:
            if other is not group:
                usable &= ~self._cluster.table.columns.only(other.members)
        held, left, sure = soonest.held, soonest.left, soonest.sure()
        last = left[held].max(initial=0)
        hopeful = grown & usable & soonest.open_to()
        if not (hopeful & (left < last * np.where(sure, 1, _WORTH_A_GUESS * guess))).any():
            return
        among = (usable & sure) | held
        pick = next(soonest.picks(among), None)
        guess = guess and bool((usable & ~among).any())
        guessed = next(soonest.picks(usable | held), None) if guess else None
        if guessed and guessed.left < _WORTH_A_GUESS * (pick.left if pick else last):
            among, pick = usable | held, guessed
        if pick and (pick.nodes != held).any() and pick.left <= last:
            members = by_node(soonest.plan(among, Budget()).plan or [])
            if members and _latest_first(left, members) < _latest_first(left, group.members):
                self._displace(members, group)
                self._groups.move(group, members)


def _latest_first(left: Costs, nodes: Iterable[NodeState]) -> list[float]:
    return sorted(left[[node.row for node in nodes]].tolist(), reverse=True)
