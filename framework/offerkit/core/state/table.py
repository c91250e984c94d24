"""The node table: every node's capacity in integer columns, one row per node in name order.

Name order makes the first best row the winner of a tie. A change marks its node, whose row is
rewritten before the next read. Rows are laid out anew only when a node or a kind of resource comes
or goes.
"""

from array import array
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import islice, repeat
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from offerkit.core.state.attributes import Attribute, Mask, NodeAttributes
from offerkit.core.state.capacity import GPU_SHARE, PORTS, WHOLE_GPUS, Capacity, Demand
from offerkit.core.state.devices.inventory import Inventory
from offerkit.core.state.devices.needs import DeviceNeeds
from offerkit.core.state.devices.serving import UNMET, Ranks, Serving
from offerkit.core.state.nodes import NO_ROW, NodeState
from offerkit.core.state.parts import pools_in
from offerkit.model.device_use import ListedGpus
from offerkit.model.gpu_equivalents import NO_EQUIVALENTS, GpuEquivalents
from offerkit.model.nodes import Node
from offerkit.model.ports import count_ports, first_missing
from offerkit.model.resources import CPU, GPU, MAX_AMOUNT, MEMORY, MILLI, PODS

T = TypeVar("T", bound=np.generic)
Rows = NDArray[np.intp]
Matrix = NDArray[np.int64]  # Indexed by column, then by row.
Costs = NDArray[np.float64]
Ports = NDArray[np.uint16]  # One for each row, or 0 for none.

_DERIVED = (WHOLE_GPUS, GPU_SHARE, PORTS)
_ALWAYS = (CPU, MEMORY, GPU, PODS)
_PORT_SETS = 1024
_LATEST_WRITES = 128
_FEW_ROWS = 8  # Up to this, writing each row beats writing all at once.
_ZEROS = repeat(0)
_NO_GPU = [0]


def _clamped(cells: list[int]) -> list[int]:
    """Foreign pods can over-commit a node by more than 64 bits hold."""
    if not cells or -MAX_AMOUNT <= min(cells) <= max(cells) <= MAX_AMOUNT:
        return cells
    return [min(max(cell, -MAX_AMOUNT), MAX_AMOUNT) for cell in cells]


