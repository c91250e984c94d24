"""Giving the slots that `max_fraction` allows to the asks and gangs that are due, best first."""

import heapq
from collections.abc import Iterator

from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.pending.precedence import Precedence
from offerkit.core.pending.queue import PendingQueue
from offerkit.core.reserve.delays import Delays
from offerkit.core.reserve.first_gangs import FirstGangs
from offerkit.core.reserve.groups import Groups
from offerkit.core.reserve.selection import NodeSelector
from offerkit.core.state.asks import Ask, EquivalenceClass
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.gangs import Gang, forming
from offerkit.core.state.holds import Rank

_Candidate = tuple[tuple[object, ...], Ask, EquivalenceClass]
_GANGS_TRIED = 8  # In vain, in one search. The rest will each be first in time.
# In nodes looked at for reservations that begin. If failures counted, a step might begin none.
_WORK_A_STEP, _TIMES_FOR_A_GANG = 200_000, 8


class SlotFiller:
    def __init__(
        self,
        cluster: ClusterState,
        filters: Pipeline,
        pending: PendingQueue,
        selector: NodeSelector,
        groups: Groups,
        delays: Delays,
        firsts: FirstGangs,
    ) -> None:
        self._clock = cluster.clock
        self._holds = cluster.holds
        self._filters = filters
        self._pending = pending
        self._selector = selector
        self._groups = groups
        self._delays = delays
        self._firsts = firsts
        self._table = cluster.table
        self.cut_short = False  # The last `serve` left slots to the next step.

    def serve(self, precedence: Precedence) -> bool:
        """Reserves while slots last. Returns whether any ask found no nodes."""
        self.cut_short, work = False, 0
        best = Rank(-max(self._pending.priorities, default=0), False, 0, 0)
        if not (most := self._selector.slots_for(best)):
            return False

        def candidate(ask: Ask, equivalents: EquivalenceClass) -> _Candidate:
            small = not (equivalents.large or forming(ask))
            key = (-ask.priority, small, precedence.place(ask), ask.turn(self._clock.now), ask.id)
            return key, ask, equivalents

        upcoming = iter(
            self._pending.heads.at(precedence.for_slots(most - self._holds.first_nodes))
        )
        heap: list[_Candidate] = []
        tried: set[Gang] = set()
        unserved, failed = False, 0
        while _top_up(heap, (candidate(each.asks[0], each) for each in upcoming if each.asks)):
            _, ask, equivalents = heapq.heappop(heap)
            if not self._selector.slots_for(rank := self._groups.rank(ask)):
                break
            gang = forming(ask)
            if gang and (
                gang in tried or gang in self._holds.reservations or failed >= _GANGS_TRIED
            ):
                continue
            if self._delays.is_due(ask) and not self._holds.reservation_of(ask):
                if work >= _WORK_A_STEP:
                    self.cut_short = True
                    break
                if gang and not self._filters.gate(ask):
                    tried.add(gang)
                if not self._reserve(ask, rank):
                    unserved, failed = True, failed + bool(gang)
                    continue  # The rest of its class would fare no better.
                work += len(self._table.nodes) * (_TIMES_FOR_A_GANG if gang else 1)
            if behind := next(equivalents.after(ask), None):
                heapq.heappush(heap, candidate(behind, equivalents))
        return unserved

    def _reserve(self, ask: Ask, rank: Rank) -> bool:
        if (found := self._selector.select(ask, rank, self._delays.stalled(ask))) is None:
            return False
        for group in found.displaced:
            self._groups.release(group, "displaced")
        patience = self._firsts.patience(ask, found.members) if forming(ask) else None
        self._groups.begin(ask, found.members, patience=patience)
        return True


def _top_up(heap: list[_Candidate], upcoming: Iterator[_Candidate]) -> bool:
    """Adds classes as far as one that no later one can beat. Returns whether the heap has any."""
    for each in upcoming:
        heapq.heappush(heap, each)
        if not each[2].gang or each[2].gang.is_forming():
            break
    return bool(heap)
