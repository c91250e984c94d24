"""Whom a preemptor may evict: by priority, by a guarantee, as a lender, or as a borrower."""

from collections.abc import Collection, Iterable, Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from offerkit.core.place.goal import Goal, Places
from offerkit.core.preempt.pieces import Bar, Piece, Pieces, Status, owners_of
from offerkit.core.preempt.shortage import Shortage
from offerkit.core.preempt.victims import Victims
from offerkit.core.state.asks import Allocation
from offerkit.core.state.queues import Queue
from offerkit.model.journal import Cause
from offerkit.model.resources import CPU, GPU, MEMORY, PODS

Resources = frozenset[str]

# A guarantee that leaves these out is not judged in them. Of any other, it then has none.
_COME_WITH_ANY_GUARANTEE = frozenset({CPU, MEMORY, PODS})
_OF_GUARANTEES = (Bar.NO_CLAIM, Bar.GUARANTEE)


class Objection(NamedTuple):
    bar: Bar
    subject: str = ""  # A budget, or a queue's path.
    resources: Resources = frozenset()  # Those that a guarantee was judged in.


@lru_cache(256)
def _with_more(short: Resources, asked: Resources) -> tuple[Resources, ...]:
    """What a preemptor may turn out to be short of. The smallest sets come first."""
    more = [asked, *({name} for name in asked), *(asked - {name} for name in asked)]
    return tuple(sorted({short, *(short | each for each in more)}, key=len))


