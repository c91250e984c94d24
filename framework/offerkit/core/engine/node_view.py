"""Whose work is on one node, and who has a say over it, at one moment."""

from collections import Counter
from typing import NamedTuple

from offerkit.core.engine.wiring import Wiring
from offerkit.core.state.asks import Allocation
from offerkit.core.state.nodes import NodeState
from offerkit.model.device_use import device_names, gpu_numbers
from offerkit.model.nodes import Cordon
from offerkit.model.runs import Run


class Whose(NamedTuple):
    id: str
    name: str
    owner: str
    queue: str

    @classmethod
    def of(cls, run: Run) -> "Whose":
        return cls(run.id, run.application.name, run.owner, run.application.queue)


class WorkView(NamedTuple):
    """One of our executors."""

    run: Whose
    group: str
    number: int  # Its index.
    pod: str | None
    state: str
    start: float
    ends_by: float | None
    amounts: dict[str, int]
    gpus: tuple[int, ...]
    devices: tuple[str, ...]
    stopping: str | None  # Why.
    borrowed: bool  # It is in reserved room, until the holder calls for that.


class NodeView(NamedTuple):
    work: list[WorkView]
    reserved_for: Whose | None
    nominated_for: list[Whose]
    cordon: Cordon | None  # Our own.
    cordoned_by_cluster: bool
    offered_at: float | None  # Kept only of exclusive offers.
    others_by_namespace: dict[str, int]  # How many pods.
    others_claims: dict[str, list[str]]  # By device.


def node_view(wiring: Wiring, name: str, now: float) -> NodeView | None:
    cluster, reported = wiring.cluster, wiring.maintenance.reported.get(name)
    if reported is None:
        return None
    node, occupants = cluster.table.nodes[name], cluster.occupancy.occupants
    foreign = (occupants[key] for key in cluster.occupancy.reported - node.allocations.keys())
    return NodeView(
        [_work(each, now) for each in node.allocations.values()],
        Whose.of(node.reservation.lead.run.record) if node.reservation else None,
        list(dict.fromkeys(Whose.of(ask.run.record) for ask in node.nominated)),
        wiring.maintenance.cordons.get(name),
        reported.is_cordoned,
        node.offered_at,
        Counter(presence.identity.namespace for where, presence in foreign if where == name),
        _foreign_claims(node),
    )


def _foreign_claims(node: NodeState) -> dict[str, list[str]]:
    claims: dict[str, list[str]] = {}
    for holding in node.holdings:
        for grant in holding.grants if node.allocations.keys().isdisjoint(holding.users) else ():
            claims.setdefault(grant.device, []).append(holding.claim)
    return claims


def _work(each: Allocation, now: float) -> WorkView:
    attempt, workload = each.attempt, each.ask.workload
    return WorkView(
        Whose.of(each.ask.run.record),
        each.executor.group,
        each.executor.index,
        workload.name if workload else None,
        "unreachable" if attempt.unreachable else str(attempt.state),
        attempt.start,
        each.ends_by(now),
        each.amounts,
        gpu_numbers(each.node.node, attempt),
        device_names(attempt),
        attempt.stop.reason if attempt.stop else None,
        attempt.borrowed is not None,
    )
