"""The cluster at one moment. The loop only copies; the reader's thread does the sums."""

from collections import defaultdict
from functools import cached_property
from typing import Any

import msgspec

from offerkit.core.claims import Hold
from offerkit.core.scheduler import Core
from offerkit.model.nodes import Node
from offerkit.model.resources import GPU, MILLI, add_amounts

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

    def describe_nodes(self) -> list[Data]:
        devices = {node.name: [0] * (node.resources.get(GPU, 0) // MILLI) for node in self.nodes}
        executors = dict.fromkeys(devices, 0)
        for placed in self._placed:
            if (name := placed.attempt.node) in devices:
                executors[name] += 1
                for device in placed.attempt.gpus:
                    if device < len(devices[name]):
                        devices[name][device] += placed.ask.demand.per_device
        reserved = {record["node"]: record["application"] for record in self.reservations}
        return [
            self._describe(node, free)
            | {
                "gpus": devices[node.name],
                "executors": executors[node.name],
                "reserved_for": reserved.get(node.name),
            }
            for node, free in zip(self.nodes, self._free.T.tolist(), strict=True)
        ]

    def _describe(self, node: Node, free: list[int]) -> Data:
        allocated = self.allocated.get(node.name, {})
        return msgspec.structs.asdict(node) | {
            "taints": [msgspec.structs.asdict(taint) for taint in node.taints],
            "allocated": {name: allocated.get(name, 0) for name in node.resources},
            "free": {name: free[self._columns[name]] for name in node.resources},
            "set_aside_until": self._set_aside.get(node.name),
        }
