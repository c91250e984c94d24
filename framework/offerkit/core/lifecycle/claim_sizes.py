"""What a waiting workload's claims can come to, on the nodes that it may use and in its queue."""

from collections.abc import Iterable
from functools import lru_cache

from msgspec.structs import replace

from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.state.capacity import demand_of
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.devices.inventory import Inventory
from offerkit.core.state.devices.needs import DeviceNeeds, has_no_one_size
from offerkit.core.state.queues import Queue
from offerkit.model.applications import Group
from offerkit.model.resources import GPU, MAX_AMOUNT
from offerkit.model.shapes import Shape


class ClaimSizes:
    """A backend gives the most on any node, with which a queue's limit could refuse it for ever."""

    def __init__(self, cluster: ClusterState, filters: Pipeline) -> None:
        self._table = cluster.table
        self._filters = filters
        self._version = -1

    def narrowed(self, group: Group, queue: Queue) -> Group:
        """The group with a lower `claimed_gpu`, which it is then also held to."""
        if not has_no_one_size(group.shape):
            return group
        self._table.sync()
        if self._version != self._table.version:
            self._version, self._shape = self._table.version, lru_cache(1024)(self._narrow)
        limit = min(level.limits.get(GPU, MAX_AMOUNT) for level in queue.chain)
        return replace(group, shape=self._shape(group.shape, limit))

    def _narrow(self, shape: Shape, limit: int) -> Shape:
        needs, listing = DeviceNeeds(demand_of(shape).claims), self._table.listing
        # More is for claims that have their devices; less leaves a shared one to another member.
        others = shape.rules.claimed_gpu - _most(listing.values(), needs, MAX_AMOUNT)
        mask = self._filters.eligibility(shape).mask
        usable = (inventory for node, inventory in listing.items() if mask[node.row])
        most = _most(usable, needs, limit - others)
        if others < 0 or not 0 < most < shape.rules.claimed_gpu - others:
            return shape
        return replace(shape, rules=replace(shape.rules, claimed_gpu=most + others, claim_cap=most))


def _most(inventories: Iterable[Inventory], needs: DeviceNeeds, limit: int) -> int:
    unlike = {each.layout: each for each in inventories}
    return max((each.most_gpu(needs, limit) for each in unlike.values()), default=0)
