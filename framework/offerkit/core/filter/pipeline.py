"""Running the listed filters."""

from collections.abc import Hashable
from functools import lru_cache
from pkgutil import resolve_name
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from offerkit.core.filter import FILTERS
from offerkit.core.filter.base import ANY_NUMBER, DynamicFilter, Filter, StaticFilter
from offerkit.core.state.asks import Ask
from offerkit.core.state.attributes import Mask
from offerkit.core.state.capacity import Demand
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.dirty import Change
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.reasons import Blocked, Cause
from offerkit.model.shapes import Rules, Shape

KINDS: list[type[Filter]] = [resolve_name(f"{__package__}.{name}") for name in FILTERS]

Checks = list[tuple[Cause, Mask]]

_CACHE_BYTES = 32 << 20


class Eligibility(NamedTuple):
    """Which nodes pass the static filters for a shape, and the first that each other node fails."""

    mask: Mask
    possible: bool
    large: bool  # It needs over half of some resource on every node that passes.
    failed: NDArray[np.unsignedinteger]  # For each row that fails, an index into `causes`.
    causes: tuple[Cause, ...]

    def first_failure(self, node: NodeState, checks: Checks) -> Cause | None:
        """The first static filter that rules a node out, or else the first of `checks`."""
        if not self.mask[node.row]:
            return self.causes[int(self.failed[node.row])]
        return (
            next((cause for cause, passes in checks if not passes[node.row]), None)
            if checks
            else None
        )


class Pipeline:
    """One of each listed filter, and a cache of the static ones' results for each shape."""

    def __init__(self, cluster: ClusterState) -> None:
        self._cluster = cluster
        filters = [kind(cluster) for kind in KINDS]
        self._static = [each for each in filters if isinstance(each, StaticFilter)]
        self._dynamic = [each for each in filters if isinstance(each, DynamicFilter)]
        self._concerned = lru_cache(4096)(self._concerned_by)
        self.unblocked_by = {
            change: [each for each in self._dynamic if change in each.unblocked_by]
            for change in Change
        }
        self.reasons = [each.reason for each in filters]
        self.regrouped_by = frozenset[Change]().union(*(f.regrouped_by for f in self._dynamic))
        self.watched = self.regrouped_by.union(*(f.unblocked_by for f in self._dynamic))
        self._version = -1
        self._settings = cluster.settings

    def eligibility(self, shape: Shape) -> Eligibility:
        cluster = self._cluster
        rows = cluster.table.columns.rows
        if self._version != cluster.table.version or self._settings is not cluster.settings:
            self._version, self._settings = cluster.table.version, cluster.settings
            self._cached = lru_cache(_CACHE_BYTES // max(len(rows), 1024))(self._eligibility)
        return self._cached(shape)

    def _eligibility(self, shape: Shape) -> Eligibility:
        columns, demand = self._cluster.table.columns, Demand(shape)
        mask = np.ones(len(columns.rows), bool)
        checks = [(each.reason, check) for each in self._static for check in each.checks(demand)]
        passed = np.zeros(len(columns.rows), np.min_scalar_type(len(checks)))
        causes: list[Cause] = []
        for reason, (passes, subject, waivable) in checks:
            if not (passes.all() or (waivable and not (mask & passes).any())):
                causes.append(Cause(reason, subject))
                mask &= passes
                passed += mask
        twice = mask.copy()
        for name, amount in shape.resources:
            twice &= columns.has_enough(columns.total, name, 2 * amount)
        return Eligibility(mask, bool(mask.any()), not twice.any(), passed, tuple(causes))

    def applying(self, ask: Ask) -> list[DynamicFilter]:
        return [each for each in self._concerned(ask.group.shape.rules) if each.applies(ask)]

    def has_named_rules(self, shape: Shape) -> bool:
        """Whether any filter that names `rules` may have a say in the shape."""
        return any(each.rules for each in self._concerned(shape.rules))

    def _concerned_by(self, rules: Rules) -> list[DynamicFilter]:
        return [
            each
            for each in self._dynamic
            if not each.rules or any(getattr(rules, name) not in ((), None) for name in each.rules)
        ]

    def dynamic_checks(self, ask: Ask) -> Checks:
        return self._checks(ask, self.applying(ask))

    def _checks(self, ask: Ask, filters: list[DynamicFilter]) -> Checks:
        return [
            (Cause(each.reason, subject), passes)
            for each in filters
            for passes, subject, waivable in each.checks(ask)
            if not waivable or (passes & self.eligibility(ask.group.shape).mask).any()
        ]

    def passing(self, ask: Ask, only: list[DynamicFilter] | None = None) -> Mask:
        """The nodes that pass the static filters, and all or `only` some of the dynamic ones.

        Do not change the mask: it may be the cached one.
        """
        mask = self.eligibility(ask.group.shape).mask
        for _, passes in self._checks(ask, self.applying(ask) if only is None else only):
            mask = mask & passes
        return mask

    def passing_for_batch(
        self, ask: Ask, only: list[DynamicFilter] | None = None
    ) -> tuple[Mask, int, int]:
        """`passing`, and how many executors it is good for: in all, and on one node."""
        mask, batch, per_node = self.eligibility(ask.group.shape).mask, ANY_NUMBER, ANY_NUMBER
        if filters := self.applying(ask) if only is None else only:
            mask = self.passing(ask, filters)
            batch = min(each.batch(ask) for each in filters)
            per_node = min(each.per_node(ask) for each in filters)
        return mask, batch, per_node

    def gate(self, ask: Ask) -> Blocked | None:
        """The first filter's word that rules out every node."""
        for each in self.applying(ask):
            if blocked := each.gate(ask):
                return blocked
        cause = ask.group.shape.rules.blocked
        return Blocked(cause) if cause else None

    def keys(self, ask: Ask) -> list[tuple[DynamicFilter, Hashable]]:
        """What the filters tell this ask from others of its shape by."""
        return [(f, key) for f in self.applying(ask) if (key := f.key(ask)) is not None]

    def reaches_far(self, ask: Ask) -> bool:
        """Whether a node can stop passing for the ask without a change on that node."""
        return any(each.reaches_far for each in self.applying(ask))
