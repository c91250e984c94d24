"""Closing and clearing nodes: on an operator's word, or for a maintenance window."""

from functools import partial

from msgspec.structs import replace

from offerkit.core.attempts import Attempts
from offerkit.core.journal import Journal
from offerkit.core.table import NodeTable
from offerkit.model.errors import NotFoundError, quote, suggest
from offerkit.model.nodes import Cordon, Node
from offerkit.model.runs import ExecutorState
from offerkit.model.settings import MaintenanceSettings


class Maintenance:
    """It stands between the nodes as reported and the nodes in the table."""

    def __init__(
        self, journal: Journal, table: NodeTable, attempts: Attempts, settings: MaintenanceSettings
    ) -> None:
        self._journal = journal
        self._table = table
        self._attempts = attempts
        self.settings = settings
        self.reported: dict[str, Node] = {}
        self.cordons: dict[str, Cordon] = {}  # They outlast their node, which may come back.

    def put(self, node: Node) -> None:
        self.reported[node.name] = node
        self._apply(node.name)

    def remove(self, name: str) -> None:
        self.reported.pop(name, None)
        self._journal.timers.cancel(("maintenance", name))

    def set(self, cordon: Cordon) -> Cordon:
        name = cordon.node
        if name not in self.reported and name not in self.cordons:
            raise NotFoundError(f"no node is named {quote(name)}{suggest(name, self.reported)}")
        self.cordons.pop(name, None)
        if cordon.closed:
            self.cordons[name] = cordon
        self._journal.record(cordon)
        if name in self.reported:
            self._apply(name)
        return cordon

    def _apply(self, name: str) -> None:
        node, cordon = self.reported[name], self.cordons.get(name)
        closed, clear = self._follow_window(node) if node.maintenance else (False, False)
        if closed or cordon:
            node = replace(node, schedulable=False, closed=True)
        self._table.put(node)
        if clear or (cordon and cordon.drain):
            for placed in list(self._table.node(name).live.values()):
                self._attempts.stop(placed, ExecutorState.PREEMPTED, "drained")

    def _follow_window(self, node: Node) -> tuple[bool, bool]:
        """Whether the node is closed now, and whether it is to be cleared."""
        assert node.maintenance is not None
        now, (start, end) = self._journal.now, node.maintenance
        closes, clears = start - self.settings.close_before, start - self.settings.drain_before
        if coming := [at for at in (closes, clears, end) if at is not None and at > now]:
            self._journal.timers.set(
                ("maintenance", node.name), min(coming), partial(self._apply, node.name)
            )
        over = end is not None and now >= end
        return (min(closes, clears) <= now and not over, clears <= now and not over)
