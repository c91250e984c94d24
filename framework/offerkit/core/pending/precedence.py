"""Which queues may reserve, so that holding room does not win a queue more than its share."""

import numpy as np

from offerkit.core.pending.heads import Heads, Slots, order_keys
from offerkit.core.pending.queue import PendingQueue
from offerkit.core.place.gates import Gates
from offerkit.core.state.asks import Ask
from offerkit.core.state.attributes import Mask
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.queues import Queue

_LIMITED_TRIED = 8


class Precedence:
    """As of one moment. A queue may reserve once its turn has come: now, or in vain.

    It has come in vain if the last start went to a queue behind it, to a later run of its own, or
    to a queue that wants no more.
    """

    def __init__(
        self, cluster: ClusterState, pending: PendingQueue, gates: Gates, only: Queue | None = None
    ) -> None:
        self._heads: Heads = pending.heads
        rows = self._heads.rows
        self._slots = (rows["open"] & rows["possible"]).nonzero()[0]
        self._rows = rows = rows.take(self._slots)  # Indexing copies records far more slowly.
        self._places = np.zeros(len(cluster.queues.numbered) + 1, np.intp)  # Equals share one.
        self._entitled = np.ones(len(rows), bool)
        self._next = self._entitled.copy()
        if (rows["queue"] != rows["queue"][:1]).any():
            self._rank(pending)
            self._entitle(cluster, gates)
        if only:
            self._entitled &= rows["queue"] == only.number

    def _rank(self, pending: PendingQueue) -> None:
        standings = pending.standings
        keys = standings.rows()[standings.chains].reshape(len(self._places), -1)
        order = np.lexsort(keys.T[::-1])
        self._places[order[1:]] = np.diff(keys[order], axis=0).any(axis=1).cumsum()

    def _entitle(self, cluster: ClusterState, gates: Gates) -> None:
        rows, places = self._rows, self._places[self._rows["queue"]]
        # A queue at its limit has no use for a turn.
        first = places.argsort(kind="stable")[:_LIMITED_TRIED].tolist()
        able = (n for n in first if not gates.blocked(self._heads.classes[self._slots[n]].asks[0]))
        self._next = places <= places[next(able, places.argmax())]
        self._entitled = self._next.copy()
        for path, sequence in cluster.fairness.last_turn.items():
            queue = cluster.queues.by_path.get(path)
            if queue and (own := rows["queue"] == queue.number).any():
                self._entitled |= places < self._places[queue.number]
                self._entitled |= own & (rows["sequence"] < sequence)
            else:
                self._entitled[:] = True

    def keep_to_next(self) -> None:
        """Leaves out the queues whose turn has only come in vain."""
        self._entitled &= self._next

    def leaves_some_out(self) -> bool:
        return not self._entitled.all()

    def place(self, ask: Ask) -> int:
        """The rank of the ask's queue. The lowest goes first."""
        return int(self._places[ask.run.queue.number])

    def for_slots(self, most: int) -> Slots:
        """The classes that may reserve, if a gang can have no more than so many nodes."""
        small_enough = self._heads.fewest_nodes(self._slots) <= max(most, 0)
        return self._ranked(~self._rows["reserving"] & small_enough)

    def gangs(self, above: int | None) -> Slots:
        """The gangs that may reserve or have. With `above`, only those that may outrank it."""
        rows = self._rows
        if above is None:
            return self._ranked(rows["gang"])
        return self._ranked(
            rows["gang"] & ((rows["negated_priority"] < -above) | (rows["span"] > 0))
        )

    def _ranked(self, among: Mask) -> Slots:
        """By `Rank`, as if every gang were forming, and by their queues' places."""
        rows = self._rows.compress(kept := self._entitled & among)
        *within, priority = order_keys(rows)
        small = ~(rows["large"] | rows["gang"])
        order = np.lexsort((*within, self._places[rows["queue"]], small, priority))
        ranked: Slots = self._slots[kept][order]
        return ranked
