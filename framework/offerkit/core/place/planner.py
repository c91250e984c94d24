"""The one search for what fits. Placing, reserving, preempting and explaining differ in the view.

It goes from what is cheap to what is thorough: bounds, greedy passes, mixes of shapes, and
backtracking. Where the members must share a rack or a zone, it does so for one after another.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

import numpy as np

from offerkit.core.filter.base import NodeFilter, Slots
from offerkit.core.filter.domains import by_domain
from offerkit.core.filter.quota import Quota
from offerkit.core.filter.topology import OneDomain
from offerkit.core.place.backtrack import Backtracking
from offerkit.core.place.bounds import outlook, slots_in
from offerkit.core.place.budget import Budget, GaveUpError, Outcome
from offerkit.core.place.goal import Goal, Places, Steps
from offerkit.core.place.locality import Locality
from offerkit.core.place.mixes import MOST_KINDS, MixSearch
from offerkit.core.place.transaction import Transaction
from offerkit.core.place.view import View
from offerkit.core.place.windows import shunned_by
from offerkit.core.state.attributes import Mask
from offerkit.core.state.nodes import NO_ROW

_DOMAINS_AT_ONCE = 4  # They share the budget, so that a hard one does not use it all.


def plan(goal: Goal, view: View, budget: Budget | None = None, hint: Places = ()) -> Outcome:
    """Searches for a plan, and changes nothing. `hint` has places that are known to have fitted."""
    with Transaction(view.cluster.assume) as transaction:
        return Planner(transaction, goal, view, budget or Budget()).search(hint)


class Planner:
    """One search. A plan that it finds stays in the transaction."""

    def __init__(self, transaction: Transaction, goal: Goal, view: View, budget: Budget) -> None:
        self._transaction = transaction
        self._goal = goal
        self._view = view
        self._budget = budget
        self._gave_up = False
        for ask in goal.nominated:
            transaction.release_nominations(ask)
        transaction.flush()
        view.begin(transaction, goal)

    def search(self, hint: Places = (), hint_first: bool = False) -> Outcome:
        slots = self._outlook([self._view.among] * len(self._goal.asks))
        if slots is None:
            return Outcome()
        for stage in self._stages(slots, partial(self._follow, hint, slots), hint_first):
            savepoint = self._transaction.savepoint()
            try:
                if steps := stage():
                    return Outcome(self._goal.deal(steps))
            except GaveUpError:
                self._gave_up = True
            self._transaction.roll_back(savepoint)
            if self._view.is_exhausted():
                return Outcome(None, gave_up=True)
        return Outcome(None, self._gave_up)

    def holds(self, places: Places) -> bool:
        """Whether the goal fits in just these places."""
        slots = self._outlook([self._view.among] * len(self._goal.asks))
        if slots is None:
            return False
        slots = self._within(places, slots)
        try:
            return bool(
                self._try(self._greedy, self._goal.largest_first, slots)
                or self._thorough(slots, self._budget)
            )
        except GaveUpError:
            return True  # They fitted once, and nothing shows that they no longer do.

    def _stages(
        self, slots: list[Slots], hinted: Callable[[], Steps | None], hint_first: bool
    ) -> Iterator[Callable[[], Steps | None]]:
        yield from [hinted] if hint_first else ()
        for wish in self._wishes(slots) if self._view.minds_wishes else ():
            yield partial(self._grant, wish)
        open_domains: list[list[Slots]] = []
        for within in (each for one in self._required(slots) for each in self._domains(one)):
            if open_domains and not self._budget.spend(len(slots)):
                self._gave_up = True
                break
            open_domains.append(within)
            yield partial(self._greedy, self._first_order(), within)
        yield from () if hint_first else [hinted]
        if not self._greedy_is_exact():
            for place, within in enumerate(open_domains):
                with self._budget.part(
                    1 / min(len(open_domains) - place, _DOMAINS_AT_ONCE)
                ) as part:
                    yield partial(self._thorough, within, part)

    def _outlook(self, allowed: Sequence[Mask]) -> list[Slots] | None:
        return outlook(self._view, self._goal.counts, self._goal.least, allowed)

    def _is_ordered(self) -> bool:
        """Whether a member may fit only once another has been placed."""
        filters = (each for ask in self._goal.ordered for each in self._view.filters(ask))
        return not all(each.monotone for each in filters)

    def _try(self, stage: Callable[..., Steps | None], *arguments: object) -> Steps | None:
        savepoint = self._transaction.savepoint()
        if not (steps := stage(*arguments)):
            self._transaction.roll_back(savepoint)
        return steps

    # Domains

    def _locality(self, slots: list[Slots]) -> Locality:
        view, allowed = self._view, [each > 0 for each in slots]
        room = view.room if view.minds_wishes else view.cluster.table.columns.available
        return Locality(view.cluster, view.pipeline, self._goal, room, allowed)

    def _on(self, slots: list[Slots], choices: Iterable[Mask]) -> Iterator[list[Slots]]:
        """The slots on each choice of nodes that might do."""
        goal, counts = self._goal, np.array(self._goal.counts)
        for nodes in choices:
            masks = np.array([nodes | (kind >= goal.bound) for kind in range(len(slots))])
            if np.minimum((np.array(slots) * masks).sum(axis=1), counts).sum() >= goal.least and (
                within := self._outlook(list(masks & (np.array(slots) > 0)))
            ):
                yield within

    def _required(self, slots: list[Slots]) -> Iterable[list[Slots]]:
        """The slots in each domain that `topology.required` may choose."""
        lead = self._goal.asks[0]
        if not any(isinstance(each, OneDomain) for each in self._view.filters(lead)):
            return [slots]
        return self._on(slots, self._locality(slots).required())

    def _wishes(self, slots: list[Slots]) -> Iterator[list[Slots]]:
        """The slots that it would rather have: off the nodes that it shuns, and in few domains."""
        asks = self._goal.asks
        doomed = [shunned_by(self._view.cluster, ask) for ask in asks]
        if any(each is not None for each in doomed):
            allowed = [
                s > 0 if d is None else (s > 0) & ~d for s, d in zip(slots, doomed, strict=True)
            ]
            if safe := self._outlook(allowed):
                yield from (
                    self._on(safe, self._locality(safe).preferred()) if asks[0].topology else ()
                )
                yield from islice(self._required(safe), _DOMAINS_AT_ONCE)
        yield from self._on(slots, self._locality(slots).preferred()) if asks[0].topology else ()

    def _grant(self, wish: list[Slots]) -> Steps | None:
        """A plan within a wish. Failing to find one proves nothing, and costs little budget."""
        for within in islice(self._domains(wish), _DOMAINS_AT_ONCE):
            if steps := self._try(self._greedy, self._first_order(), within):
                return steps
            savepoint = self._transaction.savepoint()
            with self._budget.part(1 / 8) as part, suppress(GaveUpError):
                if not self._greedy_is_exact() and (steps := self._thorough(within, part)):
                    return steps
            self._transaction.roll_back(savepoint)
        return None

    def _domains(self, slots: list[Slots]) -> Iterator[list[Slots]]:
        """The slots in each domain of a pod affinity: with room now first, then the tightest."""
        goal, view = self._goal, self._view
        gang = goal.needs(goal.counts)
        keys = ((ask, each.domain(ask, gang)) for ask in goal.ordered for each in view.filters(ask))
        lead, key = next((found for found in keys if found[1]), (None, None))
        if lead is None or key is None or goal.most == 1:
            yield slots
            return
        columns, rules = view.cluster.table.columns, lead.group.shape.rules.affinity
        inside = [k for k, ask in enumerate(goal.asks) if ask.group.shape.rules.affinity == rules]
        sums = partial(by_domain, columns.attributes, key=key)
        room = np.array([sums(slots[kind]) for kind in inside])
        free = [
            slots_in(columns, columns.available, goal.asks[k], slots[k] > 0, goal.counts[k])
            for k in inside
        ]
        counts = np.array([goal.counts[kind] for kind in inside])[:, None]
        lacking = np.maximum(counts - np.array(list(map(sums, free))), 0).sum(axis=0)
        enough = np.maximum(counts - room, 0).sum(axis=0) <= goal.spare
        codes = columns.attributes.label(key).codes
        present, first = np.unique(codes, return_index=True)
        for _, _, _, code in sorted(
            zip(lacking[present], room.sum(axis=0)[present], first, present, strict=True)
        ):
            allowed = (
                [
                    (each > 0) & (codes == code) if k in inside else each > 0
                    for k, each in enumerate(slots)
                ]
                if enough[code]
                else None
            )
            if allowed and (within := self._outlook(allowed)):
                yield within

    # Greedy passes

    def _first_order(self) -> list[int]:
        """The largest first, or if some may be left out, the oldest."""
        return list(range(len(self._goal.asks))) if self._goal.spare else self._goal.largest_first

    def _greedy(self, order: list[int], slots: list[Slots]) -> Steps | None:
        """Fills the kinds in turn, and if that may have opened nodes to some, again."""
        goal, again = self._goal, self._is_ordered()
        left, steps, placed = list(goal.counts), Steps(), 0
        slots = [each.copy() for each in slots]
        while True:
            before, spare = placed, goal.spare
            for kind in order:
                if wanted := min(left[kind], goal.most - placed):
                    found = self._view.fill(goal.asks[kind], wanted, slots[kind])
                    steps.append((kind, found))
                    left[kind], placed = left[kind] - len(found), placed + len(found)
                    if (spare := spare - (wanted - len(found))) < 0 and not again:
                        return None
            if placed == goal.most or placed == before or not again:
                return steps if placed >= goal.least and self._view.accepts(steps) else None

    def _greedy_is_exact(self) -> bool:
        """Whether no choice of a greedy pass can have kept another executor out."""
        goal, view = self._goal, self._view
        if goal.least == 1 or not view.first_way_suffices():
            return view.first_way_suffices()
        filters = view.filters(goal.asks[0])
        local = all(isinstance(each, NodeFilter | Quota | OneDomain) for each in filters)
        return len(goal.asks) == 1 and local and not goal.picks_devices

    def _within(self, places: Places, slots: list[Slots]) -> list[Slots]:
        within = [np.zeros_like(each) for each in slots]
        for own, most, counts in zip(within, slots, self._goal.by_kind(places), strict=True):
            for node, count in counts.items():
                if node.row != NO_ROW:
                    own[node.row] = min(count, most[node.row])
        return within

    def _follow(self, hint: Places, slots: list[Slots]) -> Steps | None:
        if len(places := list(hint)) < self._goal.least:
            return None
        within = self._within(places, slots)
        if sum(each.sum() for each in within) < self._goal.least:
            return None
        steps = self._try(self._greedy, self._goal.largest_first, within)
        if steps or not self._is_ordered():
            return steps
        try:
            return Backtracking(self._view, within, Budget(), any_order=True).find()
        except GaveUpError:
            return None

    # The thorough stages

    def _thorough(self, slots: list[Slots], budget: Budget) -> Steps | None:
        """A plan, or `None` if there is none. Raises `GaveUpError`."""
        goal, view = self._goal, self._view
        if len(slots) > 1:
            budget.charge(len(slots))
            order = sorted(goal.largest_first, key=lambda k: slots[k].sum() / goal.counts[k])
            if steps := self._try(self._greedy, order[::-1] if goal.spare else order, slots):
                return steps
        if 1 < len(slots) <= MOST_KINDS and not goal.spare:
            with budget.part(1 / 2) as part, suppress(GaveUpError):
                counts, room = np.array(goal.counts), view.room.T.astype(float)
                mixes = MixSearch(goal.sizes, counts, room, np.array(slots).T, part).find()
                if mixes is None:
                    return None
                if steps := self._try(self._greedy, goal.largest_first, list(mixes.T)):
                    return steps
        for any_order in (False, True) if self._is_ordered() else (False,):
            budget.charge(len(slots))
            if steps := Backtracking(view, slots, budget, any_order).find():
                return steps
        if goal.ports:
            raise GaveUpError  # The choice among ports that other members want is not searched.
        return None
