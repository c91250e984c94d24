"""What the planner is asked for: so many executors, out of kinds that each fit alike."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.state.asks import Ask, Assignment, Needs, Plan
from offerkit.core.state.capacity import GPU_SHARE, wanted_ports
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.gangs import forming
from offerkit.core.state.holds import nominations_for
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.queues import dominant_share
from offerkit.core.state.topology import domains_of_run, levels_of
from offerkit.model.neighbours import Nearby, Selector
from offerkit.model.pod_rules import soft_terms
from offerkit.model.shapes import Rules

Floats = NDArray[np.float64]
Places = Iterable[tuple[Ask, NodeState]]  # One for each executor.
Steps = list[tuple[int, list[Assignment]]]  # A plan by kind, in the order in which it was made.


class Goal:
    """At least `least` and at most `most` executors. The search knows each kind by its first ask.

    It is good for one version of the node table.
    """

    def __init__(
        self, cluster: ClusterState, filters: Pipeline, kinds: list[Needs], least: int, most: int
    ) -> None:
        self._cluster = cluster
        self._filters = filters
        self.kinds = kinds
        self.asks = [kind[0][0] for kind in kinds]
        self.counts = [sum(count for _, count in kind) for kind in kinds]
        self.least, self.most = least, most
        self.spare = sum(self.counts) - least  # So many may be left out.
        # So many kinds, at the front, have the first one's `topology`.
        self.bound = sum(ask.topology == self.asks[0].topology for ask in self.asks)

    def needs(self, left: Sequence[int]) -> Needs:
        return [(ask, count) for ask, count in zip(self.asks, left, strict=True) if count]

    def is_like(self, other: "Goal") -> bool:
        return other is self or (self.asks, self.counts, self.least) == (
            other.asks,
            other.counts,
            other.least,
        )

    @cached_property
    def ordered(self) -> list[Ask]:
        """The kinds that may fit only once some other executor has been placed."""
        applying = self._filters.applying
        return [ask for ask in self.asks if not all(each.monotone for each in applying(ask))]

    @cached_property
    def unlike_in_rights(self) -> list[Ask]:
        """One of each set of kinds that may use the same reserved room."""
        return list({(a.priority, a.run, a.max_hold_time): a for a in self.asks}.values())

    @cached_property
    def largest_first(self) -> list[int]:
        totals = self._cluster.table.totals
        sizes = [dominant_share(ask.demand.amounts, totals) for ask in self.asks]
        return sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True)

    @cached_property
    def sizes(self) -> Floats:
        """What one executor of each kind takes of each column that adds up."""
        index = self._cluster.table.columns.index
        sizes = np.zeros((len(self.asks), len(index)))
        for kind, ask in enumerate(self.asks):
            for name, amount in ask.demand.columns.items():
                if name in index and name != GPU_SHARE:
                    sizes[kind, index[name]] = amount
        return sizes

    def least_of_columns(self, left: Sequence[int], missing: int) -> Floats:
        """Of each column, the least that any `missing` of the executors `left` would take."""
        whole = left is self.counts and missing == self.least
        return self._least_of_all if whole else self._least_of(left, missing)

    @cached_property
    def _least_of_all(self) -> Floats:
        return self._least_of(self.counts, self.least)

    def _least_of(self, left: Sequence[int], missing: int) -> Floats:
        counts = np.array(left)
        if counts.sum() <= missing:
            return np.asarray(counts @ self.sizes)
        order = self.sizes.argsort(axis=0)
        taken = np.diff(np.minimum(counts[order].cumsum(axis=0), missing), axis=0, prepend=0)
        least: Floats = (np.take_along_axis(self.sizes, order, 0) * taken).sum(axis=0)
        return least

    @cached_property
    def total(self) -> dict[str, int]:
        """Of each resource, the least that the goal can take."""
        return self._least_in([ask.demand.amounts for ask in self.asks])

    @cached_property
    def charge(self) -> dict[str, int]:
        """Of each resource, the least that the goal can count as in its queue."""
        if all(ask.charge is ask.demand.amounts for ask in self.asks):
            return self.total
        return self._least_in([ask.charge for ask in self.asks])

    def _least_in(self, by_kind: list[dict[str, int]]) -> dict[str, int]:
        total: dict[str, int] = {}
        for name in dict.fromkeys(name for amounts in by_kind for name in amounts):
            missing, sizes = self.least, (amounts.get(name, 0) for amounts in by_kind)
            for size, count in sorted(zip(sizes, self.counts, strict=True)):
                total[name] = total.get(name, 0) + size * min(count, missing)
                missing -= min(count, missing)
        return {name: amount for name, amount in total.items() if amount}

    @cached_property
    def ports(self) -> frozenset[int]:
        return wanted_ports([ask.demand for ask in self.asks])

    @cached_property
    def picks_devices(self) -> bool:
        """Whether it matters to a member which listed devices the others take."""
        needs = filter(None, (ask.demand.device_needs for ask in self.asks))
        return any(n.is_intricate or ((n.claims or n.models) and len(self.asks) > 1) for n in needs)

    @cached_property
    def nominated(self) -> list[Ask]:
        """The members that may use nominated room."""
        return [ask for kind in self.kinds for ask, _ in kind if nominations_for(ask)]

    def by_kind(self, places: Places) -> list[Counter[NodeState]]:
        """How many executors of each kind these places put on each node."""
        kind_of = {ask: kind for kind, listed in enumerate(self.kinds) for ask, _ in listed}
        counts = [Counter[NodeState]() for _ in self.kinds]
        for ask, node in places:
            if ask in kind_of:
                counts[kind_of[ask]][node] += 1
        return counts

    def deal(self, steps: Steps) -> Plan:
        """Hands each kind's assignments to its members: the nominated, then the oldest."""
        found: dict[int, list[Assignment]] = {}
        for kind, assignments in steps:
            found.setdefault(kind, []).extend(assignments)
        if self.asks[0].topology:
            self._put_in_order(list(found.values()))
        plan: Plan = []
        for kind, assignments in found.items():
            rest = iter(assignments)
            for ask, count in sorted(self.kinds[kind], key=lambda need: not need[0].nomination):
                if own := list(islice(rest, count)):
                    plan.append((ask, own))
        return plan

    def _put_in_order(self, kinds: list[list[Assignment]]) -> None:
        """Sorts by domain, so that neighbouring indexes sit together.

        The run's own domains come first, then the fullest. Later indexes will join the last.
        """
        cluster, lead = self._cluster, self.asks[0]
        rows = [each.node.row for assignments in kinds for each in assignments]
        keys: list[list[object]] = []
        for level in levels_of(cluster, lead):
            own, counts = (
                domains_of_run(cluster, lead, level, planned=False),
                np.bincount(level.codes[rows], minlength=len(level.names)),
            )
            keys.append(np.lexsort((-counts, ~own)).argsort()[level.codes].tolist())
        for assignments in kinds:
            assignments.sort(key=lambda each: [*(k[each.node.row] for k in keys), each.node.row])


