"""Live runs as the core works with them: asks, and placements that are on a node."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct

from offerkit.core.room import Demand
from offerkit.model.applications import Group
from offerkit.model.neighbours import Identity, Presence
from offerkit.model.outside import Workload
from offerkit.model.reasons import Reason
from offerkit.model.resources import add_amounts
from offerkit.model.runs import Attempt, Executor, Run

if TYPE_CHECKING:
    from offerkit.core.gangs import Gang
    from offerkit.core.lines import Line
    from offerkit.core.nodes import NodeState
    from offerkit.core.queues import Queue

# Priority, the run's dominant share where its queue is fair, its age, and the group's place.
Order = tuple[int, float, int, int]


class LiveRun:
    """A run that has not ended, or whose executors are still being stopped."""

    __slots__ = ("asks", "deciding", "declined", "gang", "queue", "record", "usage")

    def __init__(self, record: Run, queue: Queue) -> None:
        self.record = record
        self.queue = queue
        self.usage: dict[str, int] = {}  # Kept only in a fair queue.
        self.declined: dict[Reason, int] = {}  # Offers, on its account.
        self.gang: Gang | None = None
        groups = record.application.groups
        self.asks = {group.name: Ask(self, group, place) for place, group in enumerate(groups)}
        # The groups whose result is the run's.
        leaders = [ask for ask in self.asks.values() if ask.group.leader]
        self.deciding = leaders or list(self.asks.values())


class Ask:
    """One group of a run, or one outside workload. It waits while `indexes` is not empty."""

    __slots__ = (
        "count",
        "demand",
        "executors",
        "finished",
        "group",
        "id",
        "indexes",
        "key",
        "line",
        "minds_neighbours",
        "named_gang",
        "per_node",
        "presence",
        "priority",
        "promised",
        "reported",
        "reserving",
        "run",
        "since",
        "span",
        "up",
        "workload",
    )

    def __init__(
        self, run: LiveRun, group: Group, place: int, workload: Workload | None = None
    ) -> None:
        self.run = run
        self.group = group
        self.workload = workload
        self.id = workload.id if workload else f"{run.record.id}.{group.name}"
        self.demand = Demand(group.shape)
        self.priority = (workload or run.record.application).priority
        self.key: Order = (-self.priority, 0.0, run.record.sequence, place)
        # The longest that an attempt can keep its room.
        self.span = None if group.max_runtime is None else group.max_runtime + group.grace_period
        rules = group.shape.rules
        identity = workload.identity if workload else _identity(run.record, group)
        self.presence = Presence(identity, rules.anti_affinity, rules.host_ports)
        self.minds_neighbours = bool(
            rules.affinity or rules.anti_affinity or rules.spread or rules.host_ports
        )
        self.executors: list[Executor] = []
        self.count = 0  # Executors that are not removed.
        self.finished = 0  # Of those.
        self.up = 0  # Executors that are on a node and not being stopped.
        self.indexes: list[int] = []  # A heap of the places in `executors` that need a node.
        self.since = 0.0  # When it began to wait.
        self.per_node: dict[str, int] = {}
        self.line: Line | None = None
        self.named_gang: Gang | None = None
        self.reserving = False
        self.promised: list[NodeState] = []
        self.reported: object = None

    @property
    def gang(self) -> Gang | None:
        return self.named_gang or self.run.gang

    def slot(self, executor: Executor) -> int:
        """An outside executor is alone in its ask, whatever its index."""
        return 0 if self.workload else executor.index

    def count_on(self, node: NodeState, change: int) -> None:
        here = self.per_node[node.name] = self.per_node.get(node.name, 0) + change
        if not here:
            del self.per_node[node.name]
        queue = self.run.queue
        queue.count(self.demand.amounts, node.node.gpu_model, change)
        queue.priorities[self.priority] += change
        if queue.fair:
            add_amounts(self.run.usage, self.demand.amounts, change)


def _identity(run: Run, group: Group) -> Identity:
    application = run.application
    labels = sorted((group.labels | application.labels).items())
    expanded = tuple((key, value.replace("{{APP_ID}}", run.id)) for key, value in labels)
    return Identity(application.namespace, expanded, application.namespace_labels)


class Placed(Struct, gc=False):
    """An attempt that takes up room."""

    ask: Ask
    executor: Executor
    attempt: Attempt
    node: NodeState


Needs = list[tuple[Ask, int]]  # So many executors of each ask, all or none.


def total_of(needs: Needs) -> dict[str, int]:
    amounts: dict[str, int] = {}
    for ask, count in needs:
        add_amounts(amounts, ask.demand.amounts, count)
    return amounts
