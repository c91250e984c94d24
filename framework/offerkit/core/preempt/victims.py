"""The pieces that one search has chosen so far, and what they take from each queue and budget."""

from collections import Counter
from collections.abc import Hashable, Iterable
from functools import partial

from offerkit.core.preempt.pieces import Owner, Piece, Pieces, Status, owners_of
from offerkit.core.state.asks import Allocation
from offerkit.core.state.assumptions import Undo
from offerkit.core.state.queues import Queue
from offerkit.model.resources import add_amounts


class Victims:
    """A stack: `roll_back` takes back all that was added since a `savepoint`."""

    def __init__(self, pieces: Pieces) -> None:
        self._pieces = pieces
        self.chosen: dict[Piece, None] = {}
        self.statuses: Counter[Status] = Counter()
        self.budgets: Counter[str] = Counter()
        self.loss: dict[Queue, dict[str, int]] = {}
        self.largest: dict[Queue, dict[str, int]] = {}  # The most that one piece takes.
        self._by_owner: dict[Owner, dict[Piece, None]] = {}
        self._covered: dict[Owner | Allocation | None, int] = {}
        self._lost: Counter[Hashable] = Counter()  # By the parts of `Gang.spare`.
        self._undo: list[Undo] = []

    def covers(self, allocation: Allocation) -> bool:
        """Whether it is in a chosen piece, or is being stopped anyway."""
        covered, ask = self._covered, allocation.ask
        return bool(
            allocation.attempt.stop
            or covered.get(allocation)
            or covered.get(ask.run)
            or covered.get(ask.named_gang)
        )

    def pieces_for(self, allocations: Iterable[Allocation]) -> list[Piece]:
        """What would have to go, beside the chosen, for these to go."""
        found: list[Piece] = []
        lost: dict[Hashable, int] = {}
        covered: set[Owner] = set()
        for allocation in allocations:
            ask, gang = allocation.ask, allocation.ask.gang
            if covered and not covered.isdisjoint(owners_of(ask)):
                continue
            breaks = False
            if gang:
                part, spare = gang.spare(ask)
                lost[part] = lost.get(part, 0) + 1
                breaks = lost[part] + self._lost[part] > spare
            if not (breaks or ask.group.leader):
                found.append(self._pieces.single(allocation))
                continue
            whole = self._pieces.whole(ask.run if ask.group.leader else ask.named_gang or ask.run)
            found = [*(piece for piece in found if not whole.contains(piece)), whole]
            covered |= whole.covers
        return found

    def savepoint(self) -> int:
        return len(self._undo)

    def roll_back(self, savepoint: int) -> None:
        while len(self._undo) > savepoint:
            self._undo.pop()()

    def add(self, piece: Piece) -> None:
        """Chooses a piece, in place of the earlier ones that it contains."""
        if piece.covers:
            earlier = (other for owner in piece.covers for other in self._by_owner.get(owner, ()))
            for other in [other for other in dict.fromkeys(earlier) if piece.contains(other)]:
                self._count(other, -1)
                self._undo.append(partial(self._count, other, 1))
        self._count(piece, 1)
        self._undo.append(partial(self._count, piece, -1))
        for level, loss in piece.loss.items():
            before = self.largest.get(level, {})
            if more := {name: a for name, a in loss.items() if a > before.get(name, 0)}:
                self.largest[level] = before | more
                self._undo.append(partial(self.largest.__setitem__, level, before))

    def _count(self, piece: Piece, sign: int) -> None:
        for listed in (self.chosen, *(self._by_owner.setdefault(o, {}) for o in piece.owners)):
            listed.setdefault(piece) if sign > 0 else listed.pop(piece)
        for status in piece.statuses:
            self.statuses[status] += sign
        for name, count in piece.budgets.items():
            self.budgets[name] += sign * count
        for level, loss in piece.loss.items():
            add_amounts(self.loss.setdefault(level, {}), loss, sign)
        for covered in piece.covers or piece.allocations:
            self._covered[covered] = self._covered.get(covered, 0) + sign
        if not piece.covers and (gang := (ask := piece.allocations[0].ask).gang):
            self._lost[gang.spare(ask)[0]] += sign
