"""Whose turn it is: the queue that stands lowest at each level of the tree, and its first ask."""

from __future__ import annotations

import heapq
from itertools import count
from typing import NamedTuple

from offerkit.core.state.asks import Ask, Order
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.queues import Queue, dominant_share
from offerkit.core.state.table import NodeTable
from offerkit.model.resources import PODS, add_amounts


class Standing(NamedTuple):
    """A queue's rank among its siblings. The lowest goes first."""

    beyond_guarantee: bool
    share: float  # Of its guarantee while under that; then of the cluster, over its weight.
    negated_weight: float  # Only while it uses nothing, where a share says nothing of the weight.


def short_of(table: NodeTable, ask: Ask) -> frozenset[str]:
    """The resources that would run out first if the ask took all that is free."""
    columns = table.columns
    room = {
        name: columns.free_in_all(name) // amount
        for name, amount in ask.demand.amounts.items()
        if name in columns.index and name != PODS
    }
    least = min(room.values(), default=0)
    return frozenset(name for name, fit in room.items() if fit == least)


def _standing_at(queue: Queue, used: float, beyond_guarantee: bool) -> Standing:
    weight = queue.settings.weight
    share = used / weight if beyond_guarantee else used
    return Standing(beyond_guarantee, share, 0 if used else -weight)


def standing(cluster: ClusterState, level: Queue, ask: Ask, placed: int = 0) -> Standing:
    """The rank of a level whose next ask this is, as if `placed` more of its executors ran."""
    amounts, leaf, table = ask.charge, ask.run.queue, cluster.table

    def share(queue: Queue, totals: dict[str, int], half_life: float = 0) -> float:
        usage = dict(queue.usage)
        add_amounts(usage, amounts, placed)
        return dominant_share(cluster.fairness.counted(queue, usage, half_life), totals)

    named = {name: amount for name, amount in level.guaranteed.items() if name in amounts}
    short: frozenset[str] = frozenset()
    if len(named) > 1 or level is not leaf:
        short = leaf.gpu_equivalents.as_gpu(short_of(table, ask), but=named)
    judged = {name: named[name] for name in short & named.keys()} or named
    if judged and (used := share(level, judged)) < 1:
        return _standing_at(level, used, beyond_guarantee=False)
    # What its other queues use counts only in the resources that this ask is short of.
    lacking = leaf.gpu_equivalents.as_gpu(short) if short else short
    scarce = {name: table.shared[name] for name in lacking & table.shared.keys()}
    half_life = cluster.settings.fairness.half_life
    used = share(leaf, table.shared, half_life)
    used = max(used, share(level, scarce, half_life)) if scarce else used
    used += cluster.fairness.leads.get(level.path, 0.0)
    return _standing_at(level, used, beyond_guarantee=True)


class _Branch:
    """A queue under which some ask awaits its turn."""

    def __init__(self, queue: Queue | None, parent: _Branch | None) -> None:
        self.queue = queue
        self.parent = parent
        self.asks: list[tuple[Order, Ask]] = []  # A heap, in a leaf.
        self.children: dict[Queue, _Branch] = {}
        self.weights = 0.0  # Of those.
        self.ranked: list[tuple[Standing, Order, int, _Branch]] = []  # A heap, with stale entries.
        self.entry = -1  # The number of its entry in its parent's heap.

    def best(self) -> _Branch:
        while self.ranked[0][2] != self.ranked[0][3].entry:
            heapq.heappop(self.ranked)
        return self.ranked[0][3]

    def next(self) -> tuple[Order, Ask]:
        return self.asks[0] if self.asks else self.best().next()


class Turns:
    """A turn changes the use of one leaf and those above it, so only they are ranked anew."""

    def __init__(self, cluster: ClusterState) -> None:
        self._cluster = cluster
        self._root = _Branch(None, None)
        self._leaves: dict[Queue, _Branch] = {}
        self._stale: dict[_Branch, None] = {}
        self._entries = count()

    def __bool__(self) -> bool:
        return bool(self._leaves)

    def push(self, ask: Ask, order: Order) -> None:
        queue = ask.run.queue
        leaf = self._leaves.get(queue) or self._leaves.setdefault(queue, self._grow(queue))
        heapq.heappush(leaf.asks, (order, ask))
        self._stale[leaf] = None

    def _grow(self, leaf: Queue) -> _Branch:
        branch = self._root
        for queue in leaf.chain:
            if queue not in branch.children:
                branch.children[queue] = _Branch(queue, branch)
                branch.weights += queue.settings.weight
            branch = branch.children[queue]
        return branch

    def has_one_before(self, parent: Queue | None, rank: Standing, order: Order) -> bool:
        """Whether some ask under `parent` would go before such a child of it."""
        branch: _Branch | None = self._root
        for queue in parent.chain if parent else ():
            branch = branch.children.get(queue) if branch else None
        if not (branch and branch.children):
            return False
        self._rank()
        branch.best()
        return branch.ranked[0][:2] < (rank, order)

    def pop(self) -> tuple[Order, Ask, float, int]:
        """The next ask, with its order when it was pushed, and the asks left in its queue.

        The float is its part of the weights of the queues that it must mind.
        """
        if len(self._leaves) == 1:
            [leaf], part = self._leaves.values(), 1.0
        else:
            leaf, part = self._choose()
        order, ask = heapq.heappop(leaf.asks)
        self._stale[leaf] = None
        if not leaf.asks:
            self._prune(leaf)
        return order, ask, part, len(leaf.asks)

    def _prune(self, branch: _Branch) -> None:
        assert branch.queue is not None
        del self._leaves[branch.queue]
        while branch.queue and branch.parent and not branch.children:
            self._stale.pop(branch, None)
            del branch.parent.children[branch.queue]
            branch.entry = -1
            branch.parent.weights -= branch.queue.settings.weight
            branch = branch.parent
        if branch.children:
            self._stale[branch] = None
        else:
            branch.ranked, branch.weights = [], 0.0

    def _choose(self) -> tuple[_Branch, float]:
        self._rank()
        branch, part, rivals = self._root, 1.0, []
        while not branch.asks:
            best = branch.best()
            assert best.queue is not None
            if len(branch.children) > 1:
                heapq.heappop(branch.ranked)  # Its turn will have it ranked anew.
                branch.best()
                rivals.append((best.queue, branch.ranked[0][0]))
                part *= best.queue.settings.weight / branch.weights
            branch = best
        ask = branch.asks[0][1]
        ahead = (standing(self._cluster, q, ask, len(ask.pending)) < rival for q, rival in rivals)
        return branch, 1.0 if all(ahead) else part

    def _rank(self) -> None:
        """Gives the stale branches and those above them new entries, the deepest first."""
        due: dict[_Branch, int] = {}
        for branch in self._stale:
            while branch.queue and branch.parent and branch not in due:
                due[branch], branch = -len(branch.queue.chain), branch.parent
        self._stale = {}
        for branch in sorted(due, key=due.__getitem__):
            assert branch.queue is not None and branch.parent is not None
            (order, ask), branch.entry = branch.next(), next(self._entries)
            entry = (standing(self._cluster, branch.queue, ask), order, branch.entry, branch)
            heapq.heappush(branch.parent.ranked, entry)
