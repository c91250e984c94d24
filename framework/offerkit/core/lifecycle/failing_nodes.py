"""What an attempt's end says about its node."""

from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.place.bounds import slots_in
from offerkit.core.state.asks import Allocation
from offerkit.core.state.attributes import NO_DOMAIN
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.gangs import NamedGang
from offerkit.core.state.topology import required_level
from offerkit.model.events import ExecutorChanged
from offerkit.model.runs import ExecutorState


class FailingNodes:
    def __init__(self, cluster: ClusterState, filters: Pipeline) -> None:
        self._cluster = cluster
        self._filters = filters

    def judge(self, allocation: Allocation, status: ExecutorChanged) -> None:
        cluster, ask, name = self._cluster, allocation.ask, allocation.node.name
        quarantine, settings = cluster.quarantine, cluster.settings.failures
        if allocation.attempt.stop or status.cannot_start:
            return
        if status.state is ExecutorState.FINISHED:
            self.forgive([allocation])
        elif status.node_at_fault:
            quarantine.blame(name, settings)
        elif status.state is ExecutorState.FAILED:
            cluster.blames.add(ask, name, settings, lambda: self._could_do_without(allocation))
            quarantine.review(name, settings)

    def forgive(self, finished: list[Allocation]) -> None:
        quarantine = self._cluster.quarantine
        for each in finished if quarantine.failures or self._cluster.blames.by_node else ():
            quarantine.forgive(each.node.name, each.ask.run)

    def _could_do_without(self, allocation: Allocation) -> bool:
        """Whether the other nodes, if empty, would hold it and the like members of its gang."""
        cluster, ask, node = self._cluster, allocation.ask, allocation.node
        columns, gang = cluster.table.columns, ask.gang
        if node.name not in cluster.table.nodes:
            return False
        needed = max((gang.minimum or 1) if isinstance(gang, NamedGang) else ask.group.min, 1)
        closed = cluster.table.named([node.name, *cluster.blames.bans.get(ask.run.record.id, ())])
        among = self._filters.eligibility(ask.group.shape).mask & ~closed
        most = min(needed, ask.group.shape.rules.max_per_node or needed)
        slots = slots_in(columns, columns.total, ask, among, most)
        if (level := required_level(cluster, ask)) is None:
            return int(slots.sum()) >= needed
        room = level.sums(slots)
        room[NO_DOMAIN] = 0
        # A gang that restarts chooses anew, while others stay in the domain of their run.
        return bool((room.max() if gang else room[level.codes[node.row]]) >= needed)
