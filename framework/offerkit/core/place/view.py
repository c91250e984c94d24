"""A view of capacity: which room the planner may count on, and how an executor takes it."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator
from functools import partial
from typing import ClassVar

from offerkit.core.filter.base import DynamicFilter, Slots
from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.place.budget import Budget
from offerkit.core.place.goal import Goal, Steps
from offerkit.core.place.transaction import Transaction
from offerkit.core.state.asks import Ask, Assignment
from offerkit.core.state.attributes import Mask
from offerkit.core.state.capacity import GPU_SHARE, Capacity
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.table import Matrix


class View(ABC):
    """It serves one goal, and changes nothing outside the transaction that it is given."""

    evicts: ClassVar[bool] = False
    minds_wishes: ClassVar[bool] = False  # Preferred domains, and keeping clear of maintenance.

    def __init__(self, cluster: ClusterState, pipeline: Pipeline, among: Mask) -> None:
        self.cluster = cluster
        self.pipeline = pipeline
        self.among = among  # No other node is used.

    def begin(self, transaction: Transaction, goal: Goal) -> None:
        self.transaction, self.goal = transaction, goal
        self.room = self._ceiling()  # The most that each node may have left.

    def filters(self, ask: Ask) -> list[DynamicFilter]:
        """The dynamic filters that count."""
        return self.pipeline.applying(ask)

    @abstractmethod
    def _ceiling(self) -> Matrix:
        """The most room that each node could give the goal, as a new matrix."""

    @abstractmethod
    def fill(self, ask: Ask, count: int, slots: Slots) -> list[Assignment]:
        """Places up to `count` executors greedily, within `slots` for each row, which it lowers."""

    @abstractmethod
    def rows(self, ask: Ask, among: Mask, budget: Budget) -> Iterable[int]:
        """Those of `among` that may take one executor, best first."""

    @abstractmethod
    def ways(self, ask: Ask, node: NodeState, budget: Budget) -> Iterator[Assignment]:
        """Places one executor on one of `rows`, in each way. The caller rolls back in between."""

    def state(self) -> Hashable:
        """All that its earlier choices have changed, beside who is planned where."""
        return None

    def accepts(self, steps: Steps) -> bool:
        """Whether a complete plan, which is in the transaction, will do."""
        return True

    def is_exhausted(self) -> bool:
        """Whether it has done all the work that it may, so that the search must give up."""
        return False

    def first_way_suffices(self) -> bool:
        """Whether an executor that fits a node at all is sure to be placed there by `fill`."""
        return True

    def _ways_in(self, ask: Ask, node: NodeState, capacity: Capacity) -> Iterator[Assignment]:
        demand = ask.demand
        if not capacity.fits(demand):
            return
        for gpus, grants in capacity.choices(demand, self.goal.picks_devices):
            ports = capacity.first_ports(demand, self.goal.ports)
            assignment = Assignment(node, gpus, ports, grants)
            self.transaction.add(ask, [assignment])
            self._took(ask, [assignment])
            yield assignment

    def _took(self, ask: Ask, assignments: list[Assignment]) -> None:
        """Follows placements in `room`."""
        self._count(ask, assignments, -1)
        self.transaction.on_undo(partial(self._count, ask, assignments, 1))

    def _count(self, ask: Ask, assignments: list[Assignment], sign: int) -> None:
        index, cells = self.cluster.table.columns.index, self.room.data
        for name, amount in ask.demand.columns.items() if assignments else ():
            if name != GPU_SHARE:
                column = index[name]
                for each in assignments:
                    cells[column, each.node.row] += sign * amount
