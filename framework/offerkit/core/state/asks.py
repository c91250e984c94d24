"""Live runs as the core works with them: asks, and the allocations that they have on nodes."""

from __future__ import annotations

import heapq
from bisect import bisect_right
from collections.abc import Hashable, Iterator
from itertools import chain, islice
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from offerkit.core.state.capacity import Devices, Grants, NamedPorts, demand_of
from offerkit.core.state.roster import Backlog, Roster
from offerkit.model.applications import Group
from offerkit.model.gpu_equivalents import GpuEquivalents
from offerkit.model.neighbours import Identity, Presence
from offerkit.model.outside import Workload
from offerkit.model.resources import GPU, add_amounts
from offerkit.model.runs import ON_NODE, Attempt, Executor, ExecutorState, Run, RunState
from offerkit.model.shapes import gpu_of

if TYPE_CHECKING:
    from offerkit.core.state.gangs import Gang
    from offerkit.core.state.holds import Nomination
    from offerkit.core.state.nodes import NodeState
    from offerkit.core.state.queues import Queue

BY_ORDER = attrgetter("order")
_BY_INDEX = attrgetter("index")

# In a `short-first` queue: the wait that a new ask starts with, and what no time limit counts as.
HEAD_START, _LONGEST_SPAN = 60.0, 30 * 86400.0


class Order(NamedTuple):
    """An ask's place in its queue. The lowest goes first."""

    negated_priority: int
    share: float  # The run's dominant share in a fair queue. See `Ask.turn` for `short-first`.
    sequence: int  # The run's.
    place: int  # The group's, in its run.


class LiveRun:
    """A run that has not ended, or whose executors are still being stopped."""

    __slots__ = (
        "asks",
        "deciding",
        "declined",
        "gang",
        "nominated",
        "on_nodes",
        "queue",
        "record",
        "span",
        "usage",
    )

    def __init__(self, record: Run, queue: Queue) -> None:
        self.record = record
        self.queue = queue
        self.usage: dict[str, int] = {}  # Kept only in a fair queue.
        self.declined: dict[str, int] = {}  # Offers declined on its account, by reason code.
        self.gang: Gang | None = None
        self.on_nodes = 0  # Executors, with those that are being stopped.
        self.nominated = 0  # Executors that room is nominated for.
        groups = record.application.groups
        self.asks = {group.name: Ask(self, group, place) for place, group in enumerate(groups)}
        # The groups whose result is the run's.
        leaders = [ask for ask in self.asks.values() if ask.group.leader]
        self.deciding = leaders or list(self.asks.values())
        self.span = max((_span(ask.group) for ask in self.deciding), default=_LONGEST_SPAN)

    @property
    def is_let_in(self) -> bool:
        """Whether it has started, and keeps its place under `max_applications`."""
        return self.record.state is RunState.RUNNING and not self.record.unseated


