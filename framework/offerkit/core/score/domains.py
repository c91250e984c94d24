"""Steering work into the racks and blocks that are in use, so that others stay whole."""

import numpy as np

from offerkit.core.state.attributes import NO_DOMAIN, Mask
from offerkit.core.state.capacity import Demand
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.table import Costs
from offerkit.core.state.topology import level_of
from offerkit.model.resources import CPU, GPU

_IDLE = 1.0  # As much as packing costs span, and less than an unmet preference.
_TIE = 1e-4  # Below what one GPU or CPU is worth on a node.


def steering(cluster: ClusterState, demand: Demand) -> tuple[Costs, Mask]:
    """What `topology.levels` adds to each row's cost, and the rows of domains that are idle.

    A domain that nothing uses is taken last. Among equal nodes, the fullest domain's is first.
    """
    columns, labels = cluster.table.columns, cluster.settings.topology.levels
    column = columns.index[GPU if GPU in demand.amounts else CPU]
    total, free = columns.total[column], columns.available[column]
    # Work without GPUs must rather keep off the CPUs that GPUs need.
    weight = _IDLE if GPU in demand.amounts or GPU not in cluster.table.totals else _TIE
    costs, idle = np.zeros(len(total)), np.zeros(len(total), bool)
    for depth, label in enumerate(reversed(labels)):
        level = level_of(cluster, label)
        room = level.sums(free)
        unused = room >= level.sums(total)
        unused[NO_DOMAIN] = False
        costs += (unused * weight + room / max(room.max(), 1) * _TIE)[level.codes] / 100**depth
        idle |= unused[level.codes]
    return costs, idle
