"""Sparing each victim without whom the preemptor still fits, in the same places or in others."""

from collections.abc import Collection, Iterable
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from offerkit.core.place.budget import Budget
from offerkit.core.place.free import FreeRoom, FreeView
from offerkit.core.place.goal import Goal, Steps, places_of
from offerkit.core.place.planner import Planner
from offerkit.core.place.transaction import Transaction
from offerkit.core.preempt.pieces import Piece, Pieces
from offerkit.core.preempt.rights import Rights
from offerkit.core.preempt.seats import other_seats
from offerkit.core.preempt.victims import Victims
from offerkit.core.preempt.work import A_TRIAL
from offerkit.core.state.asks import Plan
from offerkit.core.state.attributes import Mask
from offerkit.core.state.queues import Queue

_BUDGET, _FOR_ONE_PIECE = 2000, 400
_FOR_ONE_IN_A_CROWD = 60  # A step then takes several times as long.
_COST = attrgetter("cost")


class Eviction(NamedTuple):
    pieces: list[Piece]
    plan: Plan  # Where the preemptor's executors will go.
    rights: Rights


class _GivenVictims(FreeView):
    """The room with certain victims gone. Whether they are lawful depends on the plan."""

    def __init__(self, free: FreeRoom, among: Mask, rights: Rights, pieces: Iterable[Piece]):
        super().__init__(free, among, reserved_too=True)
        self._rights = rights
        self._pieces = cache(lambda: list(pieces))  # Most trials end before they need them.
        self.judged: Eviction | None = None  # The last plan.

    def accepts(self, steps: Steps) -> bool:
        pieces, plan = self._pieces(), self.goal.deal(steps)
        self.judged = Eviction(pieces, plan, self._rights.anew(pieces, places_of(plan)))
        return self.judged.rights.is_lawful()

    def first_way_suffices(self) -> bool:
        return self.judged is None


def _kind(piece: Piece) -> tuple[object, ...]:
    """What guarantees see of a piece."""
    losses = (loss.get(name) for level, loss in piece.loss.items() for name in level.guaranteed)
    return (frozenset(piece.statuses), *losses)


class Sparing:
    def __init__(
        self,
        free: FreeRoom,
        transaction: Transaction,
        pieces: Pieces,
        goal: Goal,
        among: Mask,
        seats: Collection[Queue],
        crowded: bool,
    ) -> None:
        self._free = free
        self._transaction = transaction
        self._pieces = pieces
        self._goal = goal
        self._among = among
        self._seats = seats  # The levels that are at their `max_applications`.
        self._budget = Budget(_BUDGET)
        self._crowded = crowded
        self._for_one = _FOR_ONE_IN_A_CROWD if crowded else _FOR_ONE_PIECE
        # Kinds of piece without which the others were unlawful. Judging that goes over them all.
        self._justifying: set[object] = set()

    def of(self, eviction: Eviction) -> Eviction | None:
        """Puts each piece back, the dearest first, and leaves it there if the goal still fits."""
        pieces, goal = eviction.pieces, self._goal
        if not pieces or (goal.least == 1 == len(pieces) and not self._without_leaders(pieces[0])):
            return eviction
        self._budget.spend(-len(pieces))
        self._transaction.remove(each for piece in pieces for each in piece.allocations)
        # A member may have been placed near someone whom a later member's room then cost.
        view = _GivenVictims(self._free, self._among, eviction.rights, pieces)
        if goal.ordered and not self._plan(eviction, view):
            return None
        todo = sorted(pieces, key=lambda piece: (piece.unseats is not None, piece.cost))
        before = len(eviction.pieces)
        while todo and self._budget.spend() and self._budget.steps > 0:
            piece = todo.pop()
            if piece.unseats:
                seats = other_seats(self._seats, piece.unseats, self._pieces, eviction.rights)
                tries = (self._replace(eviction, piece, [seat]) for seat in seats)
                eviction = next(filter(None, tries), eviction)
                todo = [each for each in todo if each in eviction.pieces]
            elif fewer := self._replace(eviction, piece, []):
                eviction = fewer
            elif (rest := self._without_leaders(piece)) and (
                fewer := self._replace(eviction, piece, rest)
            ):
                eviction = fewer
                todo += sorted(rest, key=_COST)
            # One who was spared may be the neighbour that lets a member go elsewhere.
            if goal.ordered and not todo and len(eviction.pieces) != before:
                todo, before = sorted(eviction.pieces, key=_COST), len(eviction.pieces)
        return eviction

    def _without_leaders(self, piece: Piece) -> list[Piece]:
        """The pieces of an application's other executors, if its leaders can stay without them."""
        if piece.unseats or not any(ask.group.leader for ask in piece.asks):
            return []
        others = (each for each in piece.allocations if not each.ask.group.leader)
        rest = Victims(self._pieces).pieces_for(others)
        return [] if piece in rest else rest

    def _replace(self, eviction: Eviction, piece: Piece, parts: list[Piece]) -> Eviction | None:
        kind = _kind(piece) if self._crowded and not parts else None
        if kind in self._justifying:
            return None
        self._transaction.restore(piece.allocations)
        self._transaction.remove(each for part in parts for each in part.allocations)
        seats = [part for part in parts if part.unseats]
        others = (
            other
            for other in eviction.pieces
            if other is not piece and not any(seat.contains(other) for seat in seats)
        )
        view = _GivenVictims(self._free, self._among, eviction.rights, chain(others, parts))
        if fewer := self._plan(eviction, view):
            self._justifying.clear()
        else:
            self._transaction.remove(piece.allocations)
            self._justifying.update([kind] if kind and view.judged else ())
        return fewer

    def _plan(self, known: Eviction, view: _GivenVictims) -> Eviction | None:
        if (budget := self._budget).steps <= 0:
            return None
        self._pieces.work.tally(A_TRIAL)
        with self._transaction.nested(), budget.part(min(self._for_one / budget.steps, 1)) as part:
            planner = Planner(self._transaction, self._goal, view, part)
            found = planner.search(places_of(known.plan), hint_first=True)
        return view.judged if found.plan else None
