"""Choosing a gang's nodes: those that will free soonest, in the domain that frees soonest."""

from collections.abc import Collection, Iterator
from functools import reduce
from operator import and_, or_
from typing import NamedTuple

import numpy as np

from offerkit.core.filter.base import Slots
from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.place.bounds import slots_in
from offerkit.core.place.budget import Budget, Outcome
from offerkit.core.place.emptied import EmptiedView
from offerkit.core.place.goal import Goal
from offerkit.core.place.locality import able_domains
from offerkit.core.place.planner import plan
from offerkit.core.place.windows import cut_short_on
from offerkit.core.reserve.clashing import clashing, without
from offerkit.core.reserve.free_times import NOT_SOON, FreeTimes, FreeTimesCache
from offerkit.core.state.asks import Ask
from offerkit.core.state.attributes import NO_DOMAIN, Level, Mask
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.table import Costs, Rows
from offerkit.core.state.topology import level_of, required_level

_DOMAINS_TRIED = 3
_KINDS_TIMED = 8  # The largest. The others take whatever lacks least.


class _Kind(NamedTuple):
    ask: Ask
    needed: int
    slots: Slots  # On the emptied nodes.
    times: FreeTimes
    left: Costs


class Bias(NamedTuple):
    """What weighs on a choice, beside the nodes' times."""

    first: bool = False  # It may wait for those whom its rules clash with.
    contended: bool = False  # Other queues wait too.
    held: Collection[NodeState] = ()  # These win among equals,
    gathered: Collection[NodeState] = ()  # these over any that is not free,
    dear: Collection[NodeState] = ()  # and these come last.


class Pick(NamedTuple):
    """Nodes that have room enough by a count."""

    nodes: Mask
    domain: Mask
    left: float  # Seconds until the last may be free.


class _RankedView(EmptiedView):
    def __init__(self, soonest: "Soonest", among: Mask, ranks: dict[Ask, Rows]) -> None:
        super().__init__(soonest.cluster, soonest.filters, among)
        self._ranks = ranks

    def _costs(self, ask: Ask, rows: Rows, most: int) -> Costs:
        ranks = self._ranks.get(ask)
        return super()._costs(ask, rows, most) if ranks is None else ranks[rows].astype(float)


