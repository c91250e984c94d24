"""Nodes that could not take an ask even when empty, in the pools that its queue may use."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from offerkit.core.filter.base import ANY_NUMBER, Check, NodeFilter, Slots
from offerkit.core.filter.domains import Numbers
from offerkit.core.state.asks import Ask, Needs
from offerkit.core.state.attributes import Mask
from offerkit.core.state.capacity import Capacity, Demand
from offerkit.core.state.parts import pools_in, total_in
from offerkit.core.state.queues import Queue
from offerkit.core.state.reasons import Blocked, Reason
from offerkit.model.errors import quote
from offerkit.model.nodes import Part


class Role(NodeFilter):
    """Whose offer is in hand is no filter's matter: see `Pools.offered_to`."""

    reason = Reason("role", "with too little for its role even when empty")

    def applies(self, ask: Ask) -> bool:
        return bool(self.cluster.table.divided) or self.cluster.accounts.pools.are_named

    def _fitting(self, ask: Ask) -> Mask:
        queue, demand = ask.run.queue, ask.demand
        return self.attributes.field("parts").where(
            lambda parts: not parts or any(each.fits(demand) for each in _totals(parts, queue))
        )

    def checks(self, ask: Ask) -> Iterator[Check]:
        passes, table = self._fitting(ask), self.cluster.table
        members = ask.run.asks.values() if self._is_mixed(ask) else ()
        for node in (table.nodes.get(name) for member in members for name in member.per_node):
            if node in table.divided and node and node.planned:
                demands = [*(other.demand for other, _ in node.planned), ask.demand]
                totals = _totals(node.node.parts, ask.run.queue)
                passes[node.row] = any(each.copy().try_take_all(demands) for each in totals)
        yield Check(passes)

    def _is_mixed(self, ask: Ask) -> bool:
        """Whether unlike executors might be planned together on a divided node."""
        return bool(ask.gang and len(ask.run.asks) > 1 and self.cluster.table.divided)

    def batch(self, ask: Ask) -> int:
        return 1 if self._is_mixed(ask) else ANY_NUMBER

    def cap(self, ask: Ask, slots: Slots) -> int:
        column, queue = self.attributes.field("parts"), ask.run.queue
        most = [
            max((_count(each, ask.demand) for each in _totals(parts, queue)), default=0)
            if parts
            else ANY_NUMBER
            for parts in column.numbers
        ]
        np.minimum(slots, np.array(most, np.int64)[column.codes], out=slots)
        return ANY_NUMBER

    def gate(self, ask: Ask) -> Blocked | None:
        queue, columns = ask.run.queue, self.columns
        if not any(map(queue.takes, self.cluster.table.pools)):
            lack = (
                f"the role {quote(queue.pool)} of its queue is not in mesos.roles"
                if queue.pool
                else "its queue names no role, and other queues name all those in mesos.roles"
            )
            return Blocked(lack, never=True)
        large_enough = columns.fitting(columns.total, ask.demand, ~columns.only([]))
        if large_enough.any() and not self._fitting(ask).any():
            whose = f"the role {queue.pool}" if queue.pool else "a role that it may use"
            return Blocked(f"no node has enough for it in {whose}", never=True, needs_node=True)
        return None

    def traits(self, ask: Ask) -> list[Numbers]:
        return [self.attributes.field("parts").codes]

    def proves_never(self, ask: Ask, gang: Needs) -> bool:
        return True

    def lifted_by_eviction(self, ask: Ask) -> bool:
        return False


@lru_cache(4096)
def _by_pool(parts: tuple[Part, ...]) -> dict[str, Capacity]:
    return {pool: total_in(parts, pool) for pool in pools_in(parts)}


def _totals(parts: tuple[Part, ...], queue: Queue) -> list[Capacity]:
    """Of each pool that the queue may use. Do not change them."""
    return [total for pool, total in _by_pool(parts).items() if queue.takes(pool)]


def _count(total: Capacity, demand: Demand) -> int:
    return min(total.amounts.get(name, 0) // amount for name, amount in demand.amounts.items())
