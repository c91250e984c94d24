"""What must hold between steps. Tests check it after each one, and the service periodically.

Each check yields an `Invariant` and whom it fails for, and a test makes each one fail.
"""

import math
from collections import Counter
from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from offerkit.core.engine.wiring import Wiring
from offerkit.core.state.asks import Ask
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.nodes import NodeState
from offerkit.model.resources import MILLI, add_amounts
from offerkit.model.runs import ExecutorState


class Invariant(StrEnum):
    """Each value says what is wrong."""

    GPU_ONCE = "a GPU is given twice"
    PORT_ONCE = "a port is given twice"
    NODE_ACCOUNTS = "its devices and ports do not match its allocations"
    UNCOUNTED = "room is subtracted for an attempt that has ended"
    BALANCE = "its balance is not its last offer less what that had not counted"
    NO_TRANSACTION = "a transaction was not undone"
    ROW = "its row in the table does not match its accounts"
    ALLOCATIONS = "the nodes and the accounts disagree on the allocations"
    TAKES_ROOM = "a running executor takes no room"
    PER_NODE = "its count per node is wrong"
    ACTIVE = "its count of active executors is wrong"
    MAX_PER_NODE = "it is over max_per_node"
    PENDING = "its pending executors and those that wait differ"
    TURNS = "more or fewer of it have a turn than its parallelism and its after allow"
    CLASS = "it is in a class without waiting, or waits without one"
    ENDED = "it waits though its run has ended"
    EXECUTORS = "the count of live executors is wrong"
    RESERVED_FOR_WAITING = "it is reserved for an ask that does not wait"
    RESERVATION_LINKED = "its reservation is not linked to it and to its ask"
    NOMINATED_FOR_WAITING = "it has more nominations than waiting executors"
    MAX_FRACTION = "more nodes are reserved than max_fraction allows"
    LAUNCHES_SENT = "a launch was counted and never sent"
    NOT_OVERDRAWN = "placements exceeded what was free"
    OFFERS_ANSWERED = "it is neither answered nor gathered"
    QUEUE_USAGE = "its usage does not match its executors"


class Violation(NamedTuple):
    invariant: Invariant
    subject: str = "core"

    def __str__(self) -> str:
        return f"{self.subject}: {self.invariant}"


def violations(wiring: Wiring) -> list[Violation]:
    cluster = wiring.cluster
    nodes = [*cluster.table.nodes.values(), *cluster.table.unreported.values()]
    asks = [ask for run in wiring.runs.by_id.values() for ask in run.asks.values()]
    found = [Violation(each, f"node {node.name}") for node in nodes for each in _check_node(node)]
    found += [Violation(each, f"ask {ask.id}") for ask in asks for each in _check_ask(cluster, ask)]
    if sum(len(node.allocations) for node in nodes) != len(cluster.accounts.allocations):
        found.append(Violation(Invariant.ALLOCATIONS))
    if sum(ask.count for ask in asks) != wiring.runs.executors:
        found.append(Violation(Invariant.EXECUTORS))
    if not found:  # A row can be worked out only from sound accounts.
        found += _check_rows(cluster)
    return [
        *found,
        *_check_holds(wiring, set(asks)),
        *_check_offers(wiring),
        *_check_queues(cluster),
    ]


def _check_node(node: NodeState) -> Iterator[Invariant]:
    devices: Counter[int] = Counter()
    ports: Counter[int] = Counter()
    balance = Counter(node.reported_free)
    for key, allocation in node.allocations.items():
        for device in allocation.attempt.gpus:
            devices[device] += allocation.ask.demand.per_device
        for _, port in allocation.attempt.ports:
            ports[port] += 1
        if key in node.uncounted:
            add_amounts(balance, allocation.ask.demand.amounts, -1)
    if any(used > MILLI for used in devices.values()):
        yield Invariant.GPU_ONCE
    if any(count > 1 for count in ports.values()):
        yield Invariant.PORT_ONCE
    booked = Counter({device: MILLI - left for device, left in enumerate(node.devices)})
    if devices != booked or set(ports) != node.port_use:
        yield Invariant.NODE_ACCOUNTS
    if not node.uncounted <= node.allocations.keys():
        yield Invariant.UNCOUNTED
    for name in node.unlimited:  # These are not counted exactly.
        balance[name] = node.balance[name]
    if balance != Counter(node.balance):
        yield Invariant.BALANCE
    if node.planned or node.departing:
        yield Invariant.NO_TRANSACTION


