"""Closing and clearing nodes: on an operator's word, or for a maintenance window."""

from functools import partial

from msgspec.structs import replace

from offerkit.core.lifecycle.absent_gpus import vanished, with_vanished
from offerkit.core.lifecycle.attempts import Attempts
from offerkit.core.lifecycle.contact import Contact
from offerkit.core.lifecycle.drains import Drains
from offerkit.core.lifecycle.gpu_naming import GpuNaming, with_last_model
from offerkit.core.state.cluster import ClusterState
from offerkit.model.errors import NotFoundError, quote, suggest
from offerkit.model.journal import Cause
from offerkit.model.nodes import UNREACHABLE, Cordon, Node
from offerkit.model.state import State


class Maintenance:
    """Turns each node as it is reported into the node that the table gets."""

    def __init__(self, cluster: ClusterState, attempts: Attempts, contact: Contact) -> None:
        self._cluster = cluster
        self._attempts = attempts
        self.drains = Drains(cluster, attempts, contact)
        self.reported: dict[str, Node] = {}
        self.cordons: dict[str, Cordon] = {}  # They outlast their node, which may come back.
        self._naming = GpuNaming(cluster.settings)

    def follow_settings(self) -> None:
        """Names every node's GPUs anew."""
        self._naming = GpuNaming(self._cluster.settings)
        for name, reported in self.reported.items():
            named, known = self._naming.apply(reported), self._cluster.table.nodes[name].node
            self._cluster.accounts.put_node(
                replace(named, schedulable=known.schedulable, closed=known.closed)
            )

    def dump(self, state: State) -> None:
        state.nodes, state.cordons = list(self.reported.values()), list(self.cordons.values())

    def load(self, state: State) -> None:
        """Takes up the cordons. The nodes are for the backend to report."""
        self.cordons = {cordon.node: cordon for cordon in state.cordons}

    def put(self, node: Node, patient: bool = True) -> None:
        before = self.reported.get(node.name)
        node = self._await_gpus(node, before if patient else None)
        if before and self._cluster.table.nodes[node.name].allocations:
            node = with_last_model(node, before)  # They still count under its limit.
        self.reported[node.name] = node
        self._apply(node.name)
        if (away := node.trouble == UNREACHABLE) or (before and before.trouble == UNREACHABLE):
            for allocation in self._cluster.table.nodes[node.name].allocations.values():
                self._attempts.set_unreachable(allocation, away)

    def _await_gpus(self, node: Node, before: Node | None) -> Node:
        """Keeps GPUs that have vanished on their node for a while, where nobody can get them."""
        cluster, key = self._cluster, ("absent gpus", node.name)
        timers, absent = cluster.clock.timers, vanished(node, before) if before else []
        if state := cluster.table.find(node.name):
            cluster.accounts.set_absent(state, frozenset(each.id for each in absent))
        if not (before and absent):
            timers.cancel(key)
            return node
        until = min(timers.when(key), cluster.clock.now + cluster.settings.failures.lost_after)
        timers.set(key, until, partial(self.put, node, patient=False))
        return with_vanished(node, before, absent)

    def remove(self, name: str) -> None:
        self._cluster.clock.timers.cancel(("absent gpus", name))
        self.reported.pop(name, None)
        self._attempts.foreign_use.forget(name)
        self._cluster.clock.timers.cancel(("maintenance", name))
        self.drains.end(name)

    def set(self, cordon: Cordon) -> Cordon:
        name = cordon.node
        if name not in self.reported and name not in self.cordons:
            raise NotFoundError(f"no node is named {quote(name)}{suggest(name, self.reported)}")
        self.cordons.pop(name, None)
        if cordon.closed:
            self.cordons[name] = cordon
        else:
            self._cluster.quarantine.lift(name)
        self._cluster.outbox.record(cordon)
        if name in self.reported:
            self._apply(name)
        return cordon

    def _apply(self, name: str) -> None:
        node, cordon = self.reported[name], self.cordons.get(name)
        closed, clear = self._follow_window(node) if node.maintenance else (False, False)
        if closed or cordon:
            node = replace(node, schedulable=False, closed=True)
        state = self._cluster.table.find(name)
        names = state.node.gpu_names if state else ()
        self._cluster.accounts.put_node(self._naming.apply(node))
        if state and state.node.gpu_names != names:
            self._attempts.learn_models(state)
        if cordon and cordon.drain:
            self.drains.run(name, Cause.DRAIN)
        else:
            self.drains.run(name, Cause.MAINTENANCE) if clear else self.drains.end(name)

    def _follow_window(self, node: Node) -> tuple[bool, bool]:
        """Whether the node is closed now, and whether it is to be cleared."""
        assert node.maintenance is not None
        now, (start, end) = self._cluster.clock.now, node.maintenance
        settings = self._cluster.settings.maintenance
        closes, clears = start - settings.close_before, start - settings.drain_before
        if coming := [at for at in (closes, clears, end) if at is not None and at > now]:
            self._cluster.clock.timers.set(
                ("maintenance", node.name), min(coming), partial(self._apply, node.name)
            )
        over = end is not None and now >= end
        return (min(closes, clears) <= now and not over, clears <= now and not over)
