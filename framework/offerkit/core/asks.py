"""Live runs as the core works with them: asks, and placements that are on a node."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct

from offerkit.core.room import Demand
from offerkit.model.applications import Group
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
        "per_node",
        "priority",
        "reserve_at",
        "run",
    )

    def __init__(self, run: LiveRun, group: Group, place: int) -> None:
        self.run = run
        self.group = group
        self.id = f"{run.record.id}.{group.name}"
        self.demand = Demand(group.shape)
        self.priority = run.record.application.priority
        self.key = (-self.priority, run.record.sequence, place)
        self.executors: list[Executor] = []
        self.count = 0  # Executors that are not removed.
        self.finished = 0  # Of those.
        self.indexes: list[int] = []  # A heap of the executors that need a place.
        self.per_node: dict[str, int] = {}
        self.reserve_at = 0.0
        self.line: Line | None = None
        self.hold: Hold | None = None


class Placed(Struct, gc=False):
    """An attempt that takes up room."""

    ask: Ask
    executor: Executor
    attempt: Attempt
    node: NodeState
