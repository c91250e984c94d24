"""Offers on backends where holding one costs nobody anything."""

from offerkit.core.offers.base import Offers
from offerkit.core.offers.declines import Judging, Ledger
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.nodes import NodeState
from offerkit.model.commands import Accept, Launch
from offerkit.model.nodes import Offer


class StandingOffers(Offers):
    """Each node has one offer, which stands until the next. A decline is only bookkeeping."""

    def __init__(self, cluster: ClusterState, ledger: Ledger) -> None:
        super().__init__(cluster, ledger)
        self._current: dict[str, str] = {}  # The offer's id, by node.
        self._unjudged: dict[NodeState, None] = {}

    def add(self, offer: Offer) -> None:
        node = self._cluster.table.ensure(offer.node)
        self._current[offer.node] = offer.id
        self._cluster.accounts.take_standing_offer(node, offer)
        self._unjudged[node] = None

    def rescind(self, node: str, offer: str | None = None) -> None:
        if node in self._current and offer in (None, self._current[node]):
            del self._current[node]
            state = self._cluster.table.ensure(node)
            self._cluster.accounts.drop_offer(state)
            self._unjudged.pop(state, None)

    def accept(self, launches: dict[NodeState, list[Launch]]) -> None:
        for node, listed in launches.items():
            offers = (self._current[node.name],)
            self._cluster.outbox.commands.append(Accept(node.name, offers, tuple(listed)))
            self._unjudged.pop(node, None)
        self.accepted += len(launches)

    def answer(self, judge: Judging, placing: bool) -> None:
        nodes, self._unjudged = list(self._unjudged), {}
        for node, verdict in zip(nodes, judge(nodes) if nodes else (), strict=True):
            self._ledger.write(node.name, verdict)
