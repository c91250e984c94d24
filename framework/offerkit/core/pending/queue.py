"""The waiting asks, in equivalence classes. One that does not fit is parked until it might."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Hashable, Iterator

import numpy as np

from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.pending.wait_times import WaitTimes
from offerkit.core.state.asks import BY_ORDER, Ask, EquivalenceClass, LiveRun
from offerkit.core.state.capacity import GPU_SHARE, WHOLE_GPUS
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.dirty import Change, Dirty
from offerkit.core.state.gangs import Gang
from offerkit.core.state.nodes import NO_ROW, NodeState
from offerkit.core.state.queues import dominant_share
from offerkit.model.resources import CPU, MEMORY

_WAKE_ON = (CPU, MEMORY, WHOLE_GPUS, GPU_SHARE)
_NEVER = np.iinfo(np.int64).max
_FEW_NODES = 16  # Above this, one scan of the table beats looking at each grown node.


class PendingQueue:
    """Sorts waiting asks into classes, and says which classes are due for another try."""

    def __init__(self, cluster: ClusterState, filters: Pipeline) -> None:
        self._cluster = cluster
        self._dirty = cluster.dirty
        self._filters = filters
        self.wait_times = WaitTimes(cluster.outbox)
        self.priorities: Counter[int] = Counter()  # Of the waiting asks.
        self._classes: dict[Hashable, EquivalenceClass] = {}
        self._active: dict[EquivalenceClass, None] = {}
        # A parked class's needs stand in its slot, so that one comparison finds whom to activate.
        self._slots: list[EquivalenceClass | None] = []
        self._spare: list[int] = []
        self._needs = np.empty((0, len(_WAKE_ON)), np.int64)
        self._ranked: tuple[list[EquivalenceClass], list[EquivalenceClass]] | None = None
        # What `note` has been told, and `due` has yet to follow.
        self._grown: set[NodeState] = set()
        self._reranked: dict[LiveRun, None] = {}
        self._changes: set[Change] = set()

    def __bool__(self) -> bool:
        return bool(self._classes)

    def __iter__(self) -> Iterator[EquivalenceClass]:
        return iter(self._classes.values())

    def asks(self) -> list[Ask]:
        return sorted((ask for each in self for ask in each.asks), key=BY_ORDER)

    def first(self) -> Ask | None:
        return self._ranking()[0][0].asks[0] if self._classes else None

    def feasible_heads(self) -> Iterator[Ask]:
        """The first ask of each class that some node could take, in order."""
        return (each.asks[0] for each in self._ranking()[1])

    def _ranking(self) -> tuple[list[EquivalenceClass], list[EquivalenceClass]]:
        if self._ranked is None:
            classes = sorted(self, key=lambda each: each.asks[0].order)
            self._ranked = (classes, [each for each in classes if each.possible])
        return self._ranked

    def update(self, ask: Ask) -> None:
        """Puts an ask in the class where it now belongs, or in none."""
        if not (ask.pending or ask.equivalents):
            return
        self.wait_times.follow(ask)
        key = self._key(ask) if ask.pending else None
        if ask.equivalents and ask.equivalents.key != key:
            self._leave(ask, ask.equivalents)
        if key is not None and ask.equivalents is None:
            ask.equivalents = equivalents = self._classes.get(key) or self._open(key)
            insort(equivalents.asks, ask, key=BY_ORDER)
            equivalents.bounded += ask.max_hold_time is not None
            self.priorities[ask.priority] += 1
            self._dirty.joined.append(ask)
            self._ranked = None
            self.activate(equivalents)

    def _key(self, ask: Ask) -> Hashable:
        keys = self._filters.keys(ask)
        # What fits such an ask depends on the ask itself, so it stands alone.
        if ask.reserving or ask.nomination or ask.gang or (keys and any(k is ask for _, k in keys)):
            return (ask, *keys)
        return (ask.group.shape, ask.priority, ask.run.queue, *keys)

    def _open(self, key: Hashable) -> EquivalenceClass:
        if not self._spare:
            known, extra = len(self._slots), len(self._slots) + 16
            self._spare = list(reversed(range(known, known + extra)))
            self._slots += [None] * extra
            self._needs = np.vstack([self._needs, np.full((extra, len(_WAKE_ON)), _NEVER)])
        opened = self._classes[key] = EquivalenceClass(key, self._spare.pop())
        self._slots[opened.slot] = opened
        self._dirty.opened.append(opened)
        return opened

    def _leave(self, ask: Ask, equivalents: EquivalenceClass) -> None:
        del equivalents.asks[bisect_left(equivalents.asks, ask.order, key=BY_ORDER)]
        ask.equivalents = self._ranked = None
        equivalents.bounded -= ask.max_hold_time is not None
        self.priorities[ask.priority] -= 1
        if not self.priorities[ask.priority]:
            del self.priorities[ask.priority]
        if not equivalents.asks:
            del self._classes[equivalents.key]
            self._active.pop(equivalents, None)
            self._needs[equivalents.slot, 0] = _NEVER
            self._slots[equivalents.slot] = None
            self._spare.append(equivalents.slot)

    def regroup(self) -> None:
        """Sorts every ask into its class anew, as is needed after a change of the queues."""
        for ask in self.asks():
            self._rerank(ask)

    def _rerank(self, ask: Ask) -> None:
        run = ask.run
        share = dominant_share(run.usage, self._cluster.table.totals) if run.queue.fair else 0.0
        if equivalents := ask.equivalents:
            self._leave(ask, equivalents)
            if equivalents.asks:
                self.activate(equivalents)
        ask.order = ask.order._replace(share=share)
        self.update(ask)

    def activate(self, equivalents: EquivalenceClass) -> None:
        """Has a class tried on every node."""
        equivalents.candidate_nodes = None
        self._active[equivalents] = None

    def activate_gang(self, gang: Gang) -> None:
        """Activates one waiting member, whose turn tries the whole gang."""
        if first := next((ask.equivalents for ask in gang.members() if ask.equivalents), None):
            self.activate(first)
            self._dirty.joined.append(first.asks[0])
            self._dirty.opened.append(first)

    def activate_all(self) -> None:
        for equivalents in self:
            self.activate(equivalents)

    def park(self, equivalents: EquivalenceClass) -> None:
        """Leaves a class alone until a node gains room for it, or a filter may let it through.

        One that no node could ever take waits for `activate_all`.
        """
        equivalents.candidate_nodes = []
        self._active.pop(equivalents, None)
        head = equivalents.asks[0]
        eligibility = self._filters.eligibility(head.group.shape)
        if equivalents.possible != eligibility.possible:
            self._ranked = None
        equivalents.possible, equivalents.large = eligibility.possible, eligibility.large
        # Nominated room shows as taken, so an ask that may use some must look at any change.
        columns = {} if head.nomination or (head.gang and head.workload) else head.demand.columns
        needs = [columns.get(name, 0) for name in _WAKE_ON]
        self._needs[equivalents.slot] = needs if equivalents.possible else _NEVER

    def stay_parked(self, equivalents: EquivalenceClass) -> None:
        """Records that the nodes that `due` found for a class do not fit it after all."""
        equivalents.candidate_nodes = []

    def note(self, dirty: Dirty) -> None:
        self._grown |= dirty.grown
        self._reranked |= dirty.reranked
        self._changes |= dirty.changes & self._filters.watched

    def has_work(self) -> bool:
        return bool(self._active or self._grown or self._reranked or self._changes)

    def due(self) -> list[EquivalenceClass]:
        """Takes the active classes, and those that a grown node may have room for."""
        if self._reranked or self._changes:
            self._follow_changes()
        grown = [node for node in self._grown if node.row != NO_ROW] if self._classes else []
        due, self._active, self._grown = self._active, {}, set()
        if grown and len(due) < len(self._classes):
            columns = self._cluster.table.columns
            most = columns.available[:, [node.row for node in grown]].max(axis=1)
            room = most[[columns.index[name] for name in _WAKE_ON]]
            for slot in (self._needs <= room).all(axis=1).nonzero()[0].tolist():
                parked = self._slots[slot]
                assert parked is not None
                if (known := parked.candidate_nodes) is not None:
                    parked.candidate_nodes = known + grown if len(grown) <= _FEW_NODES else None
                due[parked] = None
        return list(due)

    def _follow_changes(self) -> None:
        """Moves the asks whose class has changed, and activates those that may be unblocked."""
        runs, changes, self._reranked, self._changes = self._reranked, self._changes, {}, set()
        for ask in (ask for run in runs for ask in run.asks.values()):
            self._rerank(ask)
        if changes & self._filters.regrouped_by:
            for ask in self.asks():
                self.update(ask)
        filters = self._filters.unblocked_by(changes)
        for equivalents in self if filters else ():
            for each in filters:
                if each.applies(equivalents.asks[0]):
                    self.activate(equivalents)
                    self._dirty.changes.add(Change.UNBLOCKED)
                    break