class Ask:
    """One group of a run, or one external workload. It waits while `pending` is not empty."""

    __slots__ = (
        "active",
        "backlog",
        "backs_off_until",
        "charge",
        "count",
        "demand",
        "equivalents",
        "executors",
        "failed",
        "finished",
        "grants",
        "group",
        "id",
        "max_hold_time",
        "named_gang",
        "nomination",
        "on_nodes",
        "order",
        "pending",
        "per_node",
        "presence",
        "priority",
        "reported",
        "reserving",
        "run",
        "suspended",
        "topology",
        "waiting_charge",
        "waiting_since",
        "workload",
    )

    def __init__(
        self, run: LiveRun, group: Group, place: int, workload: Workload | None = None
    ) -> None:
        self.run = run
        self.group = group
        self.workload = workload
        self.id = workload.id if workload else f"{run.record.id}.{group.name}"
        self.demand = demand_of(group.shape)
        # What one executor counts as in its queue. `demand` is what it takes of a node.
        self.charge = self.waiting_charge = self.demand.amounts
        # Those of an external workload that is placed. Until then its claims count as their most.
        self.grants: Grants = ()
        if run.queue.gpu_equivalents.worth or group.shape.rules.claimed_gpu:
            self.recharge(run.queue.gpu_equivalents)
        self.priority = (workload or run.record.application).priority
        # The longest that an attempt can keep its room.
        limit = group.max_runtime
        self.max_hold_time = None if limit is None else limit + group.grace_period
        rules = group.shape.rules
        self.topology = rules.topology
        identity = workload.identity if workload else _identity(run.record, group)
        self.presence = Presence(
            identity, rules.anti_affinity, rules.host_ports, False, rules.pod_preferences
        )

        # Written by `lifecycle`.
        self.executors: dict[int, Executor] = {} if workload else Roster(run.record.id, group.name)
        self.count = 0  # Executors that are not removed.
        self.finished = 0  # Of those.
        self.failed = 0  # And those that have failed for good, under `on_failure: continue`.
        self.pending: list[int] = []  # A heap of the places in `executors` that need a node.
        self.backlog = Backlog() if group.parallelism or run.record.awaits else None
        self.waiting_since = 0.0
        self.backs_off_until = 0.0  # No executor's backoff ends later.
        self.named_gang: Gang | None = None
        self.suspended: str | None = None  # Why it is never queued: the core has failed on it.
        # By `Accounts`.
        self.active = 0  # Executors that are on a node and not being stopped.
        self.on_nodes = 0  # With those that are.
        self.per_node: dict[str, int] = {}
        # By `Holds`.
        self.reserving = False  # It leads a reservation.
        self.nomination: Nomination | None = None
        # By `PendingQueue`.
        self.order = Order(-self.priority, 0.0, run.record.sequence, place)
        self.equivalents: EquivalenceClass | None = None
        # By `Reports`.
        self.reported: object = None

    @property
    def gang(self) -> Gang | None:
        return self.named_gang or self.run.gang

    @property
    def done(self) -> int:
        """Executors that have had their run, and that a gang no longer needs."""
        return self.finished + self.failed

    @property
    def held_back(self) -> int:
        return self.backlog.size if self.backlog else 0

    @property
    def span(self) -> float:
        """How long its run may last, for `short-first`."""
        return _span(self.group) if self.workload else self.run.span

    @property
    def was_recalled(self) -> bool:
        """Whether its next executor has been evicted from lent room."""
        attempts = self.executors[self.pending[0]].attempts if self.pending else ()
        return any(each.borrowed and each.state is ExecutorState.PREEMPTED for each in attempts)

    def recharge(self, gpu_equivalents: GpuEquivalents) -> None:
        self.waiting_charge = gpu_equivalents.counted(self.amounts_with(()))
        self.charge = gpu_equivalents.counted(self.amounts_with(self.grants))

    def amounts_with(self, grants: Grants) -> dict[str, int]:
        """Its demand's amounts, with the GPU that its claims come to. Do not change them."""
        amounts, shape = self.demand.amounts, self.demand.shape
        if not (grants or shape.rules.claimed_gpu):
            return amounts
        return {name: n for name, n in (amounts | {GPU: gpu_of(shape, grants)}).items() if n}

    def turn(self, now: float) -> Order:
        """Its `order` at this time. Within its class, time changes nothing."""
        if not self.run.queue.short_first:
            return self.order
        priority, _, sequence, place = self.order
        return Order(
            priority,
            -(now - self.run.record.in_line_since + HEAD_START) / self.span,
            sequence,
            place,
        )

    def overtakes(self, other: Ask, now: float) -> bool:
        """Whether it is ahead of another run's ask in a `short-first` queue."""
        queue = self.run.queue
        rivals = queue.short_first and queue is other.run.queue and self.run is not other.run
        return rivals and self.turn(now) < other.turn(now)

    def follow(self) -> None:
        """Tells its gangs that its active, finished or pending executors have changed."""
        if self.named_gang:
            self.named_gang.follow(self)
        if self.run.gang:
            self.run.gang.follow(self)

    def placed(self) -> list[Executor]:
        """Its executors that take up room, by index."""
        return sorted((e for e in self.executors.values() if e.state in ON_NODE), key=_BY_INDEX)

    def line_up(self, places: list[range]) -> None:
        """Adds these to `pending`, which has the lowest of the backlog that may have a turn."""
        pending, backlog = self.pending, self.backlog
        if backlog is None and not pending:
            pending += sorted(chain.from_iterable(places))
            return
        if backlog is None:
            for place in chain.from_iterable(places):
                heapq.heappush(pending, place)
            return
        for stretch in places:
            backlog.add(stretch)
        if places and pending and backlog.lowest < max(pending):
            while pending:
                backlog.add(range(place := pending.pop(), place + 1))
        most = 0 if self.run.record.unmet else self.group.parallelism or self.count + self.on_nodes
        while backlog.size and len(pending) + self.on_nodes < most:
            heapq.heappush(pending, backlog.pop())

    def take_pending(self, count: int) -> list[Executor]:
        """Takes the first of `pending`."""
        pending, executors = self.pending, self.executors
        if count == len(pending) and not executors:
            run, group = self.run.record.id, self.group.name
            executors.update({index: Executor(run, group, index) for index in sorted(pending)})
            pending.clear()
            return list(executors.values())
        return [executors[heapq.heappop(pending)] for _ in range(count)]

    def slot(self, executor: Executor) -> int:
        """The executor's place in `executors`. An external one is alone, whatever its index."""
        return 0 if self.workload else executor.index


