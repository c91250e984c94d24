"""When to evict: for an ask of higher priority, or for a queue that is under its guarantee."""

import math
from collections.abc import Callable

from offerkit.core.lifecycle.attempts import Attempts
from offerkit.core.pending.queue import PendingQueue
from offerkit.core.place.gates import Gates
from offerkit.core.preempt.search import Eviction, EvictionSearch
from offerkit.core.reserve.nominations import Nominations
from offerkit.core.reserve.reservations import Reservations
from offerkit.core.state.asks import Ask
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.dirty import Change, Dirty
from offerkit.core.state.gangs import forming
from offerkit.core.state.holds import nominations_for
from offerkit.model.runs import ExecutorState
from offerkit.model.state import State

_SEARCH = ("preempt", "")
_SEARCH_AGAIN_AFTER = 5.0  # Seconds from a change, since a search is the dearest thing here.
_CALL_FOR_A_SEARCH = frozenset({Change.RULES, Change.ALLOCATED, Change.BUDGETS, Change.RECORDS})


class Preemption:
    def __init__(
        self,
        cluster: ClusterState,
        gates: Gates,
        pending: PendingQueue,
        reservations: Reservations,
        nominations: Nominations,
        attempts: Attempts,
        new_search: Callable[[], EvictionSearch],
    ) -> None:
        self._cluster = cluster
        self._timers = cluster.clock.timers
        self._gates = gates
        self._pending = pending
        self._reservations = reservations
        self._nominations = nominations
        self._attempts = attempts
        self._new_search = new_search
        self._changed = False  # Since the last search.
        self._due = False

    def dump(self, state: State) -> None:
        state.search_at = self._timers.when(_SEARCH) if _SEARCH in self._timers else None
        state.search_again = self._changed

    def load(self, state: State) -> None:
        self._changed = state.search_again
        self._timers.cancel(_SEARCH)
        if state.search_at is not None:
            self._timers.set(_SEARCH, state.search_at, self._fall_due)

    def note(self, dirty: Dirty) -> None:
        self._changed = self._changed or not dirty.changes.isdisjoint(_CALL_FOR_A_SEARCH)

    def _fall_due(self) -> None:
        self._due = True

    def run(self) -> None:
        """Searches if a search is due, and sets the time of the next."""
        settings, now = self._cluster.settings.preemption, self._cluster.clock.now
        if not (settings.enabled and self._pending):
            return
        if self._due:
            self._due = self._changed = False
            self._search()
        heads = [ask for ask in self._contenders() if _has_a_case(ask) and not ask.nomination]
        waits = [ask.waiting_since + settings.delay for ask in heads]
        times = [at for at in waits if at > now]
        if self._changed and len(times) < len(waits):
            times.append(now if now in waits else now + _SEARCH_AGAIN_AFTER)
        if times and min(times) < self._timers.when(_SEARCH):
            self._timers.set(_SEARCH, min(times), self._fall_due)

    def _contenders(self) -> list[Ask]:
        """The heads of classes that may have a case. It is cheap, as it runs in every cycle."""
        lowest = {
            queue: -math.inf
            if any(level.settings.guaranteed for level in queue.chain)
            else min(+queue.priorities, default=math.inf)
            for queue in self._cluster.queues.by_path.values()
        }
        if max(self._pending.priorities, default=-math.inf) <= min(lowest.values()):
            return []
        heads = (each.asks[0] for each in self._pending if each.possible)
        return [ask for ask in heads if ask.priority > lowest.get(ask.run.queue, math.inf)]

    def _search(self) -> None:
        tried: set[object] = set()  # Classes and gangs that got nowhere.
        delay, now = self._cluster.settings.preemption.delay, self._cluster.clock.now
        for ask in self._pending.asks():
            kind = forming(ask) or ask.equivalents
            if kind in tried or ask.waiting_since + delay > now or nominations_for(ask):
                continue
            hopeful = ask.pending and _has_a_case(ask) and self._gates.could_start(ask)
            if eviction := self._new_search().find(ask) if hopeful else None:
                self._evict(ask, eviction)
            else:
                tried.add(kind)

    def _evict(self, ask: Ask, eviction: Eviction) -> None:
        """Stops the victims, and nominates the room that they will leave."""
        cluster, run = self._cluster, ask.run.record
        reason = f"preempted for {run.application.name}"
        for victim in eviction.victims:
            self._attempts.stop(victim, ExecutorState.PREEMPTED, reason, preemptor=run.id)
        self._reservations.end(ask, "preempted instead")
        grace = max(each.ask.group.grace_period for each in cluster.accounts.stopping.values())
        until = cluster.clock.now + grace + cluster.settings.failures.lost_after
        for member, nodes in eviction.nodes.items():
            self._nominations.make(member, nodes, until)


def _has_a_case(ask: Ask) -> bool:
    """Whether a lower priority runs in its queue, or some level of that is under its guarantee."""
    queue = ask.run.queue
    return ask.group.may_preempt and (
        any(count and priority < ask.priority for priority, count in queue.priorities.items())
        or any(q.settings.guaranteed and q.is_owed(ask.demand.amounts) for q in queue.chain)
    )
