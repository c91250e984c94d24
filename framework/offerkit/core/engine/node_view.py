"""Whose work is on one node, and who has a say over it, at one moment."""

from collections import Counter
from typing import NamedTuple

from msgspec.structs import replace

from offerkit.core.engine.wiring import Wiring
from offerkit.core.state.asks import Allocation
from offerkit.core.state.nodes import NodeState
from offerkit.model.device_use import device_names, gpu_numbers
from offerkit.model.nodes import Cordon, Node
from offerkit.model.runs import Executor, Run

_CORDON_TAINT = "node.kubernetes.io/unschedulable"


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
    records: tuple[Run, Executor]  # Copies, by which its health is judged.


class NodeView(NamedTuple):
    work: list[WorkView]
    reserved_for: Whose | None
    nominated_for: list[Whose]
    cordon: Cordon | None  # Our own.
    cordoned_by_cluster: bool
    others_by_namespace: dict[str, int]  # How many pods.
    others_claims: dict[str, list[str]]  # By device.
    given_up: int  # How many pods of lost attempts are still there. Their room counts as others'.
    healthy_after: float


def has_clusters_cordon(reported: Node) -> bool:
    """Where trouble closes a node too, only its taint can tell of a cordon."""
    marked = any(taint.key == _CORDON_TAINT for taint in reported.taints)
    return reported.is_cordoned or (marked and not reported.schedulable)


def node_view(wiring: Wiring, name: str, now: float) -> NodeView | None:
    cluster, reported = wiring.cluster, wiring.maintenance.reported.get(name)
    if reported is None:
        return None
    node, occupants = cluster.table.nodes[name], cluster.occupancy.occupants
    here = {k: occupants[k][1] for k in cluster.occupancy.reported if occupants[k][0] == name}
    given_up = set(filter(wiring.statuses.is_written_off, here))
    foreign = here.keys() - node.allocations.keys() - given_up
    leaving = {key for key, presence in here.items() if presence.terminating}
    return NodeView(
        [_work(each, key in leaving, now) for key, each in node.allocations.items()],
        Whose.of(node.reservation.lead.run.record) if node.reservation else None,
        list(dict.fromkeys(Whose.of(ask.run.record) for ask in node.nominated)),
        wiring.maintenance.cordons.get(name),
        has_clusters_cordon(reported),
        Counter(here[key].identity.namespace for key in foreign),
        _foreign_claims(node),
        len(given_up),
        cluster.settings.failures.healthy_after,
    )


def _foreign_claims(node: NodeState) -> dict[str, list[str]]:
    claims: dict[str, list[str]] = {}
    for holding in node.holdings:
        for grant in holding.grants if node.allocations.keys().isdisjoint(holding.users) else ():
            claims.setdefault(grant.device, []).append(holding.claim)
    return claims


def _work(each: Allocation, is_leaving: bool, now: float) -> WorkView:
    attempt, workload = each.attempt, each.ask.workload
    attempts = (*each.executor.attempts[:-1], replace(attempt))  # The others have ended.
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
        attempt.stop.reason if attempt.stop else "its pod is being deleted" if is_leaving else None,
        attempt.borrowed is not None,
        (replace(each.ask.run.record), replace(each.executor, attempts=attempts)),
    )
