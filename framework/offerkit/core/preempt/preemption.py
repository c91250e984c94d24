"""When to search for victims, and for whom."""

import heapq
from collections.abc import Callable

from offerkit.core.pending.queue import PendingQueue
from offerkit.core.place.effort import Efforts, Purpose
from offerkit.core.place.gates import Gates
from offerkit.core.preempt.evictor import Evictor
from offerkit.core.preempt.search import Round
from offerkit.core.preempt.sparing import Eviction
from offerkit.core.reserve.selection import NodeSelector
from offerkit.core.state.asks import Ask, EquivalenceClass, charge_for
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.dirty import Change, Dirty
from offerkit.core.state.gangs import forming
from offerkit.core.state.holds import nominations_for
from offerkit.model.state import State

_SEARCH = ("preempt", "")
_SEARCH_AGAIN_AFTER = 5.0  # Seconds from a change, since a search is the dearest thing here.
_WORK_A_STEP = 1200  # See `Work`.
_CALL_FOR_A_SEARCH = frozenset(Change) - {Change.RELEASED, Change.LIMITS}  # `RECORDS` has those.


class Preemption:
    def __init__(
        self,
        cluster: ClusterState,
        gates: Gates,
        efforts: Efforts,
        pending: PendingQueue,
        evictor: Evictor,
        new_round: Callable[[], Round],
        selector: NodeSelector,
    ) -> None:
        self._cluster = cluster
        self._timers = cluster.clock.timers
        self._gates = gates
        self._efforts = efforts
        self._pending = pending
        self._evictor = evictor
        self._new_round = new_round
        self._selector = selector
        self._changed = False  # Since the last search.
        self._joined: list[Ask] = []  # Since the last `run`.
        self._due = False
        # While a search is unfinished: the asks for which it has found nothing.
        self._passed: set[str] | None = None

    def dump(self, state: State) -> None:
        state.search_at = self._timers.when(_SEARCH) if _SEARCH in self._timers else None
        state.search_again = self._changed
        state.searched = None if self._passed is None else sorted(self._passed)

    def load(self, state: State) -> None:
        self._changed = state.search_again
        self._passed = None
        self._timers.cancel(_SEARCH)
        if state.search_at is not None:
            self._timers.set(_SEARCH, state.search_at, self._fall_due)
            self._passed = None if state.searched is None else set(state.searched)

    def note(self, dirty: Dirty) -> None:
        self._changed = self._changed or not dirty.changes.isdisjoint(_CALL_FOR_A_SEARCH)
        self._joined += dirty.joined

    @property
    def is_unfinished(self) -> bool:
        """Whether a search goes on in the next step."""
        return self._passed is not None

    def _fall_due(self) -> None:
        self._due = True

    def _search_at(self, time: float) -> None:
        if time < self._timers.when(_SEARCH):
            self._timers.set(_SEARCH, time, self._fall_due)

    def run(self, later: bool) -> None:
        """Searches if that is due, or with `later` has the next step do so. It sets the timer."""
        joined, self._joined = self._joined, []
        if not (self._cluster.settings.preemption.enabled and self._pending):
            self._passed = None
            return
        if later and self._due:
            self._due = False
            self._search_at(self._cluster.clock.now)
        now, searched = self._cluster.clock.now, self._due
        if searched:
            # What changes during a search calls for another, for those that it has passed.
            self._due, self._changed = False, self._changed and self.is_unfinished
            self._search()
        if not self._anyone_has_a_case():
            return
        # While a search is at hand, only a newcomer could make it sooner.
        at_hand = self._timers.when(_SEARCH) <= now + _SEARCH_AGAIN_AFTER
        if searched or (self._changed and not at_hand and _SEARCH not in self._timers):
            joined = [each.asks[0] for each in self._pending if each.possible]
        elif self._changed:
            self._search_at(now + _SEARCH_AGAIN_AFTER)
        for ask in joined:
            if ask.pending and has_a_case(ask):
                due = self._due_at(ask)
                if due > now or (ask.waiting_since == now and not searched):
                    self._search_at(due)
                elif self._changed:
                    self._search_at(now + _SEARCH_AGAIN_AFTER)

    def _due_at(self, ask: Ask) -> float:
        return ask.waiting_since + self._cluster.settings.preemption.delay

    def _may_preempt(self, ask: Ask) -> bool:
        """A run that is kept off a node may only be broken, and must cost nobody their work."""
        banned = ask.run.record.id in self._cluster.blames.bans
        return ask.group.may_preempt and not (banned or nominations_for(ask))

    def _anyone_has_a_case(self) -> bool:
        """It can err towards yes, and is cheap, as it runs in every cycle."""
        queues = self._cluster.queues
        lowest = min((p for p, count in queues.priorities.items() if count), default=None)
        highest = max(self._pending.priorities)
        return queues.reach_out or queues.count_runs or (lowest is not None and lowest < highest)

    def _search(self) -> None:
        """Serves the asks in their order. In a crowd, the steps that follow at once may go on."""
        classes = [each for each in self._pending if each.possible and has_a_case(each.asks[0])]
        now, resumed = self._cluster.clock.now, self.is_unfinished
        passed, self._passed = self._passed or set(), None
        if (
            not any(self._due_at(each.asks[0]) <= now for each in classes)
            and not self._cluster.holds.nominations
        ):
            return
        with self._new_round() as round_:
            classes += () if resumed else self._withdraw_stale_nominations()
            heap = [
                (a.turn(now), a, a.equivalents)
                for a in {each.asks[0] for each in classes if each.asks}
            ]
            heapq.heapify(heap)
            tried: set[object] = set()  # Gangs.
            while heap:
                _, ask, equivalents = heapq.heappop(heap)
                gang = forming(ask)
                if gang in tried or equivalents is None:
                    continue
                if self._due_at(ask) <= now and self._may_preempt(ask):
                    if ask.id not in passed and not self._gates.could_start(ask):
                        continue
                    tried.update([gang] if gang else [])
                    if ask.id in passed:
                        continue
                    if round_.crowded and round_.pieces.work.done > _WORK_A_STEP:
                        self._passed = passed
                        self._search_at(now)
                        break
                    if not self._serve(ask, round_):
                        passed.add(ask.id)
                        continue  # The rest of its class would fare no better.
                if behind := next(equivalents.after(ask), None):
                    heapq.heappush(heap, (behind.turn(now), behind, equivalents))
        self._search_at(round_.pieces.protection_ends)

    def _serve(self, ask: Ask, round_: Round) -> bool:
        gang = forming(ask)
        if gang and any(nominations_for(each.asks[0]) for each in gang.classes):
            return False
        eviction, gave_up = round_.find(ask, self._efforts.steps(ask, Purpose.PREEMPTING))
        self._efforts.record(ask, Purpose.PREEMPTING, gave_up)
        if eviction and not eviction.pieces:
            eviction = _from_reservations(ask, eviction)
        if eviction:
            self._evictor.evict(ask, eviction)
            round_.follow(eviction)
        return eviction is not None

    def _withdraw_stale_nominations(self) -> list[EquivalenceClass]:
        """Ends those that the rules would now keep their preemptor from. Returns its classes."""
        by_owner: dict[object, list[Ask]] = {}
        for ask in self._cluster.holds.nominations:
            if gang := forming(ask):
                by_owner.setdefault(gang, []).append(ask)
            elif ask.pending:  # A stand-in never is.
                by_owner[ask] = [ask]
        freed: list[EquivalenceClass] = []
        for asks in by_owner.values():
            places = [place for ask in asks if ask.nomination for place in ask.nomination.places()]
            if not self._selector.all_pass(asks[0], places):
                self._evictor.withdraw(asks)
                freed += filter(None, (ask.equivalents for ask in asks))
        return freed