class Soonest:
    """One gang's choices at one moment."""

    def __init__(
        self,
        cluster: ClusterState,
        filters: Pipeline,
        cache: FreeTimesCache,
        goal: Goal,
        bias: Bias,
    ) -> None:
        self.cluster, self.filters, self._cache, self._goal = cluster, filters, cache, goal
        self._bias, self.held = bias, cluster.table.columns.only(bias.held)
        self._clashing = clashing(cluster, filters, goal.asks) if bias.first else {}
        with without(cluster, self._clashing):
            self._kinds = [self._kind(kind) for kind in goal.largest_first[:_KINDS_TIMED]]
        self.left: Costs = reduce(np.maximum, (k.left * (k.slots > 0) for k in self._kinds))

    def _kind(self, kind: int) -> _Kind:
        goal, columns, now = self._goal, self.cluster.table.columns, self.cluster.clock.now
        ask, count, bias = goal.asks[kind], min(goal.counts[kind], goal.least), self._bias
        applying = self.filters.applying(ask)
        passing = self.filters.passing(ask, [each for each in applying if each.monotone])
        slots = slots_in(columns, columns.total, ask, passing, count)
        for each in applying:
            each.cap(ask, slots)
        times = self._cache.of(ask, max(int(slots.max(initial=1)), 1)).awaiting(self._clashing)
        left = times.left()
        shunned = columns.only(bias.dear) * 1
        if (doomed := cut_short_on(self.cluster, ask, now + left * times.is_sure())) is not None:
            shunned += doomed
        if bias.contended:  # Holding what comes back to its queue anyway would gain that nothing.
            shunned += times.sole_queue == ask.run.queue.path
        left[columns.only(bias.gathered) & (times.foreign == 0)] /= NOT_SOON
        return _Kind(
            ask, max(goal.counts[kind] - goal.spare, 0), slots, times, left + shunned * NOT_SOON
        )

    def sure(self) -> Mask:
        """The nodes of which limits say when they will be free."""
        sure: Mask = reduce(and_, (k.times.is_sure() | (k.slots == 0) for k in self._kinds))
        return sure

    def open_to(self) -> Mask:
        """The nodes that any member could use."""
        return reduce(or_, (kind.slots > 0 for kind in self._kinds))

    def blocked_since(self, time: float) -> Mask:
        """The nodes that foreign work keeps from it, or work without a limit from before `time`."""
        stuck = [
            ((k.times.began <= time) | (k.times.foreign > 0)) & (k.slots > 0) for k in self._kinds
        ]
        blocked: Mask = reduce(or_, stuck)
        return blocked

    def _level(self) -> Level:
        goal = self._goal
        gang, applying = goal.needs(goal.counts), self.filters.applying
        keys = (each.domain(ask, gang) for ask in goal.ordered for each in applying(ask))
        if level := required_level(self.cluster, goal.asks[0]):
            return level
        if key := next(filter(None, keys), None):
            return level_of(self.cluster, key)
        return self.cluster.table.columns.attributes.level(())

    def _order(self, kind: _Kind) -> Rows:
        return np.lexsort((kind.times.lacks, ~self.held, kind.left))

    def picks(self, usable: Mask) -> Iterator[Pick]:
        """The soonest nodes of each domain that has enough, the soonest domain first."""
        level = self._level()
        count = len(level.names)
        able = np.arange(count) != NO_DOMAIN
        if (lead := self._goal.asks[0]).topology and lead.topology.required:
            able = able_domains(self.filters, lead, level)
        last, lacks, nodes = np.zeros(count), np.zeros(count), np.zeros_like(usable)
        outside = np.zeros_like(usable)  # For the members that the domain does not bind.
        for kind in self._kinds:
            order = self._order(kind)
            order = order[(usable & (kind.slots > 0))[order]]
            if kind.ask.topology != lead.topology:
                taken = order[kind.slots[order].cumsum() - kind.slots[order] < kind.needed]
                outside[taken], last = True, last.clip(kind.left[taken].max(initial=0))
                continue
            order = order[level.codes[order].argsort(kind="stable")]
            codes, slots = level.codes[order], kind.slots[order]
            sums = np.bincount(codes, slots, count)
            taken = order[slots.cumsum() - slots - (sums.cumsum() - sums)[codes] < kind.needed]
            able &= sums >= kind.needed
            nodes[taken] = True
            np.maximum.at(last, level.codes[taken], kind.left[taken])
            lacks += np.bincount(level.codes[taken], kind.times.lacks[taken], count)
        for code in np.lexsort((lacks, level.sums(self.held) == 0, last)).tolist():
            if able[code]:
                domain = usable & (level.codes == code)
                yield Pick(nodes & domain | outside, domain | outside, float(last[code]))

    def plan(self, usable: Mask, budget: Budget) -> Outcome:
        """Places the gang on the emptied nodes of `usable`."""
        with without(self.cluster, self._clashing):
            return self._plan(usable, budget)

    def _plan(self, usable: Mask, budget: Budget) -> Outcome:
        ranks = {kind.ask: self._order(kind).argsort() for kind in self._kinds}
        tried = 0
        for tried, pick in enumerate(self.picks(usable), 1):
            if len(self._goal.asks) == 1:
                with budget.part(1 / 4) as part:
                    if (outcome := plan(self._goal, self._view_of(pick, ranks), part)).plan:
                        return outcome
            if tried > _DOMAINS_TRIED or (pick.domain == usable).all():
                break
            with budget.part(1 / 4) as part:
                if (outcome := plan(self._goal, _RankedView(self, pick.domain, ranks), part)).plan:
                    return outcome
        # Only some members may be bound to one domain by their affinity.
        if not (tried or self._goal.ordered):
            return Outcome()
        return plan(self._goal, _RankedView(self, usable, ranks), budget)

    def _view_of(self, pick: Pick, ranks: dict[Ask, Rows]) -> _RankedView:
        """A gang frees all its nodes at once. Where one is awaited, the rest spare idle nodes."""
        [kind] = self._kinds
        gang = kind.times.gang[np.where(pick.nodes, ranks[kind.ask], -1).argmax()]
        mates = pick.domain & (kind.times.gang == gang) & (kind.left <= pick.left) & ~pick.nodes
        if not (gang and mates.any()):
            return _RankedView(self, pick.nodes, ranks)
        latest = np.lexsort((~self.held, kind.times.gang != gang, -kind.left)).argsort()
        return _RankedView(self, pick.nodes | mates, {kind.ask: latest})
