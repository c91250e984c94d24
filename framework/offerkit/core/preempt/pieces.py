"""What must be evicted together, and what that costs.

A piece is one executor, a leader with its application, or a gang that would fall below its minimum.
"""

import math
from collections import Counter
from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

from offerkit.core.lifecycle.attempts import Attempts
from offerkit.core.preempt.recent import RecentEvictions
from offerkit.core.preempt.work import Work
from offerkit.core.state.asks import Allocation, Ask, LiveRun
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.gangs import Gang, NamedGang
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.queues import Queue
from offerkit.model.neighbours import Identity
from offerkit.model.outside import SYSTEM_CRITICAL
from offerkit.model.resources import add_amounts

Owner = LiveRun | Gang


class Bar(Enum):
    """What may keep work from being evicted."""

    BUDGET = auto()
    PROTECTED = auto()
    UNWILLING = auto()
    GUARANTEE = auto()  # The victim's queue is within its own.
    NO_CLAIM = auto()  # The preemptor's queue is not within any.
    PRIORITY = auto()
    CRITICAL = auto()
    FOREIGN = auto()


class Status(NamedTuple):
    """All that the right to evict an executor depends on, but for amounts."""

    queue: Queue
    priority: int
    willing: bool
    bar: Bar | None  # One that holds against every preemptor.
    lender: str | None = None  # The id of the run that may recall it.


class Cost(NamedTuple):
    """What evicting costs. The lowest is taken.

    Priority comes early, since a victim of higher priority would go on to evict others.
    """

    relied_on: int = 0  # Pieces that the preemptor's affinity wants to be near.
    unwilling: int = 0
    top_priority: float = -math.inf
    victims: int = 0
    evicted_before: int = 0
    seconds_lost: float = 0.0

    def plus(self, other: "Cost") -> "Cost":
        return Cost(
            self.relied_on + other.relied_on,
            self.unwilling + other.unwilling,
            max(self.top_priority, other.top_priority),
            self.victims + other.victims,
            self.evicted_before + other.evicted_before,
            self.seconds_lost + other.seconds_lost,
        )


class Piece:
    """It is summed up once, so that a large one is as cheap to consider as a small one."""

    def __init__(self, allocations: list[Allocation], covers: set[Owner]) -> None:
        self.allocations = allocations
        self.covers = covers  # All that these have on nodes is in it. Empty for one executor.
        self.unseats: LiveRun | None = None  # It gives up its place under `max_applications`.
        self.asks = Counter(each.ask for each in allocations)
        self.owners = covers.union(*map(owners_of, self.asks))
        self.by_node: dict[NodeState, list[Allocation]] = {}
        for each in allocations:
            self.by_node.setdefault(each.node, []).append(each)
        self.loss: dict[Queue, dict[str, int]] = {}  # For each level.
        for ask, count in self.asks.items():
            for level in ask.run.queue.chain:
                add_amounts(self.loss.setdefault(level, {}), ask.charge, count)
        self.statuses: set[Status] = set()
        self.budgets: Counter[str] = Counter()
        self.cost = Cost()

    def contains(self, other: "Piece") -> bool:
        if other.covers:
            return other.covers <= self.covers and other.unseats in (None, self.unseats)
        return not other.owners.isdisjoint(self.covers)


def owners_of(ask: Ask) -> tuple[Owner, ...]:
    return (ask.run, ask.named_gang) if ask.named_gang else (ask.run,)


class Pieces:
    """Makes the pieces of what runs at one moment. Those that are being stopped count as gone."""

    def __init__(self, cluster: ClusterState, attempts: Attempts, recent: RecentEvictions) -> None:
        self._cluster = cluster
        self._attempts = attempts
        self._recent = recent
        self.work = Work()
        self._made: dict[object, Piece] = {}
        self._budgets: dict[Identity, list[str]] = {}
        self.protection_ends = math.inf  # The first that has been met.
        # Those being stopped may not be in a budget's count yet.
        self.allowed = Counter({name: each.allowed for name, each in cluster.budgets.items()})
        self.follow(cluster.accounts.stopping.values())

    def follow(self, stopped: Iterable[Allocation]) -> None:
        """Takes in that these are now being stopped."""
        self._made = {key: piece for key, piece in self._made.items() if not piece.covers}
        for each in stopped if self.allowed else ():
            self.allowed.subtract(self.budgets_of(each.ask))

    def budgets_of(self, ask: Ask) -> list[str]:
        identity, budgets = ask.presence.identity, self._cluster.budgets
        if identity not in self._budgets:
            self._budgets[identity] = [
                n for n, b in budgets.items() if b.selector.matches(identity)
            ]
        return self._budgets[identity]

    def status_of(self, allocation: Allocation) -> Status:
        ask, bar = allocation.ask, None
        if ask.workload and ask.priority >= SYSTEM_CRITICAL:
            bar = Bar.CRITICAL
        elif ask.workload and not ask.workload.placed_by_us:
            bar = Bar.FOREIGN
        elif until := self._recent.protected_until(allocation):
            bar, self.protection_ends = Bar.PROTECTED, min(until, self.protection_ends)
        return Status(
            ask.run.queue, ask.priority, ask.group.preemptible, bar, allocation.attempt.borrowed
        )

    def single(self, allocation: Allocation) -> Piece:
        if allocation not in self._made:
            self._made[allocation] = self._make([allocation], set())
        return self._made[allocation]

    def whole(self, owner: Owner) -> Piece:
        """All of an application or a named gang, and all that cannot run without that."""
        if owner not in self._made:
            self._made[owner] = self._make(*self._closure(owner))
        return self._made[owner]

    def seat(self, run: LiveRun) -> Piece:
        """An application with its place under `max_applications`, though none of it may run."""
        if (run, "seat") not in self._made:
            piece = self._made[run, "seat"] = self._make(*self._closure(run))
            piece.unseats = run
            for ask in run.asks.values():
                piece.statuses.add(Status(run.queue, ask.priority, ask.group.preemptible, None))
        return self._made[run, "seat"]

    def _closure(self, first: Owner) -> tuple[list[Allocation], set[Owner]]:
        asks: dict[Ask, None] = {}
        covers, todo, lost = {first}, [first], Counter[Gang]()
        while todo:
            owner = todo.pop()
            for ask in owner.asks.values() if isinstance(owner, LiveRun) else owner.members():
                if ask.active and ask not in asks:
                    asks[ask], gang = None, ask.named_gang
                    more: list[Owner] = [ask.run] if ask.group.leader else []
                    if isinstance(gang, NamedGang):
                        lost[gang] += 1
                        more += [gang] if lost[gang] > gang.spare(ask)[1] else []
                    todo += (each for each in more if each not in covers)
                    covers.update(more)
        return [each for each in self._attempts.of(asks) if not each.attempt.stop], covers

    def _make(self, allocations: list[Allocation], covers: set[Owner]) -> Piece:
        piece, now = Piece(allocations, covers), self._cluster.clock.now
        self.work.tally(1 + len(allocations) / 4)
        piece.statuses.update(map(self.status_of, allocations))
        for ask, count in piece.asks.items() if self.allowed else ():
            piece.budgets.update(dict.fromkeys(self.budgets_of(ask), count))
        piece.cost = Cost(
            unwilling=sum(count for ask, count in piece.asks.items() if not ask.group.preemptible),
            top_priority=max((ask.priority for ask in piece.asks), default=-math.inf),
            victims=len(allocations),
            evicted_before=max(map(self._recent.before, allocations), default=0),
            seconds_lost=sum(now - each.attempt.start for each in allocations),
        )
        return piece
