"""Taking offers in and answering them, for backends where holding one costs nobody anything."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from offerkit.core.declines import Judging, Ledger
from offerkit.core.journal import Journal
from offerkit.core.nodes import NodeState
from offerkit.core.table import NodeTable
from offerkit.model.commands import Accept, Launch
from offerkit.model.nodes import Offer


class Offers(ABC):
    def __init__(self, journal: Journal, table: NodeTable, ledger: Ledger) -> None:
        self._journal = journal
        self._table = table
        self._ledger = ledger
        self.accepted = 0

    @abstractmethod
    def add(self, offer: Offer) -> None: ...

    @abstractmethod
    def rescind(self, node: str, offer: str | None = None) -> None:
        """Forgets one offer of a node, or all of them."""

    @abstractmethod
    def accept(self, launches: dict[NodeState, list[Launch]]) -> None: ...

    @abstractmethod
    def decline_rest(self, judge: Judging) -> None: ...

    @abstractmethod
    def in_hand(self) -> list[Offer]: ...

    def keep(self, nodes: Iterable[NodeState]) -> None:  # noqa: B027
        """Leaves these nodes' offers unanswered for a moment, while a gang's others arrive."""

    def next_pools(self) -> bool:
        """Puts room on the table that the cycle has not seen yet, if there is any."""
        return False


class StandingOffers(Offers):
    """Each node has one offer, which stands until the next. A decline is only bookkeeping."""

    def __init__(self, journal: Journal, table: NodeTable, ledger: Ledger) -> None:
        super().__init__(journal, table, ledger)
        self._current: dict[str, Offer] = {}
        self._unanswered: dict[NodeState, None] = {}

    def add(self, offer: Offer) -> None:
        node = self._table.node(offer.node)
        self._current[offer.node] = offer
        if node.expects(offer):
            node.uncounted.clear()
        else:
            node.uncounted = node.live.keys() - offer.counted
            self._table.grow(node)
        node.free, node.free_ports, node.offered = offer.resources, offer.ports, True
        self._unanswered[node] = None

    def rescind(self, node: str, offer: str | None = None) -> None:
        if node in self._current and offer in (None, self._current[node].id):
            del self._current[node]
            state = self._table.node(node)
            state.offered = False
            self._table.touch(state)
            self._unanswered.pop(state, None)

    def accept(self, launches: dict[NodeState, list[Launch]]) -> None:
        for node, listed in launches.items():
            offers = (self._current[node.name].id,)
            self._journal.commands.append(Accept(node.name, offers, tuple(listed)))
            self._unanswered.pop(node, None)
        self.accepted += len(launches)

    def decline_rest(self, judge: Judging) -> None:
        nodes, self._unanswered = list(self._unanswered), {}
        for node, verdict in zip(nodes, judge(nodes) if nodes else (), strict=True):
            self._ledger.write(node.name, verdict)

    def in_hand(self) -> list[Offer]:
        return list(self._current.values())