def places_of(plan: Plan) -> Iterator[tuple[Ask, NodeState]]:
    return ((ask, each.node) for ask, assignments in plan for each in assignments)


class Goals:
    def __init__(self, cluster: ClusterState, filters: Pipeline) -> None:
        self._cluster = cluster
        self._filters = filters

    def of(self, ask: Ask, most: int = 1) -> Goal:
        """The minimum of the ask's gang while that is forming, or else up to `most` of the ask."""
        gang, cluster = forming(ask), self._cluster
        if gang is None:
            return Goal(cluster, self._filters, [[(ask, most)]], 1, most)
        cluster.table.sync()
        version = (gang.version, cluster.table.version)
        if gang.memo.get("goal", [None])[0] != version:
            gang.memo["goal"] = (version, self.make(gang.needs(), gang.missing()))
        goal: Goal = gang.memo["goal"][1]
        return goal

    def make(self, needs: Needs, least: int) -> Goal:
        """Any `least` executors of `needs`."""
        kinds: dict[Hashable, Needs] = {}
        alike: dict[Hashable, Needs] = {}  # A class spares asking the filters about each member.
        for need in needs:
            ask = need[0]
            alike.setdefault((ask.equivalents or ask, ask.run, ask.max_hold_time), []).append(need)
        firsts = [listed[0][0] for listed in alike.values()]
        # Members of different shapes are told apart already.
        repeated = len({ask.group.shape for ask in firsts}) < len(needs)
        selectors = _selectors(firsts, _hard_terms) if repeated else []
        for first, listed in zip(firsts, alike.values(), strict=True):
            key = (
                first.group.shape,
                first.priority,
                first.run,
                first.max_hold_time,
                *self._filters.keys(first),
            )
            for part in ([need] for need in listed) if selectors else [listed]:
                identity = part[0][0].presence.identity
                selected = tuple(each.matches(identity) for each in selectors)
                kinds.setdefault((key, selected), []).extend(part)
        # A gang's pods may differ in `topology`. The domain is chosen for the first required one.
        named = (ask.topology for ask in firsts if ask.topology)
        lead = min(named, key=lambda topology: topology.required is None, default=None)
        ordered = sorted(kinds.values(), key=lambda kind: kind[0][0].topology != lead)
        return Goal(self._cluster, self._filters, ordered, least, least)

    def to_rearrange(self, plan: Plan) -> Goal:
        """Just the executors of a plan, in kinds that the soft rules cannot tell apart either."""
        needs = [(ask, len(assignments)) for ask, assignments in plan]
        total = sum(count for _, count in needs)
        selectors = _selectors([ask for ask, _ in needs], soft_terms)
        kinds: dict[Hashable, Needs] = {}
        for kind, listed in enumerate(self.make(needs, total).kinds):
            for need in listed:
                identity = need[0].presence.identity
                selected = (each.matches(identity) for each in selectors if len(listed) > 1)
                theirs = self._cluster.occupancy.preferences_about(identity)
                kinds.setdefault((kind, identity.namespace, theirs, *selected), []).append(need)
        return Goal(self._cluster, self._filters, list(kinds.values()), total, total)


def _hard_terms(rules: Rules) -> list[Nearby]:
    return [*rules.affinity, *rules.anti_affinity, *(each.nearby for each in rules.spread)]


def _selectors(asks: list[Ask], terms_of: Callable[[Rules], list[Nearby]]) -> list[Selector]:
    """Those of all the members' rules about neighbours."""
    found: dict[Selector, None] = {}
    for rules, namespace in {(a.group.shape.rules, a.presence.identity.namespace) for a in asks}:
        found.update((term.selector.seen_from(namespace), None) for term in terms_of(rules))
    return list(found)
