"""Offers on backends where holding one starves others."""

from collections.abc import Iterator, Sequence
from functools import partial

from offerkit.core.offers.base import Offers
from offerkit.core.offers.claims import Claims
from offerkit.core.offers.declines import Judging, Ledger, Verdict
from offerkit.core.offers.revive import ReviveManager
from offerkit.core.state.asks import Ask, Plan, total_of
from offerkit.core.state.attributes import Mask
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.dirty import Dirty
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.pools import Lane
from offerkit.core.state.reasons import HELD_TOO_LONG, RESERVED
from offerkit.model.commands import Accept, DeclineOffers, Launch
from offerkit.model.nodes import Offer
from offerkit.model.ports import merge_ranges
from offerkit.model.resources import add_amounts
from offerkit.model.state import RoomAge

_Unused = list[tuple[str, str, Verdict]]  # Each with its node and pool.


class _Hand:
    """The offers of one node, by pool. The table shows one pool at a time."""

    def __init__(self, node: NodeState) -> None:
        self.node = node
        self.pools: dict[str, list[Offer]] = {}
        self.shown: str | None = None
        self.unseen: set[str] = set()
        self.kept_until: float | None = None  # For a gang,
        self.kept_for: Lane = None  # which is in this lane.
        self.held_since: float | None = None  # For held room.


