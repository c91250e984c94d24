"""What unmet preferences and soft taints add to a node's cost, under any policy."""

from functools import lru_cache

import numpy as np

from offerkit.core.filter.taints import SOFT_TAINT, tolerates
from offerkit.core.state.table import Costs, NodeTable
from offerkit.model.shapes import Rules

# kube-scheduler's weights, against 1 for the packing score.
PREFERENCE_WEIGHT = 2.0
SOFT_TAINT_WEIGHT = 3.0

_CACHE_BYTES = 16 << 20


class Preferences:
    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self._version = -1

    def penalty(self, rules: Rules) -> Costs | None:
        """The added cost of each row, or `None` if there is none anywhere."""
        rows = self._table.columns.rows
        if self._version != self._table.version:
            self._version = self._table.version
            self._cached = lru_cache(_CACHE_BYTES // (8 * max(len(rows), 1024)))(self._penalty)
        return self._cached(rules)

    def _penalty(self, rules: Rules) -> Costs | None:
        columns = self._table.columns
        penalty = np.zeros(len(columns.rows))
        total = sum(preference.weight for preference in rules.preferences)
        for preference in rules.preferences if total else ():
            unmet = ~columns.attributes.matching_term(preference.term)
            penalty += unmet * (PREFERENCE_WEIGHT * preference.weight / total)
        taints = columns.attributes.field("taints")
        counts = [
            sum(taint.effect == SOFT_TAINT and not tolerates(rules, taint) for taint in listed)
            for listed in taints.numbers
        ]
        soft = np.array(counts, int)[taints.codes]
        if soft.any():
            penalty += soft * (SOFT_TAINT_WEIGHT / soft.max())
        return penalty if penalty.any() else None
