"""Who may borrow reserved room under `reservations.lend`, and where."""

from offerkit.core.state.asks import Ask
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.holds import ReservationGroup
from offerkit.core.state.nodes import NodeState
from offerkit.model.outside import SYSTEM_CRITICAL


def may_borrow(cluster: ClusterState, ask: Ask) -> bool:
    """Whether its next executor could be evicted at any time, and take nothing else with it.

    One that has been recalled runs too long to borrow again.
    """
    group = ask.group
    if not (cluster.settings.reservations.lend and group.preemptible and ask.pending):
        return False
    if ask.gang or (group.leader and (ask.workload or ask.run.record.size > 1)):
        return False
    if ask.presence.anti_affinity or (ask.workload and ask.priority >= SYSTEM_CRITICAL):
        return False
    return not ask.was_recalled


def lent_to(cluster: ClusterState, ask: Ask) -> list[NodeState]:
    """The reserved nodes on offer whose room the ask may borrow, and that have enough."""
    identity = ask.presence.identity
    if any(budget.selector.matches(identity) for budget in cluster.budgets.values()):
        return []
    return [
        node
        for group in cluster.holds.reservations.values()
        if (roomy := [n for n in group.members if n.offered and n.available.fits(ask.demand)])
        if _lends(group, ask)
        for node in roomy
    ]


def _lends(group: ReservationGroup, ask: Ask) -> bool:
    if group.lead.run is ask.run or not group.lead.group.may_preempt or group.is_met():
        return False
    return not any(_would_bar(ask, holder) for holder in group.asks)


def _would_bar(ask: Ask, holder: Ask) -> bool:
    """Whether it could make a node fail the holder's rules, which would end the reservation."""
    rules, namespace = holder.group.shape.rules, holder.presence.identity.namespace
    takes_ports = ask.group.shape.ports or ask.presence.host_ports
    if takes_ports and (holder.demand.fixed_ports or rules.host_ports):
        return True
    terms = (*rules.anti_affinity, *(each.nearby for each in rules.spread))
    return any(term.seen_from(namespace).selector.matches(ask.presence.identity) for term in terms)
