"""Which pools' offers are for whose work.

A pool that some queue names is a lane of its own. All other pools make one lane, for the queues
that name none. Unless queues name pools and nodes have some, there is only that lane.
"""

from offerkit.core.state.asks import Ask
from offerkit.core.state.attributes import Mask
from offerkit.core.state.queues import Queue, Queues
from offerkit.core.state.table import NodeTable

Lane = str | None


class Pools:
    def __init__(self, table: NodeTable, queues: Queues) -> None:
        self._table = table
        self._queues = queues

    @property
    def are_named(self) -> bool:
        return bool(self._queues.named_pools and self._table.pools)

    def lane_of(self, pool: str) -> Lane:
        return pool if pool in self._queues.named_pools and self._table.pools else None

    def lane_for(self, queue: Queue) -> Lane:
        return queue.pool if self._table.pools else None

    def by_lane(self) -> dict[Lane, tuple[str, ...]]:
        """The pools of each lane that has any. A lane that stands alone lists none."""
        if not self.are_named:
            return {None: ()}
        lanes: dict[Lane, tuple[str, ...]] = {}
        for pool in sorted(self._table.pools):
            lanes[self.lane_of(pool)] = (*lanes.get(self.lane_of(pool), ()), pool)
        return lanes

    def offered_to(self, ask: Ask) -> Mask:
        """The nodes whose offer in the table the ask may be launched from. Do not change it."""
        columns, queue = self._table.columns, ask.run.queue
        if not self.are_named:
            return columns.offered
        mask = columns.offered & columns.pools.where(lambda pool: not pool or queue.takes(pool))
        # A question's copy has one offer of all that is free, whoever may use it.
        for node in self._table.divided:
            if not node.pool and mask[node.row]:
                room = node.room_for(queue)
                mask[node.row] = all(room.get(n, 0) >= a for n, a in ask.demand.amounts.items())
        return mask

    def in_words(self, queue: Queue) -> str:
        """What to add to the reason why a queue's work waits."""
        lane = self.lane_for(queue)
        return "" if lane is None else f"; it needs an offer of the role {lane}"
