"""Assigning executors of one ask to the cheapest nodes, as placing one by one would."""

import heapq
from collections.abc import Collection
from math import inf

from msgspec import Struct

from offerkit.core.filter.base import Slots
from offerkit.core.score.policy import CapacityView, Policy, Walk
from offerkit.core.state.asks import Ask, Assignment
from offerkit.core.state.capacity import Capacity, Devices
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.table import Costs

Heap = list[tuple[float, int]]  # Rows, each after the cost of one more executor there.


class Taking(Struct):
    """What stays the same while a batch is assigned."""

    ask: Ask
    policy: Policy
    nodes: list[NodeState]  # By row.
    view: CapacityView
    per_node: int  # The most executors of the ask on one node.
    slots: Slots | None  # The most that each row may get. The caller counts them down.
    penalty: Costs | None

    def _most_on(self, node: NodeState) -> int:
        most = self.per_node - self.ask.per_node.get(node.name, 0)
        return most if self.slots is None else min(most, int(self.slots[node.row]))

    def by_walks(self, heap: Heap, count: int) -> list[Assignment]:
        """Where neither ports nor listed devices matter, the policy knows how each node fills."""
        demand, assignments = self.ask.demand, list[Assignment]()
        paused: dict[int, tuple[Walk, Devices]] = {}  # With the devices of its next executor.
        while heap and (wanted := count - len(assignments)) > 0:
            row = heapq.heappop(heap)[1]
            node = self.nodes[row]
            if row in paused:
                walk, gpus = paused.pop(row)
            else:
                most = min(wanted, self._most_on(node))
                walk = self.policy.walk(demand, node, self.view.of(node), most)
                gpus = next(walk)[1]
            assignments.append(Assignment(node, gpus, ()))
            rival = heap[0] if heap else (inf, row)
            extra = 0.0 if self.penalty is None else float(self.penalty[row])
            for cost, gpus in walk:
                if (cost + extra, row) > rival:
                    paused[row] = (walk, gpus)
                    heapq.heappush(heap, (cost + extra, row))
                    break
                assignments.append(Assignment(node, gpus, ()))
        return assignments[:count]

    def one_by_one(self, heap: Heap, count: int, wanted_ports: Collection[int]) -> list[Assignment]:
        """Takes each executor's ports and devices out of a copy of its node's room."""
        demand, policy = self.ask.demand, self.policy
        left: dict[int, Capacity] = {}
        taken: dict[int, int] = {}
        assignments: list[Assignment] = []
        while heap:
            row = heap[0][1]
            node = self.nodes[row]
            capacity = left.get(row) or self.view.of(node)
            gpus, grants = capacity.choose(demand, policy.devices(demand, node, capacity))
            ports = capacity.first_ports(demand, wanted_ports)
            assignments.append(Assignment(node, gpus, ports, grants))
            if len(assignments) == count:
                break
            if row not in left:
                capacity = left[row] = capacity.copy()
            capacity.take(demand, gpus, ports, grants)
            taken[row] = taken.get(row, 0) + 1
            if taken[row] >= self._most_on(node) or not capacity.fits(demand):
                heapq.heappop(heap)
            else:
                extra = 0.0 if self.penalty is None else float(self.penalty[row])
                heapq.heapreplace(heap, (policy.cost(demand, node, capacity) + extra, row))
        return assignments