class Columns:
    """One layout of the table. Read it through `NodeTable.columns`, and do not keep it.

    The rows that `earlier` has are copied from there, with their stamps.
    """

    def __init__(self, rows: list[NodeState], earlier: "Columns | None" = None) -> None:
        self.rows = rows
        listed = {name for node in rows for name in node.node.resources}
        self._resources = [*_ALWAYS, *sorted(listed.difference(_ALWAYS))]
        self.index = {name: place for place, name in enumerate([*self._resources, *_DERIVED])}
        self.attributes = NodeAttributes(rows)
        self.total: Matrix = np.zeros((len(self.index), len(rows)), np.int64)
        self.available = np.zeros_like(self.total)
        self.unreserved = np.zeros_like(self.total)
        self.offered = np.zeros(len(rows), bool)
        self.pools = Attribute(node.pool for node in rows)
        self.reserved = np.zeros(len(rows), bool)
        self.stamps = np.zeros(len(rows), np.int64)  # A row's changes whenever its room does.
        self.writes: int = earlier.writes if earlier else 0  # Of rows, so far.
        self._latest: deque[NodeState] = deque(maxlen=_LATEST_WRITES)
        self._sums: tuple[int, dict[str, float]] = (-1, {})  # After so many writes.
        # For each set of fixed ports, `taken_ports` as it was after so many writes.
        self._taken_ports: dict[tuple[int, ...], tuple[Ports, int]] = {}
        self._described = np.zeros(len(rows), np.int64)  # As `stamps`, for its totals.
        self._lists_devices = any(node.inventory for node in rows)
        self._free_devices = Serving(self.stamps, lambda row: rows[row].available.stock)
        self._all_devices = Serving(self._described, lambda row: rows[row].total().stock)
        # Most steps change a few cells, and numpy takes far longer to start than to do that.
        self._available = self.available.reshape(-1).data
        self._unreserved = self.unreserved.reshape(-1).data
        self._offered, self._reserved = self.offered.data, self.reserved.data
        self._stamps = self.stamps.data
        if earlier and earlier.index == self.index:
            for name in ("total", "available", "unreserved", "offered", "reserved", "stamps"):
                getattr(self, name)[:] = self.carried(earlier, getattr(earlier, name), 0)
        new = [rows[row] for row in (self.stamps == 0).nonzero()[0].tolist()]
        self.total[:, self.stamps == 0] = self.matrix_of([node.total() for node in new])
        self.write(new)

    def carried(self, earlier: "Columns", cells: NDArray[T], missing: object) -> NDArray[T]:
        """Cells by the rows of an earlier layout, as a new array by the rows of the current one."""
        now = np.array([node.row for node in earlier.rows], np.intp)
        carried = np.full((*cells.shape[:-1], len(self.rows)), missing, cells.dtype)
        carried[..., now[now != NO_ROW]] = cells[..., now != NO_ROW]
        return carried

    def cells_of(self, capacity: Capacity) -> list[int]:
        """A capacity as the cells of one row."""
        cells = _clamped(list(map(capacity.amounts.get, self._resources, _ZEROS)))
        devices, ports = capacity.devices or _NO_GPU, capacity.ports
        cells += (devices.count(MILLI), max(devices), count_ports(ports) if ports else 0)
        return cells

    def matrix_of(self, capacities: list[Capacity]) -> Matrix:
        """`cells_of` each capacity, worked out column by column."""
        amounts = [each.amounts for each in capacities]
        devices = [each.devices or _NO_GPU for each in capacities]
        return np.array(
            [
                *(_clamped([each.get(name, 0) for each in amounts]) for name in self._resources),
                [each.count(MILLI) for each in devices],
                list(map(max, devices)),
                [count_ports(each.ports) if each.ports else 0 for each in capacities],
            ],
            np.int64,
        )

    def describe(self, node: NodeState) -> None:
        """Copies a node's totals and attributes into its row."""
        self.total[:, node.row] = self.cells_of(node.total())
        self.attributes.update(node)
        self._described[node.row] += 1
        self._lists_devices |= node.inventory is not None

    def write(self, nodes: list[NodeState]) -> None:
        """Copies the free room of these nodes into their rows."""
        self.writes += len(nodes)
        self._latest.extend(nodes)
        if len(nodes) > _FEW_ROWS:
            rows = np.array([node.row for node in nodes])
            cells = self.matrix_of([node.available for node in nodes])
            self.available[:, rows] = self.unreserved[:, rows] = cells
        else:
            for node in nodes:
                row = slice(node.row, None, len(self.rows))
                few = array(self._available.format, self.cells_of(node.available))
                self._available[row] = self._unreserved[row] = few
        offered, reserved, stamps = self._offered, self._reserved, self._stamps
        for node in nodes:
            at = node.row
            if node.reservation:
                self.unreserved[:, at] = self.cells_of(node.unreserved)
            if node.pool:
                self.pools.set(at, node.pool)
            offered[at], reserved[at] = node.offered, node.reservation is not None
            stamps[at] = self.writes

    def written_since(self, writes: int) -> set[NodeState] | None:
        """The nodes whose rows have changed since so many `writes`, if that is still known."""
        count = self.writes - writes
        return set(islice(reversed(self._latest), count)) if count <= len(self._latest) else None

    def free_in_all(self, name: str) -> float:
        """The sum of what is available of a column, without what nodes are over-committed by."""
        if self._sums[0] != self.writes:
            self._sums = self.writes, {}
        if name not in (sums := self._sums[1]):
            sums[name] = float(np.maximum(self.available[self.index[name]], 0).sum(dtype=float))
        return sums[name]

    def taken_ports(self, ports: tuple[int, ...]) -> Ports:
        """For each row, the lowest of the sorted `ports` that is not available. Do not keep it."""
        known = self._taken_ports
        taken, writes = known.pop(ports, (np.zeros(len(self.rows), np.uint16), 0))
        if writes != self.writes:
            changed = (self.stamps > writes).nonzero()[0].tolist()
            lowest = cache(partial(first_missing, ports=ports))  # Most nodes have equal ranges.
            taken[changed] = [lowest(self.rows[row].available.ports) for row in changed]
        if len(known) >= _PORT_SETS:
            del known[next(iter(known))]
        known[ports] = taken, self.writes
        return taken

    def device_ranks(self, demand: Demand, among: Mask) -> Ranks | None:
        """How the available devices of `among` meet a demand, unless the columns say it all."""
        needs = self._needs_of(demand)
        return None if needs is None else self._free_devices.ranks(needs, among)

    def device_checks(
        self, demand: Demand, among: Mask, emptied: bool = False
    ) -> Iterator[tuple[str, Mask]]:
        """The rows whose devices meet ever more of a demand, each with the name of that part.

        Those that are not `among` pass.
        """
        if (needs := self._needs_of(demand)) is None:
            return
        serving = self._all_devices if emptied else self._free_devices
        failing = among & (serving.ranks(needs, among) == UNMET)
        for part, subject in needs.parts().items() if failing.any() else ():
            yield subject, ~failing | (serving.ranks(part, failing) != UNMET)

    def _needs_of(self, demand: Demand) -> DeviceNeeds | None:
        return demand.device_needs if self._lists_devices or demand.claims else None

    def has_enough(self, matrix: Matrix, name: str, amount: int) -> Mask:
        if name not in self.index:
            return np.zeros(len(self.rows), bool)
        enough: Mask = matrix[self.index[name]] >= amount
        return enough

    def fitting(self, matrix: Matrix, demand: Demand, among: Mask) -> Mask:
        """Those of `among` that have enough in every column, as a new mask."""
        for name, amount in demand.columns.items():
            column = self.index.get(name)
            if column is None:
                return np.zeros(len(self.rows), bool)
            enough: Mask = matrix[column] >= amount
            enough &= among
            among = enough
        return among

    def only(self, nodes: Iterable[NodeState]) -> Mask:
        mask = np.zeros(len(self.rows), bool)
        mask[[node.row for node in nodes if node.row != NO_ROW]] = True
        return mask


