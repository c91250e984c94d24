"""Answers by a count for the gangs that only amounts, a required domain and a limit bind.

Each function says yes only where the planner would agree, and otherwise leaves it to the planner.
"""

from collections.abc import Iterable

import numpy as np

from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.filter.quota import Quota
from offerkit.core.filter.topology import OneDomain
from offerkit.core.place.bounds import slots_in
from offerkit.core.place.goal import Goal
from offerkit.core.place.locality import able_domains
from offerkit.core.state.asks import Ask, charge_for
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.limit_holds import Limit, limits_on
from offerkit.core.state.nodes import NO_ROW, NodeState
from offerkit.core.state.queues import APPLICATIONS
from offerkit.core.state.topology import is_placed, required_level


def _is_plain(cluster: ClusterState, filters: Pipeline, goal: Goal) -> bool:
    if not goal.asks or goal.spare or goal.bound < len(goal.asks) or cluster.table.listing:
        return False
    lead = goal.asks[0]
    if not lead.run.queue.known or lead.run.queue.by_model or is_placed(lead):
        return False
    return all(
        ask.run is lead.run
        and not (ask.demand.share or ask.demand.claims or ask.group.shape.ports)
        and all(isinstance(each, Quota | OneDomain) for each in filters.applying(ask))
        for ask in goal.asks
    )


def _is_within(goal: Goal, limits: Iterable[Limit]) -> bool:
    wanted = charge_for(goal.needs(goal.counts)) | {APPLICATIONS: 1}
    return all(wanted.get(limit.counted, 0) <= limit.left for limit in limits)


def fits_when_vacant(cluster: ClusterState, filters: Pipeline, goal: Goal) -> bool:
    """Whether one domain has nodes enough to give each kind its own, within the unused limits."""
    if not _is_plain(cluster, filters, goal):
        return False
    columns, lead = cluster.table.columns, goal.asks[0]
    unused = (limit._replace(used=0, held=0) for limit in limits_on(lead, cluster.clock.now))
    common = np.all([filters.eligibility(ask.group.shape).mask for ask in goal.asks], axis=0)
    if not (common.any() and _is_within(goal, unused)):
        return False
    most = int(common.sum())
    if level := required_level(cluster, lead):
        most = int(level.sums(common)[able_domains(filters, lead, level)].max(initial=0))
    if sum(goal.counts) <= most:  # An eligible node takes at least one.
        return True
    needed = 0
    for ask, count in zip(goal.asks, goal.counts, strict=True):
        slots = slots_in(columns, columns.total, ask, common, count)
        needed += -(-count // int(slots[common].min()))
    return needed <= most


def fits_once_emptied(
    cluster: ClusterState, filters: Pipeline, goal: Goal, places: list[tuple[Ask, NodeState]]
) -> bool:
    """Whether the goal has just these places, in one domain, and each node could take its part."""
    if not _is_plain(cluster, filters, goal) or goal.nominated:
        return False
    lead, by_kind = goal.asks[0], goal.by_kind(places)
    rows = [node.row for _, node in places]
    if NO_ROW in rows or [each.total() for each in by_kind] != goal.counts:
        return False
    # Whether another's place under a limit yields can change with each member that is placed.
    kept = {q: q.hold for q in lead.run.queue.chain if q.hold and not q.hold.is_for(lead)}
    limits = (
        each._replace(held=hold.record.amounts.get(each.counted, 0))
        if (hold := kept.get(each.level))
        else each
        for each in limits_on(lead, cluster.clock.now)
    )
    if not _is_within(goal, limits):
        return False
    if (level := required_level(cluster, lead)) and len(set(level.codes[rows].tolist())) > 1:
        return False
    left = {node: node.total() for _, node in places}
    for ask, counts in zip(goal.asks, by_kind, strict=True):
        eligible = filters.eligibility(ask.group.shape).mask
        if not all(eligible[n.row] and left[n].try_take(ask.demand) for n in counts.elements()):
            return False
    return True
