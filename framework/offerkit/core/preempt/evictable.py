"""The most room that evicting could free on each node, summed once for all preemptors."""

from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from offerkit.core.preempt.pieces import Bar, Pieces, Status
from offerkit.core.preempt.rights import Rights
from offerkit.core.state.asks import Allocation
from offerkit.core.state.attributes import Mask
from offerkit.core.state.capacity import GPU_SHARE, PORTS, WHOLE_GPUS
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.queues import Queue
from offerkit.core.state.table import Costs, Matrix
from offerkit.model.resources import GPU, MILLI, add_amounts


class Freeable(NamedTuple):
    """What would be freed if all went that a preemptor might take. Do not change the arrays."""

    room: Matrix
    lowest: Costs  # For each row, the lowest priority that may be evicted there.
    groups: list[list[Allocation]]
    loss: dict[Queue, dict[str, int]]  # For each level.
    passing: dict[Hashable, Mask]  # A cache: by an ask's rules, the nodes that would then pass.

    def allocations(self) -> Iterator[Allocation]:
        return chain.from_iterable(self.groups)


class Evictable:
    def __init__(self, cluster: ClusterState, pieces: Pieces) -> None:
        self._cluster = cluster
        self._pieces = pieces
        self._sum = lru_cache(16)(self._work_out)

    @cached_property
    def _running(self) -> dict[Status, dict[Hashable, list[Allocation]]]:
        """Those in one list take and count alike."""
        pieces, running = self._pieces, dict[Status, dict[Hashable, list[Allocation]]]()
        for node in self._cluster.table.columns.rows:
            for each in node.allocations.values():
                if not each.attempt.stop:
                    status = pieces.status_of(each)
                    if pieces.allowed and any(
                        pieces.allowed[n] <= 0 for n in pieces.budgets_of(each.ask)
                    ):
                        status = status._replace(bar=status.bar or Bar.BUDGET)
                    kind: Hashable = each.ask.demand
                    if grants := each.attempt.grants:
                        kind = (kind, len(grants), each.ask.charge.get(GPU))
                    running.setdefault(status, {}).setdefault(kind, []).append(each)
        return running

    def by(self, rights: Rights, own: Queue) -> Freeable:
        """What a preemptor of this queue might take. It tells `rights` the least use of each level.

        A guarantee gives no claim if that use is still too high, so the sum is made again.
        """
        statuses: Iterable[Status] = self._running
        for _ in range(2 if own.reaches_out else 1):
            freeable = self._sum(statuses := tuple(filter(rights.might_take, statuses)))
            for level in own.chain:
                lost = freeable.loss.get(level, {})
                rights.least_use[level] = {n: u - lost.get(n, 0) for n, u in level.usage.items()}
        return freeable

    def _work_out(self, statuses: tuple[Status, ...]) -> Freeable:
        columns = self._cluster.table.columns
        room, lowest = np.zeros_like(columns.total), np.full(len(columns.rows), np.inf)
        loss: dict[Queue, dict[str, int]] = {}
        for status in statuses:
            for listed in self._running[status].values():
                demand, grants = listed[0].ask.demand, len(listed[0].attempt.grants)
                for level in status.queue.chain:
                    add_amounts(loss.setdefault(level, {}), listed[0].ask.charge, len(listed))
                rows = [each.node.row for each in listed]
                lowest[rows] = np.minimum(lowest[rows], status.priority)
                ports = len(demand.shape.ports) + len(demand.host_ports)
                # A small part of a GPU can be all that keeps the whole from being free.
                gpu = max(demand.amounts.get(GPU, 0), grants * MILLI)
                for name, amount in (demand.amounts | {PORTS: ports, GPU: gpu}).items():
                    if amount and name in columns.index:
                        np.add.at(room[columns.index[name]], rows, amount)
        groups = [listed for status in statuses for listed in self._running[status].values()]
        return Freeable(room, lowest, groups, loss, {})

    def ceiling(self, freeable: Freeable) -> Matrix:
        """The most that each node could have free."""
        columns = self._cluster.table.columns
        room: Matrix = np.minimum(columns.available + freeable.room, columns.total)
        gpus, freed = room[columns.index[GPU]], freeable.room[columns.index[GPU]] > 0
        np.copyto(room[columns.index[WHOLE_GPUS]], gpus // MILLI, where=freed)
        np.copyto(room[columns.index[GPU_SHARE]], np.minimum(gpus, MILLI), where=freed)
        return room
