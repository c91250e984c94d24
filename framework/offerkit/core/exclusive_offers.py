"""Taking offers in and answering them, for backends where holding one starves others."""

from collections.abc import Iterable

from offerkit.core.asks import total_of
from offerkit.core.declines import Judging, Ledger, Verdict
from offerkit.core.journal import Journal
from offerkit.core.nodes import NodeState
from offerkit.core.offers import Offers
from offerkit.core.table import NodeTable
from offerkit.model.commands import Accept, DeclineOffers, Launch
from offerkit.model.nodes import Offer
from offerkit.model.ports import merge_ranges
from offerkit.model.reasons import LASTING, Reason
from offerkit.model.resources import add_amounts
from offerkit.model.settings import OfferSettings


class _Hand:
    """The offers of one node, by pool. The table shows one pool at a time."""

    def __init__(self) -> None:
        self.pools: dict[str, list[Offer]] = {}
        self.shown: str | None = None
        self.unseen: set[str] = set()


class ExclusiveOffers(Offers):
    """Offers are answered in the step that brings them, unless a reservation gathers them."""

    def __init__(
        self, journal: Journal, table: NodeTable, ledger: Ledger, settings: OfferSettings
    ) -> None:
        super().__init__(journal, table, ledger)
        self.settings = settings
        self._hands: dict[str, _Hand] = {}
        self.kept: dict[str, float] = {}  # For a gang, until then.
        self.held_since: dict[str, float] = {}

    def add(self, offer: Offer) -> None:
        hand = self._hands.setdefault(offer.node, _Hand())
        hand.pools.setdefault(offer.pool, []).append(offer)
        self._ledger.lapse(offer.node)
        if hand.shown in (None, offer.pool):
            self._show(offer.node, offer.pool)
        else:
            hand.unseen.add(offer.pool)

    def _show(self, name: str, pool: str) -> None:
        hand, node = self._hands[name], self._table.node(name)
        hand.shown = pool
        hand.unseen.discard(pool)
        node.free = _sum(hand.pools[pool])
        node.free_ports = merge_ranges(span for offer in hand.pools[pool] for span in offer.ports)
        node.offered, node.offered_at, node.uncounted = True, self._journal.now, set()
        self._table.grow(node)

    def _drop(self, name: str, pool: str) -> tuple[str, ...]:
        """Lets go of one pool. The node keeps its last known room."""
        hand = self._hands[name]
        offers = hand.pools.pop(pool)
        hand.unseen.discard(pool)
        if hand.shown == pool:
            node = self._table.node(name)
            hand.shown, node.offered = None, False
            self._table.touch(node)
        if not hand.pools:
            del self._hands[name]
            self.held_since.pop(name, None)
            self.kept.pop(name, None)
            self._journal.renewals.cancel(("hold", name))
        return tuple(offer.id for offer in offers)

    def rescind(self, node: str, offer: str | None = None) -> None:
        pools = self._hands[node].pools if node in self._hands else {}
        for pool, offers in list(pools.items()):
            if offer is None or any(held.id == offer for held in offers):
                rest = tuple(other for other in self._drop(node, pool) if other != offer)
                if offer is not None and rest:
                    # Given back whole, the node's room returns as one offer.
                    self._journal.commands.append(DeclineOffers(node, rest, 0.0))

    def accept(self, launches: dict[NodeState, list[Launch]]) -> None:
        for node, listed in launches.items():
            pool = self._hands[node.name].shown
            assert pool is not None
            offers = self._drop(node.name, pool)
            self._journal.commands.append(Accept(node.name, offers, tuple(listed)))
            self.accepted += len(offers)

    def keep(self, nodes: Iterable[NodeState]) -> None:
        until = self._journal.now + 3 * self.settings.revive_interval
        for node in nodes:
            if node.name in self._hands and node.name not in self.kept:
                self.kept[node.name] = until
                self._journal.renewals.set(("keep", node.name), until)

    def next_pools(self) -> bool:
        waiting = [(name, min(hand.unseen)) for name, hand in self._hands.items() if hand.unseen]
        for name, pool in waiting:
            self._show(name, pool)
        return bool(waiting)

    def decline_rest(self, judge: Judging) -> None:
        # Judged first, since each decline would make the table sync again.
        unused, unwanted = [], []
        for name, hand in self._hands.items():
            node = self._table.node(name)
            if members := node.promised or (node.hold and node.hold.members):
                unused += self._gather(node, hand, total_of([(ask, 1) for ask in members]))
            elif self.kept.get(name, 0) <= self._journal.now:
                unwanted.append(node)
        for node, verdict in zip(unwanted, judge(unwanted), strict=True):
            unused += [(node.name, pool, verdict) for pool in self._hands[node.name].pools]
        for name, pool, verdict in unused:
            lasting = verdict[0] in LASTING
            seconds = self.settings.long_refusal if lasting else self.settings.short_refusal
            self._journal.commands.append(DeclineOffers(name, self._drop(name, pool), seconds))
            self._ledger.write(name, verdict, seconds)

    def _gather(
        self, node: NodeState, hand: _Hand, wanted: dict[str, int]
    ) -> list[tuple[str, str, Verdict]]:
        """Keeps the pool nearest to what is wanted, for a bounded time. Returns the others."""
        since = self.held_since.setdefault(node.name, self._journal.now)
        until = since + self.settings.max_hold
        if until <= self._journal.now:
            return [(node.name, pool, (Reason.HELD_TOO_LONG, None)) for pool in hand.pools]
        if ("hold", node.name) not in self._journal.renewals:
            self._journal.renewals.set(("hold", node.name), until)
        best = min(sorted(hand.pools), key=lambda pool: _lack(hand.pools[pool], wanted))
        if hand.shown != best:
            self._show(node.name, best)
        return [(node.name, pool, (Reason.RESERVED, None)) for pool in hand.pools if pool != best]

    def in_hand(self) -> list[Offer]:
        pools = (pool for hand in self._hands.values() for pool in hand.pools.values())
        return [offer for pool in pools for offer in pool]


def _sum(offers: list[Offer]) -> dict[str, int]:
    amounts: dict[str, int] = {}
    for offer in offers:
        add_amounts(amounts, offer.resources)
    return amounts


def _lack(offers: list[Offer], wanted: dict[str, int]) -> float:
    free = _sum(offers)
    return sum(max(0, 1 - free.get(name, 0) / amount) for name, amount in wanted.items())