class Rights:
    """Those of one preemptor, given its victims so far. `waived` bars are for explanations."""

    def __init__(
        self,
        goal: Goal,
        pieces: Pieces,
        shortage: Shortage,
        waived: Collection[Bar] = (),
        only_borrowers: bool = False,
    ) -> None:
        self._goal = goal
        self._queue = goal.asks[0].run.queue
        self._gpu_equivalents = self._queue.gpu_equivalents
        self._priority = min(ask.priority for ask in goal.asks)
        self._own = {owner for ask in goal.asks for owner in owners_of(ask)}
        self._runs = {ask.run.record.id for kind in goal.kinds for ask, _ in kind}
        self._asked = frozenset(goal.charge) - {PODS}
        self._only_borrowers = only_borrowers
        self._pieces = pieces
        self.waived = waived
        self.hoping = False  # It allows what later members may yet make lawful.
        self.refused_by_guarantee = 0  # How many pieces.
        # Bounds on `hoping`: what it is sure to be short of, and the least that a level could use.
        self.surely_short: Resources = frozenset()
        self.least_use: dict[Queue, dict[str, int]] = {}
        self.shortage = shortage
        self.victims = Victims(pieces)
        # Each level's use before anything was evicted or planned.
        self._before = {level: dict(level.usage) for level in self._queue.chain}

    def add(self, piece: Piece) -> None:
        self._pieces.work.done += 1
        for level in piece.loss:
            if level not in self._before:
                self._before[level] = dict(level.usage)
        self.victims.add(piece)

    def try_add(self, piece: Piece) -> bool:
        """Adds a piece to the victims if that is lawful."""
        if not piece.owners.isdisjoint(self._own):
            return False
        savepoint = self.victims.savepoint()
        self.add(piece)
        objections = list(self._objections(piece.statuses, piece.budgets))
        if not (lawful := self._allows(objections)):
            self.refused_by_guarantee += all(each.bar in _OF_GUARANTEES for each in objections)
            self.victims.roll_back(savepoint)
        return lawful

    def objections(self) -> Iterator[Objection]:
        """To the victims as a whole, waived or not."""
        return self._objections(+self.victims.statuses, +self.victims.budgets)

    def is_lawful(self) -> bool:
        return self._allows(self.objections())

    def cause_for(self, victim: Allocation) -> Cause:
        """By which right a lawful victim goes. Where its priority would do, that is named."""
        ask = victim.ask
        if victim.attempt.borrowed in self._runs:
            return Cause.RECALL
        lower = ask.group.preemptible and ask.priority < self._priority
        if ask.run.queue is self._queue or (lower and self._queue.settings.preempts_borrowers):
            return Cause.PRIORITY
        return Cause.GUARANTEE

    def _allows(self, objections: Iterable[Objection]) -> bool:
        return all(each.bar in self.waived for each in objections)

    def _objections(
        self, statuses: Iterable[Status], budgets: Iterable[str]
    ) -> Iterator[Objection]:
        for name in budgets:
            if self.victims.budgets[name] > self._pieces.allowed[name]:
                yield Objection(Bar.BUDGET, name)
        short = None
        for status in statuses:
            if status.queue is not self._queue and short is None:
                short = self.shortage.resources()
            if not (self.hoping and self.might_take(status, short or frozenset())):
                yield from self._against(status, short or frozenset())

    def might_take(self, status: Status, short: Resources = frozenset()) -> bool:
        """Whether it could evict such work, if it turned out to be short of more."""
        short |= self.surely_short
        shorts = [short] if status.queue is self._queue else _with_more(short, self._asked)
        return any(self._allows(self._against(status, each, hoping=True)) for each in shorts)

    def takeable(self, statuses: Iterable[Status]) -> list[Status]:
        """Those that it `might_take`. Where only a guarantee can tell, a queue is judged once."""
        own, shorts = self._queue, _with_more(self.surely_short, self._asked)
        by_guarantee = not (self._only_borrowers or own.settings.preempts_borrowers)
        claims: dict[tuple[Queue, ...], list[tuple[Resources, Resources]]] = {}

        @cache
        def is_open(theirs: Queue) -> bool:
            if (levels := own.apart_from(theirs)) not in claims:
                found = ((short, *self._claim(theirs, short, hoping=True)) for short in shorts)
                claims[levels] = [(s, judged) for s, bars, judged in found if self._allows(bars)]
            return any(self._allows(self._protections(theirs, *each)) for each in claims[levels])

        return [
            each
            for each in statuses
            if (
                is_open(each.queue)
                if by_guarantee and each.queue is not own and not (each.bar or each.lender)
                else self.might_take(each)
            )
        ]

    def _against(self, status: Status, short: Resources, hoping: bool = False) -> list[Objection]:
        found = [Objection(status.bar)] if status.bar else []
        if status.lender in self._runs:
            return [each for each in found if each.bar is not Bar.PROTECTED]
        if self._only_borrowers:
            return [Objection(Bar.PRIORITY, status.queue.path)]
        by_priority = [] if status.willing else [Objection(Bar.UNWILLING)]
        if status.priority >= self._priority:
            by_priority.append(Objection(Bar.PRIORITY, status.queue.path))
        if status.queue is self._queue:
            return found + by_priority
        claim, judged = self._claim(status.queue, short, hoping)
        ways = [claim + self._protections(status.queue, short, judged)]
        if self._queue.settings.preempts_borrowers:
            anything = short or frozenset(status.queue.usage) - {PODS}
            ways.insert(0, by_priority + self._protections(status.queue, anything, frozenset()))
        return found + min(ways, key=lambda each: (not self._allows(each), len(each)))

    def _claim(
        self, theirs: Queue, short: Resources, hoping: bool
    ) -> tuple[list[Objection], Resources]:
        """What stands against a claim by guarantee, and the resources that it is judged in.

        For each, the highest level below the fork that is guaranteed any decides. A part of a GPU
        is judged as `gpu`, unless a guarantee names it.
        """
        levels, lacking = self._queue.apart_from(theirs)[::-1], short
        if parts := self._gpu_equivalents.worth.keys() & short:
            named = {name for level in levels for name in level.guaranteed}
            short = self._gpu_equivalents.as_gpu(short, but=named)
        deciding = {name: level for level in levels for name in short & level.guaranteed.keys()}
        judged = frozenset(deciding)
        found: list[Objection] = []
        if not judged or short - judged - _COME_WITH_ANY_GUARANTEE:
            unnamed = short - judged - _COME_WITH_ANY_GUARANTEE
            found, deciding = [Objection(Bar.NO_CLAIM, "", unnamed or short)], {}
        for name, level in sorted(deciding.items()):
            # Evicting inside the level may yet bring it within.
            used = self.least_use.get(level, {}).get(name, 0) if hoping else self._left(level, name)
            if used + self.shortage.total(name) > level.guaranteed[name]:
                found.append(Objection(Bar.NO_CLAIM, level.path, frozenset([name])))
        if parts and GPU in judged:  # Another queue's guarantee may name the parts themselves.
            judged = (judged | parts) & lacking
        return found, judged

    def _protections(
        self, theirs: Queue, lacking: Resources, claimed: Resources
    ) -> list[Objection]:
        """The levels below the fork that are not over their guarantee as the last piece goes."""
        found = []
        for level in theirs.apart_from(self._queue):
            short = self._gpu_equivalents.as_gpu(lacking, but=level.guaranteed)
            judged = self._gpu_equivalents.as_gpu(claimed, but=level.guaranteed)
            named = short.intersection(level.guaranteed)
            # Two guarantees of different resources must not evict each other's work in turn.
            counted = (
                (judged if named <= judged else named & judged)
                if named and judged
                else named or short
            )
            largest = self.victims.largest.get(level, {})
            if not any(
                self._left(level, n) + largest.get(n, 0) > level.guaranteed.get(n, 0)
                for n in counted
            ):
                found.append(Objection(Bar.GUARANTEE, level.path, counted or named))
        return found

    def can_shed(self, level: Queue, name: str) -> bool:
        """Whether only more evictions would bring it within a level's guarantee of a resource."""
        most = level.guaranteed[name] - self.shortage.total(name)
        return self.least_use[level].get(name, 0) <= most < self._left(level, name)

    def _left(self, level: Queue, name: str) -> int:
        """What a level would use with the victims gone."""
        before = self._before.get(level, level.usage).get(name, 0)
        return before - self.victims.loss.get(level, {}).get(name, 0)

    def anew(self, pieces: Iterable[Piece], places: Places) -> "Rights":
        """The same preemptor's at the same moment, with just these victims and places."""
        other = Rights(
            self._goal, self._pieces, self.shortage.afresh(), self.waived, self._only_borrowers
        )
        other._before = self._before
        for piece in pieces:
            other.victims.add(piece)
        for ask, node in places:
            other.shortage.count(ask, node, 1)
        return other