def has_a_case(ask: Ask) -> bool:
    """Whether anything might run that the ask's priority or a guarantee lets it evict."""
    queue = ask.run.queue
    lower = any(count and priority < ask.priority for priority, count in queue.priorities.items())
    if lower or queue.settings.preempts_borrowers:
        return True
    if queue.counts_runs and any(
        run.record.application.priority < ask.priority for run in queue.running
    ):
        return True
    return any(level.is_owed(ask.charge) for level in queue.chain)


def _from_reservations(ask: Ask, eviction: Eviction) -> Eviction | None:
    """Of a plan with no victims, as much as takes reserved room back within a guarantee."""
    queue, plan = ask.run.queue, eviction.plan
    groups = (each.node.reservation for _, assignments in plan for each in assignments)
    others = {group.lead.run.queue for group in groups if group} - {queue}

    def is_owed(needs: list[tuple[Ask, int]]) -> bool:
        total = charge_for(needs)
        return all(any(level.is_owed(total) for level in queue.apart_from(o)) for o in others)

    if not others or forming(ask):
        owed = others and is_owed([(member, len(listed)) for member, listed in plan])
        return eviction if owed else None
    assignments = plan[0][1]
    count = sum(is_owed([(ask, n + 1)]) for n in range(len(assignments)))
    return eviction._replace(plan=[(ask, assignments[:count])]) if count else None
