"""The nodes whose maintenance would begin before an executor's time limit."""

import numpy as np

from offerkit.core.state.asks import Ask
from offerkit.core.state.attributes import Mask
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.table import Costs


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
