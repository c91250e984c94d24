"""What a scoring policy is given, and what it must answer."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from offerkit.core.state.capacity import Capacity, Demand, Devices
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.table import Costs, Matrix, Rows

Walk = Iterator[tuple[float, Devices]]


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

    def costs(self, demand: Demand, rows: Rows, view: CapacityView) -> Costs:
        """The cost of one more executor on each of these rows, where it is known to fit."""

    def cost(self, demand: Demand, node: NodeState, capacity: Capacity) -> float:
        """What `costs` would say of one node that had this capacity."""

    def devices(self, demand: Demand, node: NodeState, capacity: Capacity) -> Devices:
        """The devices that the executor should take there."""

    def walk(self, demand: Demand, node: NodeState, capacity: Capacity, most: int) -> Walk:
        """`cost` and `devices` for each executor in turn, up to `most`, while they fit the node.

        The demand has no ports, and the node lists no devices. A node that is sure to stay the
        best may cost minus infinity.
        """


def walk_by_taking(
    policy: Policy, demand: Demand, node: NodeState, room: Capacity, most: int
) -> Walk:
    """`Policy.walk`, the plain way."""
    room = room.copy()
    for _ in range(most):
        if not room.fits(demand):
            return
        gpus = policy.devices(demand, node, room)
        yield policy.cost(demand, node, room), gpus
        room.take(demand, gpus, ())
