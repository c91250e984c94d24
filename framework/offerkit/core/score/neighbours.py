"""What preferred pod affinity and soft topology spread add to a node's cost, under any policy.

Each ranks the nodes that fit from kube-scheduler's counts. Its scale is not used: there, one more
neighbour weighs ever less as they grow in number, and a policy that packs would soon outweigh it.
"""

from collections import defaultdict
from math import log

import numpy as np
from numpy.typing import NDArray

from offerkit.core.filter.domains import in_domain
from offerkit.core.filter.taints import tolerated
from offerkit.core.score.preferences import PREFERENCE_WEIGHT
from offerkit.core.state.asks import Ask
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.occupancy import Tally
from offerkit.core.state.table import Costs, Rows
from offerkit.model.neighbours import PodPreference

_LEAST = 1.5  # What any node but the best costs: more than a policy's costs span.


class Neighbours:
    def __init__(self, cluster: ClusterState) -> None:
        self._table = cluster.table
        self._occupancy = cluster.occupancy

    def matter_to(self, ask: Ask) -> bool:
        """Whether the ask has a soft rule, or some occupant has one about it."""
        rules = ask.group.shape.rules
        return bool(
            rules.pod_preferences
            or rules.soft_spread
            or self._occupancy.preferences_about(ask.presence.identity)
        )

    def shift_with_each(self, ask: Ask) -> bool:
        """Whether each of the ask's executors may change the ranks for the next."""
        identity = ask.presence.identity
        return bool(ask.group.shape.rules.soft_spread) or any(
            each.nearby.selector.matches(identity) for each in _preferences(ask)
        )

    def penalty(self, ask: Ask, rows: Rows) -> Costs:
        """The added cost of each of the rows that fit, which depends on the others."""
        penalty = _scaled(-self._attraction(ask, rows))
        if ask.group.shape.rules.soft_spread:
            penalty += _scaled(self._skew(ask, rows))
        return penalty

    def _attraction(self, ask: Ask, rows: Rows) -> Costs:
        """The weights of its terms for each occupant in a row's domain, and of theirs for it."""
        columns, occupancy = self._table.columns, self._occupancy
        by_key: dict[str, NDArray[np.int64]] = defaultdict(
            lambda: np.zeros(len(columns.rows), np.int64)
        )
        for own in _preferences(ask):
            tally = Tally((own.nearby.selector,), terminating=True, nominated=own.weight < 0)
            by_key[own.nearby.topology_key] += own.weight * occupancy.column(tally)
        for theirs in occupancy.preferences_about(ask.presence.identity) or ():
            occupancy.add_weights(theirs, by_key[theirs.nearby.topology_key])
        attraction = np.zeros(len(rows))
        for key, weights in by_key.items():
            attraction += in_domain(columns.attributes, weights, key)[rows]
        return attraction

    def _skew(self, ask: Ask, rows: Rows) -> Costs:
        """How far one more in a row's domain would pass `max_skew`. Lacking a key is worst."""
        rules, nodes = ask.group.shape.rules, self._table.columns.attributes
        keys = (spread.nearby.topology_key for spread in rules.soft_spread)
        labelled = np.all([nodes.has_label(key) for key in keys], axis=0)
        inside, skew = labelled[rows], np.zeros(len(rows))
        for spread in rules.soft_spread if inside.any() else ():
            term = spread.nearby.seen_from(ask.presence.identity.namespace)
            if not term.selector.labels:  # As under `DoNotSchedule`, an empty one counts nobody.
                continue
            tally = Tally((term.selector,), terminating=False, nominated=True)
            counts = self._occupancy.column(tally) * labelled
            if spread.honour_labels and rules.node_terms:
                counts *= nodes.matching(rules.node_terms)
            if spread.honour_taints:
                counts *= tolerated(nodes, rules)
            sums = in_domain(nodes, counts, term.topology_key)[rows]
            over = np.maximum(sums - sums[inside].min() - (spread.max_skew - 1), 0)
            domains = np.count_nonzero(
                np.bincount(nodes.label(term.topology_key).codes[rows[inside]])
            )
            # As in kube-scheduler, one too many counts for more where the domains are small.
            skew += over * log(domains + 2)
        skew[~inside] = skew.max() + 1
        return skew


def _preferences(ask: Ask) -> list[PodPreference]:
    namespace = ask.presence.identity.namespace
    return [each.seen_from(namespace) for each in ask.group.shape.rules.pod_preferences]


def _scaled(faults: Costs) -> Costs:
    """Nothing for the lowest, and for the rest from `_LEAST` up to an unmet node preference."""
    gaps: Costs = faults - faults.min()
    if not (widest := gaps.max()):
        return gaps
    return np.where(gaps > 0, _LEAST + gaps * ((PREFERENCE_WEIGHT - _LEAST) / widest), 0.0)
