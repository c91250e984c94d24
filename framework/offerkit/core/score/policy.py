"""What a scoring policy is given, and what it must answer."""

from typing import NamedTuple, Protocol

from offerkit.core.state.capacity import Capacity, Demand, Devices
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.table import Costs, Matrix, Rows


class CapacityView(NamedTuple):
    """The room that one ask may use: what is unreserved, and all that is available on `lifted`."""

    matrix: Matrix
    lifted: frozenset[NodeState]

    def of(self, node: NodeState) -> Capacity:
        return node.available if node in self.lifted else node.unreserved


class Policy(Protocol):
    """Scores nodes. Costs span about 1, so that preferences weigh the same under every policy."""

    version: int  # It changes whenever `prepare` has changed what costs are.

    def prepare(self) -> None:
        """Learns what it needs for a cycle. Nothing else changes what it knows."""

    def fills(self, demand: Demand) -> bool:
        """Whether the best node stays the best until it is full, and gives its tightest devices."""

    def costs(self, demand: Demand, rows: Rows, view: CapacityView) -> Costs:
        """The cost of one more executor on each of these rows, where it is known to fit."""

    def cost(self, demand: Demand, node: NodeState, capacity: Capacity) -> float:
        """What `costs` would say of one node that had this capacity."""

    def devices(self, demand: Demand, node: NodeState, capacity: Capacity) -> Devices:
        """The devices that the executor should take there."""