def _check_rows(cluster: ClusterState) -> Iterator[Violation]:
    """Compares the columns, whose room changes by differences, with that room worked out anew."""
    columns = cluster.table.columns
    fresh = columns.matrix_of([node.available_without(()) for node in columns.rows])
    unreserved = columns.matrix_of([node.unreserved for node in columns.rows])
    wrong = (fresh != columns.available) | (unreserved != columns.unreserved)
    for row in wrong.any(axis=0).nonzero()[0].tolist():
        yield Violation(Invariant.ROW, f"node {columns.rows[row].name}")


def _check_ask(cluster: ClusterState, ask: Ask) -> Iterator[Invariant]:
    on_node = [e.attempts[-1] for e in ask.placed()]
    if any(attempt.id not in cluster.accounts.allocations for attempt in on_node):
        yield Invariant.TAKES_ROOM
    if Counter(attempt.node for attempt in on_node) != Counter(ask.per_node):
        yield Invariant.PER_NODE
    if ask.active != sum(attempt.stop is None for attempt in on_node):
        yield Invariant.ACTIVE
    most = ask.group.shape.rules.max_per_node
    if most is not None and max(ask.per_node.values(), default=0) > most:
        yield Invariant.MAX_PER_NODE
    yield from _check_line(cluster, ask)


def _check_line(cluster: ClusterState, ask: Ask) -> Iterator[Invariant]:
    record, now = ask.run.record, cluster.clock.now
    pending = {n: e for n, e in ask.executors.items() if e.state is ExecutorState.PENDING}
    ready = {n for n, executor in pending.items() if (executor.not_before or 0) <= now}
    size = record.sizes[ask.group.name] if record.ended is None and not ask.workload else 0
    waiting = 0 if ask.suspended else len(ready) + max(size - len(ask.executors), 0)
    places = {n for n in ask.pending if n in ready or n not in ask.executors}
    if len(places) != len(ask.pending) or len(places) + ask.held_back != waiting:
        yield Invariant.PENDING
    if ask.backlog:
        turns = 0 if record.unmet else (ask.group.parallelism or math.inf) - len(ask.placed())
        if len(ask.pending) != min(turns, waiting):
            yield Invariant.TURNS
    if bool(ask.pending) != (ask.equivalents is not None):
        yield Invariant.CLASS
    if (pending or ask.pending) and record.ended is not None:
        yield Invariant.ENDED


def _check_holds(wiring: Wiring, asks: set[Ask]) -> Iterator[Violation]:
    cluster, holds = wiring.cluster, wiring.cluster.holds
    for node, group in holds.reserved.items():
        if group.lead not in asks or not group.lead.pending:
            yield Violation(Invariant.RESERVED_FOR_WAITING, f"node {node.name}")
        if node.reservation is not group or holds.reservation_of(group.lead) is not group:
            yield Violation(Invariant.RESERVATION_LINKED, f"node {node.name}")
    for ask, nomination in holds.nominations.items():
        waiting = len(ask.pending) if ask in asks else ask.group.min
        if ask.run.record.ended is not None or len(nomination.nodes) > waiting:
            yield Violation(Invariant.NOMINATED_FOR_WAITING, f"ask {ask.id}")
    most = cluster.table.share_of_nodes(cluster.settings.reservations.max_fraction)
    if wiring.contact.connected and sum(not g.first for g in holds.reserved.values()) > most:
        yield Violation(Invariant.MAX_FRACTION)


def _check_offers(wiring: Wiring) -> Iterator[Violation]:
    if wiring.attempts.launches:
        yield Violation(Invariant.LAUNCHES_SENT)
    if wiring.cluster.accounts.overdrawn:
        yield Violation(Invariant.NOT_OVERDRAWN)
    for offer in wiring.offers.unanswered() if wiring.contact.connected else ():
        yield Violation(Invariant.OFFERS_ANSWERED, f"offer {offer.id}")


def _check_queues(cluster: ClusterState) -> Iterator[Violation]:
    """Checks only each queue's sums, since a reload or an adoption may leave it over its max."""
    counts = Counter((a.ask, a.attempt.grants) for a in cluster.accounts.allocations.values())
    counts.update({(ask, ()): len(each.nodes) for ask, each in cluster.holds.nominations.items()})
    usage: dict[str, dict[str, int]] = {}
    for (ask, grants), count in counts.items():
        charge = cluster.settings.gpu_equivalents.counted(ask.amounts_with(grants))
        for queue in ask.run.queue.chain if ask.run.queue.known else ():
            add_amounts(usage.setdefault(queue.path, {}), charge, count)
    for path, queue in cluster.queues.by_path.items():
        if Counter(queue.usage) != Counter(usage.get(path, {})):
            yield Violation(Invariant.QUEUE_USAGE, f"queue {path}")
