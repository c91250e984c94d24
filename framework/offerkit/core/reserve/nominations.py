"""When nominations begin, shrink and end. Their stored record is a `Promise`."""

from collections.abc import Mapping
from functools import partial

from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.pending.queue import PendingQueue
from offerkit.core.state.asks import Ask
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.gangs import NamedGang
from offerkit.core.state.holds import Nomination, nominations_for
from offerkit.core.state.nodes import NO_ROW, NodeState
from offerkit.core.state.slices import can_hold
from offerkit.model.reservations import Promise
from offerkit.model.state import State


class Nominations:
    def __init__(self, cluster: ClusterState, filters: Pipeline, pending: PendingQueue) -> None:
        self._cluster = cluster
        self._holds = cluster.holds
        self._filters = filters
        self._pending = pending

    def dump(self, state: State) -> None:
        state.promises = [nomination.record for nomination in self._holds.nominations.values()]

    def load(self, state: State, asks: Mapping[str, Ask]) -> None:
        """Takes up the stored nominations, and ends those of asks that are suspended or gone."""
        for record in state.promises:
            if can_hold(asks, record.ask):
                nodes = list(map(self._cluster.table.ensure, record.nodes))
                self.make(asks[record.ask], nodes, record.until)
            else:
                self._cluster.outbox.record(Promise(record.ask, (), record.until))

    def make(self, ask: Ask, nodes: list[NodeState], until: float) -> None:
        """Keeps room for one executor on each entry of `nodes`, in place of any earlier room."""
        self.drop(ask)
        nomination = Nomination(ask, list(nodes), until)
        self._holds.nominate(nomination)
        self._cluster.clock.timers.set(("nomination", ask.id), until, partial(self.drop, ask))
        self._changed(nomination)

    def spend(self, ask: Ask, node: NodeState) -> None:
        """Lets go of the room of one executor that has a place: on that node, if there is any."""
        if isinstance(ask.gang, NamedGang) and not ask.nomination:
            self._spend_slices(ask, ask.gang, node)
        elif usable := nominations_for(ask):
            nomination = next((each for each in usable if node in each.nodes), usable[0])
            self._holds.shrink(
                nomination, node if node in nomination.nodes else nomination.nodes[-1]
            )
            self._changed(nomination)

    def _spend_slices(self, ask: Ask, gang: NamedGang, node: NodeState) -> None:
        """Lets go of as many slices as one executor takes: on its node, as far as there are any."""
        for stand_in in gang.expected.values():
            if nomination := stand_in.nomination:
                [(name, size)] = stand_in.demand.amounts.items()
                taken = -(-ask.demand.amounts.get(name, 0) // size)
                for each in sorted(nomination.nodes, key=lambda n: n is not node)[:taken]:
                    self._holds.shrink(nomination, each)
                self._changed(nomination)

    def drop(self, ask: Ask, keep: int = 0) -> None:
        """Lets go of an ask's room, but for that of `keep` executors."""
        if (nomination := ask.nomination) and len(nomination.nodes) > keep:
            while len(nomination.nodes) > keep:
                self._holds.shrink(nomination, nomination.nodes[-1])
            self._changed(nomination)

    def review(self) -> None:
        """Ends the nominations with a node that no longer passes the static filters."""
        for ask, nomination in list(self._holds.nominations.items()):
            mask = self._filters.eligibility(ask.group.shape).mask
            if not all(node.row != NO_ROW and mask[node.row] for node in nomination.nodes):
                self.drop(ask)

    def _changed(self, nomination: Nomination) -> None:
        ask = nomination.lead
        nomination.record.nodes = tuple(node.name for node in nomination.nodes)
        self._cluster.outbox.record(nomination.record)
        if not nomination.nodes:
            self._cluster.clock.timers.cancel(("nomination", ask.id))
        self._pending.update(ask)
        if ask.equivalents:
            self._pending.activate(ask.equivalents)
