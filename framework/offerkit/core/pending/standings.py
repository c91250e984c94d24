"""The best standing of every queue at once, as rows of numbers."""

import numpy as np
from numpy.typing import NDArray

from offerkit.core.pending.turns import Standing
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.fairness import blend, fading
from offerkit.core.state.queues import Queue

ROOT = -1  # The number of a top-level queue's parent.


class Standings:
    """No ask gives a leaf a lower `standing` than its row, as long as its use does not fall.

    Rows go by the queues' numbers, and the last is for the queues that are not known.
    """

    def __init__(self, cluster: ClusterState) -> None:
        self._cluster = cluster
        self._laid_out: tuple[int, list[Queue]] | None = None
        self._rows = np.empty((0, len(Standing._fields)))
        self._as_of: float | None = None

    def _lay_out(self) -> None:
        tree, totals = self._cluster.queues, self._cluster.table.shared
        queues, rows = tree.numbered, len(tree.numbered) + 1
        self._names, self._totals = list(totals), np.array(list(totals.values()), float)
        self.parents = np.array([*(q.parent.number if q.parent else ROOT for q in queues), ROOT])
        depth = max(len(queue.chain) for queue in queues)
        chains = [[q.number for q in (*each.chain, *[each] * depth)][:depth] for each in queues]
        self.chains = np.array([*chains, [ROOT] * depth])  # A short one repeats its leaf.
        self._weights = np.array([*(queue.settings.weight for queue in queues), 1.0])
        self._amounts = np.zeros((3, rows, len(totals)))  # Remembered, running, and counted now.
        self._settled, self._leads = np.zeros((2, rows))
        self._of_guarantee = np.ones(rows)
        tree.recounted.update(queues)

    def _copy(self, queue: Queue) -> None:
        use, row = self._cluster.fairness.use.get(queue.path), queue.number
        for place, amounts in enumerate((use and use.past, use and use.running, queue.usage)):
            self._amounts[place, row] = [(amounts or {}).get(name, 0) for name in self._names]
        self._settled[row] = use.at if use else 0.0
        self._leads[row] = self._cluster.fairness.leads.get(queue.path, 0.0)
        parts = (queue.usage.get(name, 0) / most for name, most in queue.guaranteed.items())
        self._of_guarantee[row] = min(parts, default=1)

    def rows(self) -> NDArray[np.float64]:
        cluster, tree = self._cluster, self._cluster.queues
        if self._laid_out != (cluster.table.version, tree.numbered):
            self._laid_out = (cluster.table.version, tree.numbered)
            self._lay_out()
        if not tree.recounted and self._as_of == cluster.clock.now:
            return self._rows
        for queue in {level for each in tree.recounted for level in each.chain}:
            self._copy(queue)
        tree.recounted.clear()
        past, running, used = self._amounts
        if half_life := cluster.settings.fairness.half_life:
            faded = fading(np.maximum(cluster.clock.now - self._settled, 0), half_life)
            used = blend(past, running, faded[:, None], used)
        beyond = self._of_guarantee >= 1
        shares = ((used / self._totals).max(axis=1, initial=0) + self._leads) / self._weights
        shares = np.where(beyond, shares, self._of_guarantee)
        self._rows = np.column_stack([beyond, shares, np.where(shares, 0, -self._weights)])
        self._as_of = cluster.clock.now
        return self._rows
