"""The most room that evicting could free on each node, summed once for all preemptors."""

from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from offerkit.core.preempt.pieces import Bar, Pieces, Status
from offerkit.core.preempt.rights import Rights
from offerkit.core.state.asks import Allocation
from offerkit.core.state.attributes import Attribute, Mask
from offerkit.core.state.capacity import GPU_SHARE, PORTS, WHOLE_GPUS
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.nodes import NO_ROW
from offerkit.core.state.queues import Queue
from offerkit.core.state.table import Costs, Matrix, Rows
from offerkit.core.state.tenants import Entries
from offerkit.model.resources import GPU, MILLI, add_amounts

_SUMS_KEPT = 16


class _Running(NamedTuple):
    """What is not being stopped, in lots whose executors have one status and take alike."""

    statuses: dict[Status, int]  # Numbered.
    # For each executor.
    entries: Entries
    rows: Rows
    lots: Entries
    allocations: list[Allocation]  # By entry.
    # For each lot.
    status: Entries
    priority: Costs
    frees: Matrix
    charges: list[dict[str, int]]  # For each status: of all that have it.


class Freeable(NamedTuple):
    """What would be freed if all went that a preemptor might take. Do not change the arrays."""

    room: Matrix
    lowest: Costs  # For each row, the lowest priority that may be evicted there.
    mix: Rows  # For each row, a number that is the same where as many of each status might go.
    statuses: frozenset[Status]
    entries: Entries
    by_entry: list[Allocation]
    passing: dict[Hashable, Mask]  # A cache: by an ask's rules, the nodes that would then pass.

    def allocations(self) -> Iterator[Allocation]:
        return map(self.by_entry.__getitem__, self.entries.tolist())


class Evictable:
    def __init__(self, cluster: ClusterState, pieces: Pieces) -> None:
        self._cluster = cluster
        self._pieces = pieces
        self._sums: dict[frozenset[Status], Freeable] = {}

    @cached_property
    def _running(self) -> _Running:
        accounts, tenants = self._cluster.accounts, self._cluster.tenants.sync()
        rows, lots = tenants.rows.copy(), tenants.batches.copy()
        stopping = (each for each in accounts.stopping.values() if each.node.row != NO_ROW)
        rows[list(map(tenants.entry_of, stopping))] = NO_ROW
        borrowers = (each for lent in accounts.borrowed.values() for each in lent)
        for number, each in enumerate(a for a in borrowers if a.node.row != NO_ROW):
            lots[tenants.entry_of(each)] = len(tenants.samples) + number
        entries = (rows != NO_ROW).nonzero()[0]
        sizes = np.bincount(lots := lots[entries])
        lots, sizes = ((sizes > 0).cumsum() - 1)[lots], sizes[sizes > 0]
        one_of_each = np.zeros_like(sizes)
        one_of_each[lots] = entries
        samples = [tenants.allocations[entry] for entry in one_of_each.tolist()]
        listed = list(map(self._status_of, samples))
        statuses = {status: number for number, status in enumerate(dict.fromkeys(listed))}
        numbers = [statuses[status] for status in listed]
        charges: list[dict[str, int]] = [{} for _ in statuses]
        for each, number, size in zip(samples, numbers, sizes.tolist(), strict=True):
            add_amounts(charges[number], each.ask.charge, size)
        return _Running(
            statuses,
            entries,
            rows[entries],
            lots,
            tenants.allocations,
            np.array(numbers, np.intp),
            np.array([status.priority for status in listed], float),
            self._freed_by(samples),
            charges,
        )

    def _status_of(self, allocation: Allocation) -> Status:
        pieces = self._pieces
        status, allowed = pieces.status_of(allocation), pieces.allowed
        if allowed and any(allowed[name] <= 0 for name in pieces.budgets_of(allocation.ask)):
            return status._replace(bar=status.bar or Bar.BUDGET)
        return status

    def _freed_by(self, allocations: list[Allocation]) -> Matrix:
        index = self._cluster.table.columns.index
        kinds = Attribute((each.ask.demand, len(each.attempt.grants)) for each in allocations)
        cells = []
        for demand, grants in kinds.numbers:
            ports = len(demand.shape.ports) + len(demand.host_ports)
            # A small part of a GPU can be all that keeps the whole from being free.
            gpu = max(demand.amounts.get(GPU, 0), grants * MILLI)
            amounts = demand.amounts | {PORTS: ports, GPU: gpu}
            cells.append([amounts.get(name, 0) for name in index])
        freed: Matrix = np.array(cells, np.int64).reshape(-1, len(index)).T[:, kinds.codes]
        return freed

    def by(self, rights: Rights, own: Queue, direct: bool) -> Freeable:
        """What a preemptor of this queue might take. It tells `rights` the least use of each level.

        A guarantee gives no claim if that use is still too high, so the sum is made again. With
        `direct`, it does not count on evictions that would bring it within its guarantee.
        """
        running = self._running
        statuses = list(running.statuses)
        if direct:
            rights.least_use = {level: level.usage for level in own.chain}
        for _ in range(2 if own.reaches_out and not direct else 1):
            statuses = rights.takeable(statuses)
            for level in own.chain:
                lost: dict[str, int] = {}
                for status in statuses:
                    if level in status.queue.chain:
                        add_amounts(lost, running.charges[running.statuses[status]])
                rights.least_use[level] = {n: u - lost.get(n, 0) for n, u in level.usage.items()}
        if (key := frozenset(statuses)) not in self._sums:
            if len(self._sums) >= _SUMS_KEPT:
                del self._sums[next(iter(self._sums))]
            self._sums[key] = self._work_out(key)
        return self._sums[key]

    def _work_out(self, statuses: frozenset[Status]) -> Freeable:
        columns, running = self._cluster.table.columns, self._running
        room, lowest = np.zeros_like(columns.total), np.full(len(columns.rows), np.inf)
        chosen = np.zeros(len(running.statuses), bool)
        chosen[[running.statuses[status] for status in statuses]] = True
        taken = chosen[running.status][running.lots].nonzero()[0]
        rows, lots = running.rows[taken], running.lots[taken]
        np.minimum.at(lowest, rows, running.priority[lots])
        for column, frees in zip(room, running.frees, strict=True):
            if frees.any():
                np.add.at(column, rows, frees[lots])
        mix = np.zeros(len(lowest), np.int64)
        np.add.at(mix, rows, (running.status[lots] + 7) ** 3)  # Sums of cubes seldom coincide.
        entries = running.entries[taken]
        return Freeable(room, lowest, mix, statuses, entries, running.allocations, {})

    def ceiling(self, freeable: Freeable) -> Matrix:
        """The most that each node could have free."""
        columns = self._cluster.table.columns
        room: Matrix = np.minimum(columns.available + freeable.room, columns.total)
        gpus, freed = room[columns.index[GPU]], freeable.room[columns.index[GPU]] > 0
        np.copyto(room[columns.index[WHOLE_GPUS]], gpus // MILLI, where=freed)
        np.copyto(room[columns.index[GPU_SHARE]], np.minimum(gpus, MILLI), where=freed)
        return room
