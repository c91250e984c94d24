"""Whether a step has done so much that the next, which follows at once, preempts and reserves."""

from offerkit.core.pending.queue import PendingQueue
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.dirty import Change, Dirty

# The unit is one node's offer. The other kinds of work cost so much for each node of the cluster.
_MUCH = 2000
_A_GANG, _A_CLASS = 1 / 50, 1 / 1000


class Pace:
    def __init__(self, cluster: ClusterState, pending: PendingQueue) -> None:
        self._nodes = cluster.table.nodes
        self._pending = pending
        self._work = 0.0
        self._did_put_off = False

    def note(self, dirty: Dirty) -> None:
        self._work += len(dirty.grown)
        if Change.RULES in dirty.changes:
            self._work += sum(self._pending.queues.values()) * len(self._nodes) * _A_CLASS

    def count_gang(self) -> None:
        """Takes in one search for a gang's places."""
        self._work += len(self._nodes) * _A_GANG

    @property
    def puts_off(self) -> bool:
        """It never does in two steps in a row, so that nothing starves."""
        return self._work > _MUCH and not self._did_put_off

    def end_step(self) -> None:
        self._did_put_off, self._work = self.puts_off, 0.0
