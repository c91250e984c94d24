"""Keeping work without GPUs off the CPU and memory that free GPUs need.

A free GPU needs an equal share of its node's CPU and memory, and the rest is spare. An executor
strands as many GPUs as it takes shares of, beyond what is spare:

    stranded = max over CPU and memory of (asked - spare) / one GPU's share
"""

from math import ceil

import numpy as np

from offerkit.core.score.policy import CapacityView
from offerkit.core.state.capacity import WHOLE_GPUS, Capacity, Demand
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.table import Costs, NodeTable, Rows
from offerkit.model.resources import CPU, GPU, MEMORY, MILLI

_NEEDED = (CPU, MEMORY)
# A node where GPUs are stranded costs from 1 to 1.25: more than any packing cost, and less than an
# unmet preference.
_LEAST, _SPAN = 1.0, 0.25
_ROUNDING = 1e-6  # Taking exactly what is spare must strand nothing.


class Stranding:
    """Ranks nodes by the thousandths of a GPU that are stranded, and then by a policy's own cost.

    Without `remainders`, only untouched GPUs count as free.
    """

    def __init__(self, table: NodeTable, remainders: bool) -> None:
        self._table = table
        self._remainders = remainders
        self._version = -1
        self.possible = False  # Whether the cluster has GPUs.

    def prepare(self) -> None:
        columns = self._table.columns
        if self._version != self._table.version:
            self._version = self._table.version
            gpus = columns.total[columns.index[GPU]]
            self.possible = bool(gpus.any())
            self._step = _SPAN / (int(gpus.max(initial=0)) + 1)
            # For each row, how much GPU one unit of the resource serves.
            self._serves = {
                name: gpus / np.maximum(columns.total[columns.index[name]], 1) for name in _NEEDED
            }

    def costs(self, demand: Demand, rows: Rows, view: CapacityView, own: Costs) -> Costs:
        """The cost on each row of an executor without GPUs, given the policy's `own`."""
        if not self.possible:
            return own
        index, matrix = self._table.columns.index, view.matrix
        if self._remainders:
            free = matrix[index[GPU]].take(rows)
        else:
            free = matrix[index[WHOLE_GPUS]].take(rows) * MILLI
        stranded = np.zeros(len(rows))
        for name in _NEEDED:
            if asked := demand.amounts.get(name):
                serves = self._serves[name].take(rows)
                unserved = free - (matrix[index[name]].take(rows) - asked) * serves
                np.maximum(stranded, np.minimum(unserved, asked * serves), out=stranded)
        stranded, own = np.ceil(stranded - _ROUNDING), np.minimum(own, _LEAST)
        return np.where(stranded > 0, _LEAST + (stranded + np.maximum(own, 0)) * self._step, own)

    def cost(self, demand: Demand, node: NodeState, capacity: Capacity, own: float) -> float:
        """What `costs` would say of one node that had this capacity."""
        if not self.possible:
            return own
        amounts, total = capacity.amounts, node.node.resources
        free = amounts.get(GPU, 0) if self._remainders else capacity.devices.count(MILLI) * MILLI
        stranded = 0.0
        for name in _NEEDED if free > 0 else ():
            if asked := demand.amounts.get(name):
                serves = total.get(GPU, 0) / (total.get(name) or 1)
                unserved = free - (amounts.get(name, 0) - asked) * serves
                stranded = max(stranded, min(unserved, asked * serves))
        stranded, own = ceil(stranded - _ROUNDING), min(own, _LEAST)
        return _LEAST + (stranded + max(own, 0)) * self._step if stranded > 0 else own
