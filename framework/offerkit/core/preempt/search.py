"""Finding the evictions that would start an ask, and no more than it needs."""

from collections.abc import Collection

from offerkit.core.lifecycle.attempts import Attempts
from offerkit.core.place.budget import FIRST_BUDGET, Budget
from offerkit.core.place.free import FreeRoom
from offerkit.core.place.goal import Goals, places_of
from offerkit.core.place.planner import Planner
from offerkit.core.preempt.evictable import Evictable
from offerkit.core.preempt.evicting import EvictingView
from offerkit.core.preempt.pieces import Bar, Pieces
from offerkit.core.preempt.recent import RecentEvictions
from offerkit.core.preempt.seats import full_levels
from offerkit.core.preempt.sparing import Eviction, Sparing
from offerkit.core.state.asks import Ask
from offerkit.core.state.attributes import Mask
from offerkit.core.state.gangs import forming
from offerkit.core.state.holds import ReservationGroup

_AT_ONCE = 1000  # Executors of an ask that is no gang.


class Round:
    """The searches of one moment, in a transaction in which all that is being stopped is gone."""

    def __init__(
        self, free: FreeRoom, goals: Goals, attempts: Attempts, recent: RecentEvictions
    ) -> None:
        self._cluster = cluster = free.cluster
        self._free = free
        self._goals = goals
        self._transaction = free.transaction()
        self.pieces = Pieces(cluster, attempts, recent)
        self._evictable = Evictable(cluster, self.pieces)
        self._open: dict[object, Mask] = {}

    def __enter__(self) -> "Round":
        self._transaction.remove(self._cluster.accounts.stopping.values())
        return self

    def __exit__(self, *error: object) -> None:
        self._transaction.roll_back(0)

    def follow(self, eviction: Eviction) -> None:
        """Takes in an eviction that has been carried out."""
        stopped = list(
            dict.fromkeys(each for piece in eviction.pieces for each in piece.allocations)
        )
        self._transaction.remove(stopped)
        self.pieces.follow(stopped)

    def find(
        self,
        ask: Ask,
        steps: int = FIRST_BUDGET,
        waived: Collection[Bar] = (),
        among: Mask | None = None,
    ) -> tuple[Eviction | None, bool]:
        """The victims and nodes for an ask or its gang, and whether the search gave up."""
        transaction, accounts = self._transaction, self._cluster.accounts
        goal = self._goals.of(ask, min(len(ask.pending), _AT_ONCE))
        among = self.open_to(ask) if among is None else among
        seats = full_levels(ask)
        with transaction.nested():
            for level in ask.run.queue.chain:
                # It takes the place of what it evicts, and not one that is kept for another.
                transaction.on_undo(accounts.assume_no_limit_hold(level))
                transaction.on_undo(accounts.assume_any_applications(level))
            view = EvictingView(self._free, self.pieces, self._evictable, among, waived, seats)
            with transaction.nested():
                plan, gave_up = Planner(transaction, goal, view, Budget(steps)).search()
                pieces = list(view.rights.victims.chosen)
            if plan is None:
                return None, gave_up
            if not forming(ask):
                goal = self._goals.make([(ask, len(plan[0][1]))], len(plan[0][1]))
            rights = view.rights.anew(pieces, places_of(plan))
            eviction = Sparing(self._free, transaction, self.pieces, goal, among, seats).of(
                Eviction(pieces, plan, rights)
            )
        return eviction, eviction is None

    def open_to(self, ask: Ask) -> Mask:
        """The nodes that are unreserved, or reserved by a lower priority or past a guarantee."""

        def is_open(group: ReservationGroup) -> bool:
            theirs, amounts = group.lead.run.queue, group.lead.demand.amounts
            if theirs is ask.run.queue:
                return group.lead.priority < ask.priority
            return not any(level.is_owed(amounts) for level in theirs.apart_from(ask.run.queue))

        holds, columns = self._cluster.holds, self._cluster.table.columns
        if (key := (ask.run.queue, ask.priority)) not in self._open:
            closed = (group for group in holds.reservations.values() if not is_open(group))
            self._open[key] = ~columns.only(node for group in closed for node in group.members)
        own = holds.reservation_of(ask)
        return self._open[key] | ~columns.reserved | columns.only(own.members if own else ())