def _span(group: Group) -> float:
    return min(group.max_runtime or _LONGEST_SPAN, _LONGEST_SPAN)


def _identity(run: Run, group: Group) -> Identity:
    application = run.application
    labels = (group.labels | application.labels).items()
    expanded = sorted([(key, value.replace("{{APP_ID}}", run.id)) for key, value in labels])
    return Identity(application.namespace, tuple(expanded), application.namespace_labels)


class EquivalenceClass:
    """Waiting asks in order, of which none fits unless the first does."""

    __slots__ = (
        "asks",
        "borrows",
        "bounded",
        "candidate_nodes",
        "gang",
        "key",
        "large",
        "possible",
        "queue",
        "slot",
    )

    def __init__(self, key: Hashable, slot: int, first: Ask) -> None:
        self.key = key
        self.queue = first.run.queue
        self.gang = first.gang
        self.slot = slot
        self.asks: list[Ask] = []
        self.possible = self.large = False  # As in `Eligibility`.
        self.borrows = False  # Under `reservations.lend`.
        self.bounded = 0  # Asks with a `max_hold_time`, which may backfill.
        self.candidate_nodes: list[NodeState] | None = None  # When set, no other node can fit.

    def wake_for(self, nodes: list[NodeState] | None) -> None:
        """Adds to the nodes that may fit it. `None` is for any."""
        known = self.candidate_nodes
        self.candidate_nodes = None if known is None or nodes is None else known + nodes

    def after(self, ask: Ask) -> Iterator[Ask]:
        return islice(self.asks, bisect_right(self.asks, ask.order, key=BY_ORDER), None)


class Assignment(Struct, frozen=True):
    """Where one executor is planned to go."""

    node: NodeState
    gpus: Devices
    ports: NamedPorts
    grants: Grants = ()


class Allocation(Struct, frozen=True, eq=False):
    """An attempt that takes up room."""

    ask: Ask
    executor: Executor
    attempt: Attempt
    node: NodeState

    @property
    def amounts(self) -> dict[str, int]:
        """What it has of its node. Do not change them."""
        return self.ask.amounts_with(self.attempt.grants)

    def ends_by(self, now: float) -> float | None:
        """When it will have left its node at the latest, if a stop or a run time says so."""
        attempt, ask = self.attempt, self.ask
        if attempt.stop:
            return attempt.stop.asked + ask.group.grace_period
        since = now if attempt.running_since is None else attempt.running_since
        return None if ask.max_hold_time is None else since + ask.max_hold_time


Needs = list[tuple[Ask, int]]  # So many executors of each ask, all or none.
Plan = list[tuple[Ask, list[Assignment]]]


def total_of(needs: Needs) -> dict[str, int]:
    amounts: dict[str, int] = {}
    for ask, count in needs:
        add_amounts(amounts, ask.demand.amounts, count)
    return amounts


def charge_for(needs: Needs) -> dict[str, int]:
    amounts: dict[str, int] = {}
    for ask, count in needs:
        add_amounts(amounts, ask.charge, count)
    return amounts
