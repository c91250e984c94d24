"""The node table: every node's room as numpy columns, one row per node in name order."""

from collections.abc import Iterable
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from offerkit.core.nodes import NO_ROW, NodeState
from offerkit.core.room import GPU_SHARE, PORTS, WHOLE_GPUS, Demand, Room
from offerkit.model.nodes import Node
from offerkit.model.ports import count_ports, has_port
from offerkit.model.resources import CPU, GPU, MAX_AMOUNT, MEMORY, MILLI, PODS

Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]
Columns = NDArray[np.int64]  # One line per column name, one entry per row.
Costs = NDArray[np.float64]

_DERIVED = (WHOLE_GPUS, GPU_SHARE, PORTS)
_ALWAYS = (CPU, MEMORY, GPU, PODS)
_PORT_MASKS = 256


class NodeTable:
    """Changes go to a `NodeState` and are marked here; `sync` brings the columns up to date.

    Name order makes the first best row the winner of a tie.
    """

    def __init__(self) -> None:
        self.nodes: dict[str, NodeState] = {}
        # Nodes that restored attempts are on, until the backend reports them.
        self.unreported: dict[str, NodeState] = {}
        self.rows: list[NodeState] = []
        self.version = 0  # Rises when rows, totals, labels or taints change.
        self.grown: set[NodeState] = set()  # Since sleeping lines last looked.
        self.reopened: set[NodeState] = set()  # The reason for a decline there may have lapsed.
        self.disturbed: set[NodeState] = set()  # Reserved, and changed since the last review.
        self._stale: set[NodeState] = set()
        self._outdated = False
        self._writes = 0
        self._rebuild()

    def node(self, name: str) -> NodeState:
        node = self.nodes.get(name) or self.unreported.get(name)
        if node is None:
            node = self.unreported[name] = NodeState(name)
        return node

    def put(self, node: Node) -> None:
        state = self.node(node.name)
        if self.unreported.pop(node.name, None) is None and state.node == node:
            return
        state.node = node
        state.know_devices(node.resources.get(GPU, 0) // MILLI)
        self.nodes[node.name] = state
        self._outdated = True
        self.reopen(state)

    def remove(self, name: str) -> None:
        self.unreported.pop(name, None)
        if node := self.nodes.pop(name, None):
            node.row = NO_ROW
            self._outdated = True

    def touch(self, node: NodeState) -> None:
        self._stale.add(node)

    def grow(self, node: NodeState) -> None:
        self._stale.add(node)
        self.grown.add(node)

    def reopen(self, node: NodeState) -> None:
        self.grow(node)
        self.reopened.add(node)

    def sync(self) -> None:
        if not (self._stale or self._outdated):
            return
        for node in self._stale:
            node.refresh()
            if node.hold:
                self.disturbed.add(node)
        if self._outdated:
            self._rebuild()
        else:
            self._write([node for node in self._stale if node.row != NO_ROW])
        self._stale = set()

    def _rebuild(self) -> None:
        self.rows = [self.nodes[name] for name in sorted(self.nodes)]
        for row, node in enumerate(self.rows):
            node.row = row
        listed = {name for node in self.rows for name in node.node.resources}
        self._resources = [*_ALWAYS, *sorted(listed.difference(_ALWAYS))]
        self.column = {name: place for place, name in enumerate([*self._resources, *_DERIVED])}
        self.total: Columns = self._columns_of([node.total() for node in self.rows]).copy()
        self.free = np.zeros_like(self.total)
        self.open = np.zeros_like(self.total)
        self.offered = np.zeros(len(self.rows), bool)
        self.reserved = np.zeros(len(self.rows), bool)
        self.stamps = np.zeros(len(self.rows), np.int64)  # A row's changes whenever it does.
        self._port_masks: dict[int, Mask] = {}
        self._write(self.rows)
        self.version += 1
        self._outdated = False

    def _columns_of(self, rooms: list[Room]) -> Columns:
        values: list[int] = []
        names, zeros = self._resources, repeat(0)
        for room in rooms:
            devices = room.devices
            values += map(room.amounts.get, names, zeros)
            values += (
                devices.count(MILLI),
                max(devices) if devices else 0,
                count_ports(room.ports) if room.ports else 0,
            )
        if values and not -MAX_AMOUNT <= min(values) <= max(values) <= MAX_AMOUNT:
            values = [min(max(value, -MAX_AMOUNT), MAX_AMOUNT) for value in values]
        return np.array(values, np.int64).reshape(-1, len(self.column)).T

    def _write(self, nodes: list[NodeState]) -> None:
        rows = np.array([node.row for node in nodes], np.intp)
        self.free[:, rows] = self.open[:, rows] = self._columns_of([node.room for node in nodes])
        self.offered[rows] = [node.offered for node in nodes]
        self.stamps[rows] = self._writes = self._writes + 1
        self.reserved[rows] = False
        if held := [node for node in nodes if node.hold]:
            held_rows = [node.row for node in held]
            self.open[:, held_rows] = self._columns_of([node.open for node in held])
            self.reserved[held_rows] = True
        for port, mask in self._port_masks.items():
            mask[rows] = [has_port(node.room.ports, port) for node in nodes]

    def port_free(self, port: int) -> Mask:
        if port not in self._port_masks:
            if len(self._port_masks) >= _PORT_MASKS:
                self._port_masks.clear()
            free = [has_port(node.room.ports, port) for node in self.rows]
            self._port_masks[port] = np.array(free, bool)
        return self._port_masks[port]

    def has_enough(self, columns: Columns, name: str, amount: int) -> Mask:
        if name not in self.column:
            return np.zeros(len(self.rows), bool)
        enough: Mask = columns[self.column[name]] >= amount
        return enough

    def fitting(self, columns: Columns, demand: Demand, among: Mask) -> Mask:
        mask = among.copy()
        for name, amount in demand.columns.items():
            mask &= self.has_enough(columns, name, amount)
        return mask

    def all_but(self, nodes: Iterable[NodeState]) -> Mask:
        mask = np.ones(len(self.rows), bool)
        mask[[node.row for node in nodes if node.row != NO_ROW]] = False
        return mask

    def share_of_nodes(self, fraction: float) -> int:
        """A cap on nodes, which always allows one."""
        return max(1, int(len(self.nodes) * fraction + 1e-9))
