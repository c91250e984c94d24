"""When an ask that a queue's limit blocks reserves its place under that limit, and when that ends.

Each level of the tree keeps a place for one ask: the first, in the order of turns, that it blocks.
"""

from collections import Counter
from collections.abc import Mapping
from functools import partial

from msgspec.structs import replace

from offerkit.core.pending.queue import PendingQueue
from offerkit.core.pending.turns import standing
from offerkit.core.place.gates import Gates
from offerkit.core.place.goal import places_of
from offerkit.core.reserve.delays import Delays
from offerkit.core.reserve.selection import NodeSelector
from offerkit.core.state.asks import Ask
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.gangs import forming
from offerkit.core.state.limit_holds import LimitHold, charge_of, holds_of
from offerkit.core.state.queues import APPLICATIONS, Queue
from offerkit.model.reservations import LimitReservation
from offerkit.model.state import State


class LimitReservations:
    def __init__(
        self,
        cluster: ClusterState,
        gates: Gates,
        pending: PendingQueue,
        selector: NodeSelector,
        delays: Delays,
    ) -> None:
        self._cluster = cluster
        self._clock = cluster.clock
        self._gates = gates
        self._pending = pending
        self._selector = selector
        self._delays = delays
        self.holds: dict[str, LimitHold] = {}  # By the path of their level.
        self._touched: dict[Queue, None] = {}  # Each is a `limited_by` under which to look again.

    def dump(self, state: State) -> None:
        state.under_limits = {path: hold.record for path, hold in self.holds.items()}

    def load(self, state: State, asks: Mapping[str, Ask]) -> None:
        for path, record in state.under_limits.items():
            self._take_up(path, asks.get(record.ask), record)

    def follow_queues(self) -> None:
        """Moves the places into a tree that has been built anew."""
        holds, self.holds = self.holds, {}
        for path, hold in holds.items():
            self._clock.renewals.cancel(("limit", path))
            self._take_up(path, hold.lead, hold.record)
            self._pending.update(hold.lead)

    def _take_up(self, path: str, ask: Ask | None, record: LimitReservation) -> None:
        level = self._cluster.queues.by_path.get(path)
        # A place that was counted otherwise is of the wrong size, and is reserved anew.
        current = record.gpu_equivalents == self._cluster.settings.gpu_equivalents.worth
        if (
            current
            and ask
            and ask.pending
            and level
            and level.limits
            and level in ask.run.queue.chain
        ):
            self._hold(ask, level, record)
        else:
            self._cluster.outbox.note("under_limits", path, None)

    def touch(self, queue: Queue) -> None:
        """Has the places under a queue's limits looked at in this cycle."""
        if queue.limited_by:
            self._touched[queue.limited_by] = None

    # Ending

    def end(self, ask: Ask) -> None:
        """Ends the places of an ask or its gang."""
        for hold in holds_of(ask) if self.holds else ():
            self._release(hold)

    def _release(self, hold: LimitHold) -> None:
        path = hold.level.path
        del self.holds[path]
        self._cluster.accounts.set_limit_hold(hold.level, None)
        self._cluster.outbox.note("under_limits", path, None)
        self._clock.renewals.cancel(("limit", path))
        self._pending.update(hold.lead)

    def review(self, everything: bool) -> None:
        """Ends the places of the asks that could not use them."""
        if not (self.holds and (everything or self._touched)):
            return
        enabled = self._cluster.settings.reservations.enabled
        for hold in list(self.holds.values()):
            if everything or hold.level.limited_by in self._touched:
                owner = forming(hold.lead) or hold.lead
                if not (enabled and hold.owner is owner and self._gates.could_start(hold.lead)):
                    self._release(hold)

    def _time_out(self, hold: LimitHold) -> None:
        """Renews a place while the queue is emptying, or is known to, or its nodes are awaited."""
        now, lead, score = self._clock.now, hold.lead, _shortfall(hold)
        awaits_nodes = not score and self._cluster.holds.reservation_of(lead)
        self._release(hold)
        if score < hold.record.score or (hold.met_by(now) or 0) > now or awaits_nodes:
            self._begin(lead, hold.level, replace(hold.record, renewed=now))
        else:
            self._delays.cool_down(lead)

    # Beginning

    def reserve(self) -> None:
        """Gives each level that keeps no place one for the first ask that it blocks."""
        touched, self._touched = self._touched, {}
        for top in touched:
            heads = (each.asks[0] for each in self._pending.limited_by(top) if each.possible)
            first: dict[Queue, list[Ask]] = {}
            for ask in heads:
                if self._open_levels(ask) and self._delays.is_due(ask):
                    first.setdefault(ask.run.queue, []).append(ask)
            for asks in first.values():
                asks.sort(key=lambda ask: ask.turn(self._clock.now))
            listed = list(first.values())
            for asks in sorted(listed, key=self._rank) if len(listed) > 1 else listed:
                for ask in asks:
                    self._reserve_for(ask)

    def _rank(self, asks: list[Ask]) -> tuple[object, ...]:
        ask = asks[0]
        return ([standing(self._cluster, level, ask) for level in ask.run.queue.chain], ask.order)

    def _open_levels(self, ask: Ask) -> list[Queue]:
        """Those with limits that keep no place, or one for a lower priority of the ask's queue."""

        def is_open(hold: LimitHold | None) -> bool:
            lead = hold.lead if hold else None
            return not lead or (lead.run.queue is ask.run.queue and lead.priority < ask.priority)

        return [level for level in ask.run.queue.chain if level.limits and is_open(level.hold)]

    def _reserve_for(self, ask: Ask) -> None:
        levels = self._open_levels(ask)
        if not (
            levels and any(each.level in levels for each in self._gates.limits_in_the_way(ask))
        ):
            return
        found = (
            not ask.nomination
            and self._gates.could_start(ask)
            and self._selector.without_limits(ask)
        )
        if not found:
            return
        amounts = Counter({APPLICATIONS: int(not ask.run.is_let_in)})
        for member, node in places_of(found):
            amounts.update(charge_of(member.charge, node.node))
        since = min((hold.record.since for hold in holds_of(ask)), default=self._clock.now)
        worth = self._cluster.settings.gpu_equivalents.worth
        for level in levels:
            counted = {name: amounts[name] for name in level.limits if amounts[name]}
            record = LimitReservation(ask.id, counted, since, self._clock.now, 0.0, worth)
            lacking = LimitHold(ask, ask, level, record).lacking()
            if lacking and not _is_in_own_way(ask, level, counted):
                if level.hold:
                    self._release(level.hold)
                self._begin(ask, level, record)

    def _begin(self, ask: Ask, level: Queue, record: LimitReservation) -> None:
        record = replace(record, score=_shortfall(LimitHold(ask, ask, level, record)))
        self._cluster.outbox.note("under_limits", level.path, record)
        self._hold(ask, level, record)

    def _hold(self, ask: Ask, level: Queue, record: LimitReservation) -> None:
        hold = self.holds[level.path] = LimitHold(ask, forming(ask) or ask, level, record)
        self._cluster.accounts.set_limit_hold(level, hold)
        self._pending.update(ask)
        until = record.renewed + self._cluster.settings.reservations.timeout
        self._clock.renewals.set(("limit", level.path), until, partial(self._time_out, hold))


def _is_in_own_way(ask: Ask, level: Queue, amounts: Mapping[str, int]) -> bool:
    """Whether its own application's executors keep it out, so that others' ends would not help."""
    total = Counter(amounts)
    for each in level.allocations.values():
        if each.ask.run is ask.run:
            total.update(charge_of(each.ask.charge, each.node.node))
    return any(total[name] > level.limits[name] for name in amounts)


def _shortfall(hold: LimitHold) -> float:
    """Σ what must end / the limit."""
    return sum(amount / max(hold.level.limits[name], 1) for name, amount in hold.lacking().items())
