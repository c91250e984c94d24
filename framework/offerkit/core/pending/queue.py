"""The waiting asks, in equivalence classes. One that does not fit is parked until it might."""

from bisect import bisect_left, insort
from collections.abc import Hashable, Iterable, Iterator

import numpy as np

from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.pending.bench import Bench
from offerkit.core.pending.heads import FEW_CLASSES, NEVER, SUMMED, WAKE_ON, Heads
from offerkit.core.pending.standings import Standings
from offerkit.core.pending.wait_times import WaitTimes
from offerkit.core.place.borrowing import may_borrow
from offerkit.core.state.asks import BY_ORDER, Ask, EquivalenceClass, LiveRun, Order
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.counts import add_count
from offerkit.core.state.dirty import Change, Dirty
from offerkit.core.state.gangs import Gang
from offerkit.core.state.labels import IdentityIndex
from offerkit.core.state.nodes import NO_ROW, NodeState
from offerkit.core.state.queues import Queue, dominant_share
from offerkit.model.neighbours import Identity, Nearby
from offerkit.model.resources import Amounts

_FEW_NODES = 16  # Above this, one scan of the table beats looking at each grown node.


class PendingQueue:
    """Sorts waiting asks into classes, and says which classes are due for another try."""

    def __init__(self, cluster: ClusterState, filters: Pipeline) -> None:
        self._cluster = cluster
        self._dirty = cluster.dirty
        self._filters = filters
        self.wait_times = WaitTimes(cluster.outbox)
        self.priorities: dict[int, int] = {}  # Of the waiting asks.
        self.queues: dict[Queue, int] = {}  # Of the classes.
        self._classes: dict[Hashable, EquivalenceClass] = {}
        self._limited: dict[Queue, dict[EquivalenceClass, None]] = {}  # By `Queue.limited_by`.
        self._by_label = IdentityIndex[Ask](self._identities)
        self._ruled: dict[EquivalenceClass, None] = {}  # See `Pipeline.has_named_rules`.
        self._active: dict[EquivalenceClass, None] = {}
        self.heads = Heads(cluster)
        self.standings = Standings(cluster)
        self.bench = Bench(cluster, self.heads, self.standings)
        # What `note` has been told, and `due` has yet to follow.
        self._grown: set[NodeState] = set()
        self._reranked: dict[LiveRun, None] = {}
        self._changes: set[Change] = set()
        self._terms: set[Nearby] = set()
        self._eased: dict[Queue, None] = {}

    def __bool__(self) -> bool:
        return bool(self._classes)

    def __iter__(self) -> Iterator[EquivalenceClass]:
        return iter(self._classes.values())

    def asks(self) -> list[Ask]:
        now = self._cluster.clock.now
        return sorted((ask for each in self for ask in each.asks), key=lambda ask: ask.turn(now))

    def _identities(self) -> Iterator[tuple[Ask, Identity]]:
        return ((ask, ask.presence.identity) for each in self for ask in each.asks)

    def selected_by(self, terms: Iterable[Nearby]) -> list[Ask]:
        """The waiting asks that any of these terms selects, in order."""
        found = {
            ask
            for term in terms
            for ask in self._by_label.candidates([term.selector])
            if term.selector.matches(ask.presence.identity)
        }
        return sorted(found, key=BY_ORDER)

    def limited_by(self, queue: Queue) -> Iterable[EquivalenceClass]:
        """The classes of the queues whose `limited_by` this is."""
        return self._limited.get(queue, ())

    def first(self) -> Ask | None:
        return next(iter(self.heads.in_order())).asks[0] if self._classes else None

    def feasible_heads(self) -> Iterator[Ask]:
        """The first ask of each class that some node could take, in order."""
        return (each.asks[0] for each in self.heads.in_order(only_possible=True))

    def update(self, ask: Ask) -> None:
        """Puts an ask in the class where it now belongs, or in none."""
        ask.follow()
        if not (ask.pending or ask.equivalents):
            return
        self.wait_times.follow(ask)
        key = self._key(ask) if ask.pending else None
        if ask.equivalents and ask.equivalents.key != key:
            self._leave(ask, ask.equivalents)
        if key is not None and ask.equivalents is None:
            ask.equivalents = equivalents = self._classes.get(key) or self._open(key, ask)
            insort(equivalents.asks, ask, key=BY_ORDER)
            if self._by_label.by_key:
                self._by_label.add(ask, ask.presence.identity)
            equivalents.bounded += ask.max_hold_time is not None
            add_count(self.priorities, ask.priority, 1)
            self._dirty.joined.append(ask)
            self.activate(equivalents)
        if ask.equivalents:
            self.heads.stale.add(ask.equivalents)

    def _key(self, ask: Ask) -> Hashable:
        keys: list[tuple[object, Hashable]] = [*self._filters.keys(ask)]
        if ask.run.queue.short_first:
            keys.append(("span", ask.span))
        if self._cluster.settings.reservations.lend:
            keys.append(("borrows", may_borrow(self._cluster, ask)))
        # What fits such an ask depends on the ask itself, so it stands alone.
        if ask.reserving or ask.nomination or (keys and any(k is ask for _, k in keys)):
            return (ask, ask.run.queue, *keys)
        if gang := ask.gang:
            return (ask.group.shape, ask.priority, ask.run.queue, gang, ask.group.name, *keys)
        return (ask.group.shape, ask.priority, ask.run.queue, *keys)

    def _open(self, key: Hashable, first: Ask) -> EquivalenceClass:
        opened = self._classes[key] = self.heads.open(key, first)
        add_count(self.queues, opened.queue, 1)
        self._classify(opened, first)
        opened.borrows = may_borrow(self._cluster, first)
        if self._filters.has_named_rules(first.group.shape):
            self._ruled[opened] = None
        if opened.gang:
            opened.gang.classes[opened] = None
        if level := opened.queue.limited_by:
            self._limited.setdefault(level, {})[opened] = None
        self._dirty.opened.append(opened)
        return opened

    def _leave(self, ask: Ask, equivalents: EquivalenceClass) -> None:
        del equivalents.asks[bisect_left(equivalents.asks, ask.order, key=BY_ORDER)]
        ask.equivalents = None
        if self._by_label.by_key:
            self._by_label.remove(ask, ask.presence.identity)
        equivalents.bounded -= ask.max_hold_time is not None
        add_count(self.priorities, ask.priority, -1)
        if equivalents.asks:
            self.heads.stale.add(equivalents)
        else:
            self._close(equivalents)

    def _close(self, equivalents: EquivalenceClass) -> None:
        del self._classes[equivalents.key]
        add_count(self.queues, equivalents.queue, -1)
        self._active.pop(equivalents, None)
        self._ruled.pop(equivalents, None)
        self.heads.close(equivalents)
        self._cluster.occupancy.watch(equivalents)
        if gang := equivalents.gang:
            del gang.classes[equivalents]
            if gang.parked and gang.parked[1] is equivalents and gang.classes:
                self.activate(next(iter(gang.classes)))
        if level := equivalents.queue.limited_by:
            del self._limited[level][equivalents]
            if not self._limited[level]:
                del self._limited[level]

    def regroup(self) -> None:
        """Sorts every ask into its class anew, as is needed after a change of the queues."""
        for ask in self.asks():
            self._rerank(ask)

    def _rerank(self, ask: Ask) -> None:
        run = ask.run
        share = dominant_share(run.usage, self._cluster.table.shared) if run.queue.fair else 0.0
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
        """Activates one member, whose turn tries the whole gang, or all once it has formed."""
        if gang.parked and not self.is_held_together(gang):
            self.unpark_gang(gang)
        if first := next(iter(gang.classes), None):
            self.activate(first)
            self._dirty.joined.append(first.asks[0])
            self._dirty.opened.append(first)

    def is_held_together(self, gang: Gang) -> bool:
        """Whether no member may start alone."""
        return gang.is_forming() or gang.gate(self._cluster.clock.now) is not None

    def unpark_gang(self, gang: Gang) -> None:
        gang.parked = None
        for equivalents in gang.classes:
            self.activate(equivalents)

    def activate_all(self) -> None:
        """Has every class judged and tried anew, after a change of the nodes or the settings."""
        for equivalents in self:
            self._classify(equivalents, equivalents.asks[0])
            self.activate(equivalents)

    def _classify(self, equivalents: EquivalenceClass, head: Ask) -> None:
        eligibility = self._filters.eligibility(head.group.shape)
        if (equivalents.possible, equivalents.large) != (eligibility.possible, eligibility.large):
            equivalents.possible, equivalents.large = eligibility.possible, eligibility.large
            self.heads.stale.add(equivalents)

    def park(self, equivalents: EquivalenceClass) -> None:
        """Leaves a class alone until a node gains room for it, or a filter may let it through.

        It watches what has been read from the occupancy since its turn began. One that no node
        could ever take waits for `activate_all`.
        """
        self.heads.needs[equivalents.slot] = self._set_aside(equivalents)
        self._cluster.occupancy.watch(equivalents, self._cluster.occupancy.read)

    def _set_aside(self, equivalents: EquivalenceClass) -> list[int]:
        """Takes a class out of the active ones, and returns the room that is to wake it."""
        equivalents.candidate_nodes = []
        if equivalents.gang:
            self.heads.totals[equivalents.slot] = 0
        self._active.pop(equivalents, None)
        head = equivalents.asks[0]
        # Nominated room shows as taken, so an ask that may use some must look at any change.
        columns = {} if head.nomination or (head.gang and head.workload) else head.demand.columns
        return [columns.get(name, 0) if equivalents.possible else NEVER for name in WAKE_ON]

    def park_gang(self, gang: Gang, total: Amounts) -> None:
        """Parks a gang as one: its first class wakes for any node that has room for any member.

        Unless it is reserving, it may sleep on while the cluster has less than `total` free.
        """
        if any(each.asks[0].reserving for each in gang.classes):
            total = {}
        version = (gang.version, self._cluster.table.version, self._cluster.settings)
        if gang.parked is None or gang.parked[0] != version:
            needs = np.min([self._set_aside(each) for each in gang.classes], axis=0).tolist()
            self.heads.needs[[each.slot for each in gang.classes]] = NEVER
            gang.parked = (version, min(gang.classes, key=_head_order), needs)
        _, first, self.heads.needs[gang.parked[1].slot] = gang.parked
        self.heads.totals[first.slot] = [total.get(name, 0) for name in SUMMED]
        first.candidate_nodes = None
        self._cluster.occupancy.watch(first, self._cluster.occupancy.read)

    def stay_parked(self, equivalents: EquivalenceClass) -> None:
        """Records that the nodes that `due` found for a class do not fit it after all."""
        equivalents.candidate_nodes = []

    def note(self, dirty: Dirty) -> None:
        self._grown |= dirty.grown
        self._reranked |= dirty.reranked
        self._changes |= dirty.changes & self._filters.watched
        self._terms |= dirty.terms
        self._eased |= dirty.eased
        for watcher in dirty.watchers:
            if isinstance(watcher, EquivalenceClass) and watcher.asks:
                self._unblock(watcher)

    def _unblock(self, equivalents: EquivalenceClass) -> None:
        self.activate(equivalents)
        self._dirty.changes.add(Change.UNBLOCKED)

    def has_work(self) -> bool:
        return bool(self._active or self._grown or self._reranked or self._changes)

    def due(self) -> list[EquivalenceClass]:
        """Takes the active classes, and those that a grown node may have room for.

        If the latter are many, they go to `bench` instead.
        """
        if self._reranked or self._changes:
            self.follow_changes()
        grown = [node for node in self._grown if node.row != NO_ROW] if self._classes else []
        due, self._active, self._grown = self._active, {}, set()
        if grown and len(due) < len(self._classes):
            woken, few = self.heads.with_room_on(grown), len(grown) <= _FEW_NODES
            if few and len(woken) > FEW_CLASSES:
                due |= dict.fromkeys(self.bench.clear())
                of_gangs = self.heads.rows["gang"][woken]
                if not of_gangs.all():
                    self.bench.seat(woken[~of_gangs], grown)
                woken = woken[of_gangs]
            for parked in self.heads.at(woken):
                parked.wake_for(grown if few else None)
                due[parked] = None
        return self._one_for_each_gang(due)

    def _one_for_each_gang(self, due: Iterable[EquivalenceClass]) -> list[EquivalenceClass]:
        """Leaves out all but the first class of a gang whose members start only together."""
        kept: dict[EquivalenceClass | Gang, EquivalenceClass] = {}
        for each in due:
            if (gang := each.gang) and self.is_held_together(gang):
                kept[gang] = min(each, kept.get(gang, each), key=_head_order)
                kept[gang].candidate_nodes = None
            else:
                kept[each] = each
                if gang and gang.parked:
                    self.unpark_gang(gang)
        return list(kept.values())

    def follow_changes(self) -> None:
        """Moves the asks whose class has changed, and activates those that may be unblocked."""
        runs, changes, self._reranked, self._changes = self._reranked, self._changes, {}, set()
        for ask in (ask for run in runs for ask in run.asks.values()):
            self._rerank(ask)
        terms, eased, self._terms, self._eased = self._terms, self._eased, set(), {}
        if not self._classes:
            return
        if regrouping := changes & self._filters.regrouped_by:
            for ask in self.selected_by(terms) if regrouping == {Change.REPULSION} else self.asks():
                self.update(ask)
        for change in sorted(changes):
            if not (filters := self._filters.unblocked_by[change]):
                continue
            concerned: Iterable[EquivalenceClass] = self
            if change is Change.LIMITS:
                concerned = (each for queue in eased for each in self.limited_by(queue))
            elif all(each.rules for each in filters):
                concerned = self._ruled
            for equivalents in concerned:
                if any(each.applies(equivalents.asks[0]) for each in filters):
                    self._unblock(equivalents)


def _head_order(equivalents: EquivalenceClass) -> Order:
    return equivalents.asks[0].order
