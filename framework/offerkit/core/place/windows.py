"""The nodes that an executor would rather not have: near maintenance, or where its run failed."""

import numpy as np

from offerkit.core.state.asks import Ask
from offerkit.core.state.attributes import Mask
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.table import Costs


def shunned_by(cluster: ClusterState, ask: Ask) -> Mask | None:
    """The nodes that it takes only if no other has room. `None` if none."""
    doomed, failed_on = cut_short_on(cluster, ask), cluster.blames.by_run.get(ask.run.record.id)
    # One failure says too little to spread a run over more domains for.
    if not failed_on or (ask.topology and ask.topology.preferred):
        return doomed
    suspect = cluster.table.named(failed_on)
    return suspect if doomed is None else suspect | doomed


def cut_short_on(cluster: ClusterState, ask: Ask, starts: Costs | None = None) -> Mask | None:
    """The nodes that would be drained under it, if it began at `starts` or now. `None` if none."""
    if (limit := ask.group.max_runtime) is None:
        return None
    windows = cluster.table.columns.attributes.field("maintenance")
    if not any(windows.numbers):
        return None
    now, early = cluster.clock.now, cluster.settings.maintenance.drain_before
    drains = np.array([w[0] - early if w and w[0] > now else np.inf for w in windows.numbers])
    mask: Mask = drains[windows.codes] < (now if starts is None else starts) + limit
    return mask if mask.any() else None
