"""The domains that come nearest to holding an application with a required `topology`."""

import numpy as np

from offerkit.core.engine.wiring import Wiring
from offerkit.core.place.bounds import slots_in
from offerkit.core.place.goal import Goal
from offerkit.core.state.asks import Ask
from offerkit.core.state.attributes import NO_DOMAIN, Level
from offerkit.core.state.table import Costs, Matrix
from offerkit.core.state.topology import domains_of_run, required_level
from offerkit.model.explanations import NearDomain

_NEAREST = 3


def nearest_domains(wiring: Wiring, ask: Ask) -> list[NearDomain]:
    """Its own and its reserved domain first, then those with room for most of it."""
    cluster, columns = wiring.cluster, wiring.cluster.table.columns
    if (level := required_level(cluster, ask)) is None:
        return []
    goal = wiring.goals.of(ask, len(ask.pending))
    if goal.bound < len(goal.asks):  # Only the members that share its domain count.
        needs = [need for kind in goal.kinds for need in kind if need[0].topology == ask.topology]
        goal = wiring.goals.make(
            needs or [(ask, 1)], min(sum(n for _, n in needs) or 1, goal.least)
        )
    now, empty = (
        _fitting(wiring, goal, level, room) for room in (columns.available, columns.total)
    )
    own, hold = domains_of_run(cluster, ask, level), cluster.holds.of(ask)
    held = level.sums(columns.only(node for _, node in (hold.places() if hold else ()))) > 0
    order = np.lexsort((-empty, -now, empty < goal.least, ~held, ~own))
    codes = [code for code in order.tolist() if code != NO_DOMAIN and (own[code] or not own.any())]
    return [
        NearDomain(
            level.label,
            level.names[code],
            int(now[code]),
            int(empty[code]),
            goal.most,
            _holders(wiring, level, code),
        )
        for code in codes[:_NEAREST]
    ]


def _fitting(wiring: Wiring, goal: Goal, level: Level, room: Matrix) -> Costs:
    """For each domain, the most of the goal's executors that this room could take, by a count."""
    columns, filters = wiring.cluster.table.columns, wiring.filters
    fitting, supply = np.zeros(len(level.names)), np.array([level.sums(c) for c in room.clip(0)])
    for kind in goal.largest_first:
        ask, count, size = goal.asks[kind], goal.counts[kind], goal.sizes[kind]
        slots = slots_in(columns, room, ask, filters.eligibility(ask.group.shape).mask, count)
        for each in filters.applying(ask):
            each.cap(ask, slots)
        left = (supply[size > 0] // size[size > 0, None]).min(axis=0, initial=count)
        taken = np.minimum(level.sums(slots), left)
        fitting, supply = fitting + taken, supply - size[:, None] * taken
    return np.minimum(fitting, goal.most)


def _holders(wiring: Wiring, level: Level, code: int) -> list[str]:
    inside = (g for n, g in wiring.cluster.holds.reserved.items() if level.codes[n.row] == code)
    return sorted({group.lead.run.record.application.name for group in inside})