class NodeTable:
    def __init__(self) -> None:
        self.nodes: dict[str, NodeState] = {}
        # Nodes that an offer or a stored attempt names, until the backend reports them.
        self.unreported: dict[str, NodeState] = {}
        self.totals: dict[str, int] = {}  # Of the cluster.
        # What queues have shares of: `totals`, in which the parts of GPUs are `gpu` instead.
        self.shared = self.totals
        self._gpu_equivalents = NO_EQUIVALENTS
        self._uncounted_gpu = 0  # See `ListedGpus.uncounted`.
        self.pools: Counter[str] = Counter()  # The nodes that each has a part of.
        self.divided: dict[NodeState, None] = {}  # Those that are not the same to every pool.
        self.listing: dict[NodeState, Inventory] = {}  # Those that list devices.
        # Rises when `columns` takes in a change of rows, totals, labels or taints.
        self.version = 0
        self._columns = Columns([])
        self._stale: set[NodeState] = set()
        self._described: set[NodeState] = set()  # Stale ones whose `node` has changed.
        self._lay_out = False

    @property
    def columns(self) -> Columns:
        """The columns, up to date. Reading them changes no decision."""
        if self._stale or self._lay_out:
            self.sync()
        return self._columns

    def sync(self) -> None:
        """Brings the columns, `version` and each node's `row` up to date."""
        if self._lay_out:
            rows = [self.nodes[name] for name in sorted(self.nodes)]
            for row, node in enumerate(rows):
                node.row = row
            earlier, self._columns = self._columns, Columns(rows, self._columns)
            # A row that is new, or has new columns, has just been written.
            kept = set(earlier.rows) if earlier.index == self._columns.index else set()
            self._described &= kept
            self._stale &= kept
        for node in self._described:
            if node.row != NO_ROW:
                self._columns.describe(node)
        if self._stale:
            self._columns.write([node for node in self._stale if node.row != NO_ROW])
        if self._lay_out or self._described:
            self.version += 1
            self._described, self._lay_out = set(), False
        self._stale.clear()

    def find(self, name: str) -> NodeState | None:
        return self.nodes.get(name) or self.unreported.get(name)

    def ensure(self, name: str) -> NodeState:
        """The node of that name, which is made if the backend has yet to report it."""
        known = self.nodes.get(name) or self.unreported.get(name)
        return known or self.unreported.setdefault(name, NodeState(name))

    def named(self, names: Iterable[str]) -> Mask:
        """The rows of the nodes with these names."""
        return self.columns.only(filter(None, map(self.nodes.get, names)))

    def share_of_nodes(self, fraction: float) -> int:
        """A cap on nodes, which always allows one."""
        return max(1, int(len(self.nodes) * fraction + 1e-9))

    def put(self, node: Node) -> NodeState | None:
        """Adds or changes a node. Returns its state, or `None` if nothing has changed."""
        state = self.ensure(node.name)
        new = self.unreported.pop(node.name, None) is not None
        if not new and state.node == node:
            return None
        self._count(state.node, -1)
        self._count(node, 1)
        self._count_parts(state, -1)
        self.nodes[node.name], state.node = state, node
        self._count_parts(state, 1)
        state.inventory = Inventory(node) if node.devices else None
        self.listing.pop(state, None)
        if state.inventory:
            self.listing[state] = state.inventory
        self._described.add(state)
        self._lay_out |= new or not node.resources.keys() <= self._columns.index.keys()
        self.mark(state)
        return state

    def remove(self, name: str) -> bool:
        """Forgets a node. Returns whether it had been reported."""
        self.unreported.pop(name, None)
        if node := self.nodes.pop(name, None):
            self._count(node.node, -1)
            self._count_parts(node, -1)
            self.listing.pop(node, None)
            node.row, self._lay_out = NO_ROW, True
        return node is not None

    def _count(self, node: Node, sign: int) -> None:
        self._uncounted_gpu += sign * self._uncounted_in(node)
        for name, amount in node.resources.items():
            total = self.totals[name] = self.totals.get(name, 0) + sign * amount
            if not total or name == PODS:
                del self.totals[name]
        self._share_out()

    def _uncounted_in(self, node: Node) -> int:
        return ListedGpus(node, self._gpu_equivalents).uncounted() if node.devices else 0

    def set_gpu_equivalents(self, gpu_equivalents: GpuEquivalents) -> None:
        self._gpu_equivalents = gpu_equivalents
        self._uncounted_gpu = sum(self._uncounted_in(state.node) for state in self.listing)
        self._share_out()
        self._lay_out = True  # What is kept for one `version` may rest on what asks count as.

    def _share_out(self) -> None:
        self.shared = self.totals
        if parts := self._gpu_equivalents.worth:
            counted = self._gpu_equivalents.counted(self.totals)
            self.shared = {name: total for name, total in counted.items() if name not in parts}
        if self._uncounted_gpu:
            self.shared = self.shared | {GPU: self.shared.get(GPU, 0) + self._uncounted_gpu}

    def _count_parts(self, node: NodeState, sign: int) -> None:
        if node.node.parts:
            self.pools += Counter(dict.fromkeys(pools_in(node.node.parts), sign))
            self.divided.pop(node, None)
            if sign > 0 and node.is_divided:
                self.divided[node] = None

    def mark(self, node: NodeState) -> None:
        """Has a node work its room out anew, and rewrite its row."""
        node.invalidate()
        self._stale.add(node)

    def set_offered(self, nodes: list[NodeState], offered: bool) -> None:
        """Changes only that, and no row's stamp."""
        self.columns.offered[[node.row for node in nodes]] = offered
        for node in nodes:
            node.offered = offered

    def rewrite(self, node: NodeState) -> None:
        """Has a node whose `available` is up to date rewrite its row."""
        self._stale.add(node)
