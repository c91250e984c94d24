"""Which domains to try for an application with a `topology`, and in which order.

It only counts room. The planner then places the executors in each choice, through every filter.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from offerkit.core.filter.base import Slots
from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.place.bounds import ROUNDING, slots_in
from offerkit.core.place.goal import Floats, Goal
from offerkit.core.state.asks import Ask
from offerkit.core.state.attributes import NO_DOMAIN, Level, Mask
from offerkit.core.state.capacity import GPU_SHARE
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.table import Matrix, Rows
from offerkit.core.state.topology import domains_of_run, is_placed, level_of, mates, required_level

_MOST_OTHERS = 16  # Groups outside the goal that the choice of a domain minds.
_TRIED = 4  # Of each kind of preferred choice, since each that fails costs a search.


def able_domains(filters: Pipeline, ask: Ask, level: Level) -> Mask:
    """The domains with a node for each waiting group. If there is none, some group waits anyway."""
    shapes = {each.group.shape for each in mates(ask) if each.pending}
    masks = (filters.eligibility(shape).mask for shape in shapes | {ask.group.shape})
    able: Mask = np.all([level.sums(mask) > 0 for mask in masks], axis=0)
    return able if able.any() else np.arange(len(able)) != NO_DOMAIN


class Locality:
    """`allowed` has the nodes for each kind of the goal, and `room` what those have to give."""

    def __init__(
        self,
        cluster: ClusterState,
        filters: Pipeline,
        goal: Goal,
        room: Matrix,
        allowed: list[Mask],
    ) -> None:
        self._cluster, self._filters, self._lead = cluster, filters, goal.asks[0]
        # The domain is chosen for all that waits, so that what follows the minimum finds room too.
        members = {ask for kind in goal.kinds for ask, _ in kind}
        others: dict[object, list[Ask]] = {}
        for ask in mates(self._lead):
            if ask.pending and ask not in members:
                others.setdefault(ask.group.shape if ask.workload else ask, []).append(ask)
        alike, bound = list(islice(others.values(), _MOST_OTHERS)), goal.bound
        self._asks = [*goal.asks[:bound], *(asks[0] for asks in alike)]
        counts = [sum(max(len(ask.pending), n) for ask, n in kind) for kind in goal.kinds[:bound]]
        counts += (sum(len(ask.pending) for ask in asks) for asks in alike)
        allowed = allowed[:bound] + [self._eligible(ask) for ask in self._asks[bound:]]
        index = cluster.table.columns.index
        names = sorted(
            {n for a in self._asks for n in a.demand.columns if n in index} - {GPU_SHARE}
        )
        sizes = np.array([[a.demand.columns.get(n, 0) for n in names] for a in self._asks], float)
        # What each node has, and what is wanted: executors of each kind, and then amounts.
        slots = [self._slots(*each, room) for each in zip(self._asks, counts, allowed, strict=True)]
        amounts = room[[index[name] for name in names]].clip(0) * np.any(slots, axis=0)
        self._supply: Floats = np.vstack([*slots, amounts]).astype(float)
        self._wanted: Floats = np.concatenate([counts, counts @ sizes])
        least = np.array([*goal.counts[:bound], *[0] * len(alike)])
        self._least: Floats = np.concatenate([least, least @ sizes])

    def _eligible(self, ask: Ask) -> Mask:
        return self._filters.eligibility(ask.group.shape).mask

    def _slots(self, ask: Ask, count: int, among: Mask, room: Matrix) -> Slots:
        slots = slots_in(self._cluster.table.columns, room, ask, among, count)
        for each in self._filters.applying(ask):
            each.cap(ask, slots)
        return slots

    def _supply_of(self, level: Level, among: Mask | None = None) -> Floats:
        supply = self._supply if among is None else self._supply * among
        return np.array([level.sums(each) for each in supply])

    def _times(self, supply: Floats) -> Floats:
        """How many times over each column of `supply` holds all that is wanted."""
        times: Floats = (supply * ROUNDING / self._wanted[:, None]).min(axis=0)
        return times

    def _ranked(self, supply: Floats) -> Rows:
        """Those that hold all, the tightest first; then the others, the roomiest first."""
        times, parts = self._times(supply), supply / self._wanted[:, None]
        sign = np.where(times >= 1, 1, -1)
        most = parts[: len(self._asks)].clip(max=1).sum(axis=0)
        return np.lexsort(
            (
                sign * parts.min(axis=0, where=parts > times, initial=np.inf),
                -most,
                sign * times,
                times < 1,
            )
        )

    def required(self) -> Iterator[Mask]:
        """The nodes of each domain that the run may choose, best first. All, if it need not."""
        level = required_level(self._cluster, self._lead)
        if level is None or is_placed(self._lead):
            yield np.ones(self._supply.shape[1], bool)
            return
        able = able_domains(self._filters, self._lead, level)
        for code in self._ranked(self._supply_of(level)).tolist():
            if able[code]:
                yield level.codes == code

    def preferred(self) -> Iterator[Mask]:
        """The nodes of one preferred domain, or of as few as would do, best first."""
        if not (levels := self._preferred_levels()):
            return
        narrowest, required = levels[0], required_level(self._cluster, self._lead)
        among = np.ones(self._supply.shape[1], bool)
        if required and not is_placed(self._lead):
            among, levels = (
                able_domains(self._filters, self._lead, required)[required.codes],
                [*levels, required],
            )
        elif not required:
            levels = [*levels, self._cluster.table.columns.attributes.level(())]
        for level in levels:
            choices = [self._fewest(narrowest, each) for each in self._holding(level, among)]
            for codes in sorted(choices, key=len)[:_TRIED]:
                yield from self._nodes_of(narrowest, codes)
            if level is levels[-1] and not choices:  # Only a part of it can start.
                for nodes in islice(self.required(), _TRIED):
                    yield from self._nodes_of(narrowest, self._fewest(narrowest, nodes))

    def _preferred_levels(self) -> list[Level]:
        """From the narrowest to the widest below the required one."""
        topology, labels = self._lead.topology, self._cluster.settings.topology.levels
        assert topology is not None
        if topology.required in labels:
            labels = labels[labels.index(topology.required) + 1 :]
        elif topology.preferred is None:
            labels = ()
        if topology.preferred:
            wider = labels.index(topology.preferred) if topology.preferred in labels else 0
            labels = (*labels[:wider], topology.preferred)
        return [level_of(self._cluster, label) for label in reversed(labels)]

    def _holding(self, level: Level, among: Mask) -> Iterator[Mask]:
        """The nodes of each domain that holds all, the tightest first; or of the run's own."""
        if is_placed(self._lead):
            own = domains_of_run(self._cluster, self._lead, level)[level.codes]
            if self._times(self._supply @ own[:, None])[0] >= 1:
                yield own
            return
        supply = self._supply_of(level, among)
        for code in self._ranked(supply)[: int((self._times(supply) >= 1).sum())][:32].tolist():
            yield level.codes == code

    def _fewest(self, level: Level, among: Mask) -> list[int]:
        """The run's own domains, then the roomiest, and the tightest for what those leave."""
        supply, own = (
            self._supply_of(level, among),
            domains_of_run(self._cluster, self._lead, level),
        )
        left, chosen = self._wanted.copy(), list[int]()
        while (left > 0).any():
            parts = supply[left > 0] / left[left > 0, None]
            gain, times = parts.clip(max=1).sum(axis=0), parts.min(axis=0) * ROUNDING
            gain[chosen] = 0
            if (candidates := (gain > 0) & own).any() or (candidates := gain > 0).any():
                fits = candidates & (times >= 1)
                costs = np.where(fits, times, np.inf) if fits.any() else -gain * candidates
                chosen.append(int(costs.argmin()))
                left -= supply[:, chosen[-1]] * ROUNDING
            else:
                break
        return chosen

    def _nodes_of(self, level: Level, codes: list[int]) -> Iterator[Mask]:
        """The nodes of as many of these domains as the goal itself needs, and then of all."""
        sums = self._supply_of(level)[:, codes].cumsum(axis=1) * ROUNDING
        enough = (sums >= self._least[:, None]).all(axis=0).tolist()
        for count in dict.fromkeys([[*enough, True].index(True) + 1, len(codes)]):
            if 0 < count <= len(codes):
                yield np.isin(level.codes, codes[:count])
