"""The cluster at one moment. The loop only copies; the reader's thread does the sums."""

from collections import defaultdict
from functools import cached_property
from typing import Any

import msgspec

from offerkit.core.asks import Placed
from offerkit.core.claims import Hold
from offerkit.core.scheduler import Core
from offerkit.model.errors import NotFoundError, quote
from offerkit.model.nodes import Node
from offerkit.model.resources import CPU, GPU, MILLI, add_amounts

Data = dict[str, Any]


def _reservation(hold: Hold, now: float) -> Data:
    shown = {
        key: getattr(hold.record, key) for key in ("application", "group", "node", "start", "score")
    }
    return shown | {"executors": len(hold.members), "met_by": hold.claim.met_by(now)}


class Picture:
    def __init__(self, core: Core) -> None:
        parts = core.parts
        parts.table.sync()
        self.nodes = [state.node for state in parts.table.rows]
        self._columns = parts.table.column
        self._free = parts.table.free.copy()
        self._placed = list(parts.attempts.live.values())
        self._set_aside = dict(parts.set_aside.until)
        self.reservations = [
            _reservation(hold, parts.journal.now) for hold in parts.reservations.holds.values()
        ]
        self.pending_asks = sum(len(line.asks) for line in parts.lines)
        self.pending_executors = sum(len(ask.indexes) for line in parts.lines for ask in line.asks)
        self.live_executors = len(self._placed)
        self.strays = len(parts.attempts.strays)
        self.accepted = parts.offers.accepted
        self.declined = dict(parts.ledger.totals)

    @cached_property
    def allocated(self) -> dict[str, dict[str, int]]:
        """What our own executors take on each node."""
        allocated: dict[str, dict[str, int]] = defaultdict(dict)
        for placed in self._placed:
            add_amounts(allocated[placed.attempt.node], placed.ask.demand.amounts)
        return allocated

    @cached_property
    def over_committed(self) -> int:
        return int((self._free < 0).any(axis=0).sum())

    @cached_property
    def _on_node(self) -> dict[str, list[Placed]]:
        on_node = defaultdict(list)
        for placed in self._placed:
            on_node[placed.attempt.node].append(placed)
        return on_node

    @cached_property
    def _reserved(self) -> dict[str, str]:
        return {record["node"]: record["application"] for record in self.reservations}

    def _devices(self, node: Node) -> list[int]:
        """What our executors take of each GPU."""
        devices = [0] * (node.resources.get(GPU, 0) // MILLI)
        for placed in self._on_node.get(node.name, ()):
            for device in placed.attempt.gpus:
                if device < len(devices):
                    devices[device] += placed.ask.demand.per_device
        return devices

    def describe_nodes(self) -> list[Data]:
        return list(map(self._describe, self.nodes, self._free.T.tolist()))

    def describe_node(self, name: str) -> Data:
        rows = {node.name: row for row, node in enumerate(self.nodes)}
        if name not in rows:
            raise NotFoundError(f"no node is named {quote(name)}")
        running = [
            {
                "application": placed.ask.run.record.application.name,
                "group": placed.executor.group,
                "index": placed.executor.index,
                "gpus": placed.attempt.gpus,
            }
            for placed in self._on_node.get(name, ())
        ]
        free = self._free[:, rows[name]].tolist()
        return self._describe(self.nodes[rows[name]], free) | {"running": running}

    def _describe(self, node: Node, free: list[int]) -> Data:
        allocated = self.allocated.get(node.name, {})
        return msgspec.structs.asdict(node) | {
            "taints": [msgspec.structs.asdict(taint) for taint in node.taints],
            "allocated": {name: allocated.get(name, 0) for name in node.resources},
            "free": {name: free[self._columns[name]] for name in node.resources},
            "set_aside_until": self._set_aside.get(node.name),
            "gpus": self._devices(node),
            "executors": len(self._on_node.get(node.name, ())),
            "reserved_for": self._reserved.get(node.name),
        }

    def tiles(self) -> list[tuple[object, ...]]:
        """Name, whether it is open, its GPUs, the percent of CPU in use, and its reservation."""
        return [
            (
                node.name,
                node.schedulable and node.name not in self._set_aside,
                self._devices(node),
                100
                * self.allocated.get(node.name, {}).get(CPU, 0)
                // (node.resources.get(CPU) or 1),
                self._reserved.get(node.name),
            )
            for node in self.nodes
        ]