class ExclusiveOffers(Offers):
    """Answers each offer in the step that brings it, unless held room or a gang gathers it."""

    def __init__(self, cluster: ClusterState, ledger: Ledger, revives: ReviveManager) -> None:
        super().__init__(cluster, ledger)
        self._clock = cluster.clock
        self._outbox = cluster.outbox
        self._revives = revives
        self._pools = cluster.accounts.pools
        self._claims = Claims(cluster.clock)
        self._hands: dict[str, _Hand] = {}
        self._refused: tuple[object, Mask | None] = (None, None)  # Each woken gang asks for it.

    def note(self, dirty: Dirty) -> None:
        self._revives.note(dirty)

    def connect(self) -> None:
        self._revives.connect()

    def disconnect(self) -> None:
        for name in list(self._hands):
            self.rescind(name)

    def ask_again(self) -> None:
        self._revives.want_all()

    def add(self, offer: Offer) -> None:
        hand = self._hands.setdefault(offer.node, _Hand(self._cluster.table.ensure(offer.node)))
        hand.pools.setdefault(offer.pool, []).append(offer)
        self._ledger.lapse(offer.node, self._pools.lane_of(offer.pool))
        self._cluster.accounts.take_holdings(hand.node, offer.holdings)
        if hand.node.is_divided:
            sums = {pool: _sum(offers) for pool, offers in hand.pools.items()}
            self._cluster.accounts.see_pools(hand.node, sums)
        if hand.shown in (None, offer.pool):
            self._show(hand, offer.pool)
        else:
            hand.unseen.add(offer.pool)

    def _show(self, hand: _Hand, pool: str) -> None:
        hand.shown, offers = pool, hand.pools[pool]
        hand.unseen.discard(pool)
        ports = merge_ranges(span for offer in offers for span in offer.ports)
        self._cluster.accounts.take_exclusive_offers(
            hand.node, pool, _sum(offers), ports, self._clock.now
        )

    def _drop(self, name: str, pool: str) -> tuple[str, ...]:
        """Lets go of one pool, and returns the ids of its offers."""
        hand = self._hands[name]
        offers = hand.pools.pop(pool)
        hand.unseen.discard(pool)
        if hand.shown == pool:
            hand.shown = None
            self._cluster.accounts.drop_offer(hand.node)
        if not hand.pools:
            del self._hands[name]
            self._clock.renewals.cancel(("hold", name))
        return tuple(offer.id for offer in offers)

    def rescind(self, node: str, offer: str | None = None) -> None:
        if offer is None:
            self._claims.forget(node)
        pools = self._hands[node].pools if node in self._hands else {}
        for pool, offers in list(pools.items()):
            if offer is None or any(held.id == offer for held in offers):
                rest = tuple(other for other in self._drop(node, pool) if other != offer)
                if offer is not None and rest:
                    # Given back whole, the node's room returns as one offer.
                    self._outbox.commands.append(DeclineOffers(node, rest, 0.0))

    def accept(self, launches: dict[NodeState, list[Launch]]) -> None:
        for node, listed in launches.items():
            pool = self._hands[node.name].shown
            assert pool is not None
            offers = self._drop(node.name, pool)
            self._claims.end(node.name, self._pools.lane_of(pool))
            self._outbox.commands.append(Accept(node.name, offers, tuple(listed)))
            self.accepted += len(offers)

    def refused(self, ask: Ask) -> Mask | None:
        lane = self._pools.lane_for(ask.run.queue)
        key: object = (lane, self._ledger.version, self._clock.now, self._cluster.table.version)
        if key != self._refused[0] or self._pools.are_named:
            names = set(self._ledger.refused(lane))
            if self._pools.are_named:
                # What another lane has in hand or has turned down may come to this one next.
                others = set(self._hands).union(*map(self._ledger.refused, self._ledger.lanes()))
                names |= others - self._claims.given_up(lane)
                key = None
            refused = self._cluster.table.named(names)
            self._refused = key, refused if refused.any() else None
        return self._refused[1]

    def gather(self, plan: Plan) -> None:
        lane, settings = self._pools.lane_for(plan[0][0].run.queue), self._cluster.settings.offers
        names = [each.node.name for _, assignments in plan for each in assignments]
        # A revive may wait for one round, and the offers that it calls for may take another.
        span = 3 * settings.revive_interval + 2 * self._revives.round_time()
        until, rest = self._clock.now + span, span + settings.short_refusal
        if self._pools.are_named and not self._claims.take(names, lane, until, rest):
            return
        self._revives.want(lane)
        for name in names:
            hand = self._hands.get(name)
            if hand and (hand.kept_until is None or hand.kept_for != lane):
                hand.kept_until, hand.kept_for = until, lane
                self._clock.renewals.set(("keep", name), until)

    def _in_lane(self, hand: _Hand, lane: Lane) -> list[str]:
        return [pool for pool in hand.pools if self._pools.lane_of(pool) == lane]

    def next_pools(self) -> bool:
        """Shows one lane on all nodes at once, since a gang may need them together."""
        waiting = [hand for hand in self._hands.values() if hand.unseen]
        if not waiting:
            return False
        lane = self._pools.lane_of(min(min(hand.unseen) for hand in waiting))
        for hand in self._hands.values() if self._pools.are_named else waiting:
            own = self._in_lane(hand, lane)
            if unseen := hand.unseen.intersection(own):
                self._show(hand, min(unseen))
            elif own and hand.shown not in own:
                self._show(hand, min(own))
        return True

    def answer(self, judge: Judging, placing: bool) -> None:
        self._revives.notice_lapses()
        # All are judged first, since each decline has a row of the table rewritten.
        unused: _Unused = []
        unwanted: dict[Lane, list[NodeState]] = {}
        for hand in self._hands.values():
            if members := self._cluster.holds.on(hand.node):
                unused += self._hold(hand, members)
                continue
            lanes = dict.fromkeys(map(self._pools.lane_of, hand.pools))
            if (hand.kept_until or 0) > self._clock.now and hand.kept_for in lanes:
                del lanes[hand.kept_for]
                if hand.shown not in (kept := self._in_lane(hand, hand.kept_for)) and lanes:
                    self._show(hand, min(kept))
            for lane in lanes:
                unwanted.setdefault(lane, []).append(hand.node)
        for lane, nodes in unwanted.items():
            among = partial(self._is_in, lane) if self._pools.are_named else None
            for node, verdict in zip(nodes, judge(nodes, among), strict=True):
                pools = self._in_lane(self._hands[node.name], lane)
                unused += [(node.name, pool, verdict) for pool in pools]
        self._decline(unused)
        self._revives.update(placing)

    def _is_in(self, lane: Lane, ask: Ask) -> bool:
        return self._pools.lane_for(ask.run.queue) == lane

    def _decline(self, unused: _Unused) -> None:
        settings, round_time = self._cluster.settings.offers, self._revives.round_time()
        for name, pool, verdict in unused:
            seconds = settings.long_refusal if verdict[0].lasting else settings.short_refusal
            seconds, lane = max(seconds, round_time), self._pools.lane_of(pool)
            self._outbox.commands.append(DeclineOffers(name, self._drop(name, pool), seconds))
            self._ledger.write(name, verdict, seconds, lane)
            if round_time:
                self._revives.pass_on(lane)

    def _hold(self, hand: _Hand, members: Sequence[Ask]) -> _Unused:
        """Keeps the pool nearest to what is wanted, for a bounded time. Returns the others."""
        name, clock = hand.node.name, self._clock
        lanes = {self._pools.lane_for(ask.run.queue) for ask in members}
        usable = sorted(pool for pool in hand.pools if self._pools.lane_of(pool) in lanes)
        if not usable:
            return [(name, pool, (RESERVED, None)) for pool in hand.pools]
        if hand.held_since is None:
            hand.held_since = clock.now
        until = hand.held_since + self._cluster.settings.offers.max_hold
        if until <= clock.now:
            return [(name, pool, (HELD_TOO_LONG, None)) for pool in hand.pools]
        if ("hold", name) not in clock.renewals:
            clock.renewals.set(("hold", name), until)
        best = usable[0]
        if len(usable) > 1:
            wanted = total_of([(ask, 1) for ask in members])
            best = min(usable, key=lambda pool: _lack(hand.pools[pool], wanted))
        if hand.shown != best:
            self._show(hand, best)
        return [(name, pool, (RESERVED, None)) for pool in hand.pools if pool != best]

    def room_age(self, now: float) -> RoomAge:
        times = [now if n.offered else n.offered_at for n in self._cluster.table.nodes.values()]
        oldest = min((at for at in times if at is not None), default=now)
        return RoomAge(now - oldest, times.count(None))

    def unanswered(self) -> Iterator[Offer]:
        for hand in self._hands.values():
            if hand.kept_until is None and not self._cluster.holds.on(hand.node):
                yield from (offer for pool in hand.pools.values() for offer in pool)


def _sum(offers: list[Offer]) -> dict[str, int]:
    amounts: dict[str, int] = {}
    for offer in offers:
        add_amounts(amounts, offer.resources)
    return amounts


def _lack(offers: list[Offer], wanted: dict[str, int]) -> float:
    free = _sum(offers)
    return sum(max(0, 1 - free.get(name, 0) / amount) for name, amount in wanted.items())
