"""Live runs as the core works with them: asks, and placements that are on a node."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct

from offerkit.core.room import Demand
from offerkit.model.applications import Group
from offerkit.model.neighbours import Identity, Presence
from offerkit.model.outside import Workload
from offerkit.model.runs import Attempt, Executor, Run

if TYPE_CHECKING:
    from offerkit.core.lines import Line
    from offerkit.core.nodes import NodeState
    from offerkit.core.reservations import Hold


class LiveRun:
    """A run that has not ended, or whose executors are still being stopped."""

    __slots__ = ("asks", "deciding", "record")

    def __init__(self, record: Run) -> None:
        self.record = record
        groups = record.application.groups
        self.asks = {group.name: Ask(self, group, place) for place, group in enumerate(groups)}
        # The groups whose result is the run's.
        leaders = [ask for ask in self.asks.values() if ask.group.leader]
        self.deciding = leaders or list(self.asks.values())


class Ask:
    """One group of a run. It waits while `indexes` is not empty."""

    __slots__ = (
        "count",
        "demand",
        "executors",
        "finished",
        "group",
        "hold",
        "id",
        "indexes",
        "key",
        "line",
        "minds_neighbours",
        "per_node",
        "presence",
        "priority",
        "reported",
        "reserve_at",
        "run",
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
        self.key = (-self.priority, run.record.sequence, place)
        self.executors: list[Executor] = []
        self.count = 0  # Executors that are not removed.
        self.finished = 0  # Of those.
        self.indexes: list[int] = []  # A heap of the places in `executors` that need a node.
        self.per_node: dict[str, int] = {}
        rules = group.shape.rules
        identity = workload.identity if workload else _identity(run.record, group)
        self.presence = Presence(identity, rules.anti_affinity, rules.host_ports)
        self.minds_neighbours = bool(
            rules.affinity or rules.anti_affinity or rules.spread or rules.host_ports
        )
        self.reported: object = None
        self.reserve_at = 0.0
        self.line: Line | None = None
        self.hold: Hold | None = None

    def slot(self, executor: Executor) -> int:
        """An outside executor is alone in its ask, whatever its index."""
        return 0 if self.workload else executor.index

    def count_on(self, node: str, change: int) -> None:
        self.per_node[node] = self.per_node.get(node, 0) + change
        if not self.per_node[node]:
            del self.per_node[node]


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
