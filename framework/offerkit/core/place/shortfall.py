"""How much a node lacks for an ask today, and which node will have room soonest."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from offerkit.core.state.asks import Ask
from offerkit.core.state.attributes import Mask
from offerkit.core.state.capacity import GPU_SHARE, WHOLE_GPUS, Demand
from offerkit.core.state.holds import room_by
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.table import Columns, Costs, Rows

TIMES_COMPARED = 8


def shortfall(
    columns: Columns, demand: Demand, rows: Rows, times: NDArray[np.int64] | int = 1
) -> Costs:
    """Σ max(0, asked - free) / node total. Bigger nodes score lower, as they free up sooner."""
    scores = np.zeros(len(rows))
    for name, amount in demand.columns.items():
        if name not in (WHOLE_GPUS, GPU_SHARE):
            column = columns.index[name]
            lacking = np.maximum(amount * times - columns.available[column][rows], 0)
            scores += lacking / columns.total[column][rows]
    return scores


def shortfall_on(node: NodeState, members: list[Ask], lead: Ask) -> float:
    """The `shortfall` of one node, for executors of several shapes. Lent room counts as free."""
    asked: Counter[str] = Counter()
    for ask in members:
        asked.update(ask.demand.columns)
    borrowers = node.borrowers(lead)
    free = (node.available_without(borrowers) if borrowers else node.available).columns()
    total = node.total().columns()
    names = (name for name in asked if name not in (WHOLE_GPUS, GPU_SHARE) and total.get(name))
    return sum(max(asked[name] - free.get(name, 0), 0) / total[name] for name in names)


def soonest_node(columns: Columns, ask: Ask, among: Mask, now: float) -> NodeState | None:
    """Of the nodes that lack least, the one that run times say will have room first, if they do."""
    times: list[tuple[float, int, NodeState]] = []
    rows = among.nonzero()[0]
    nearest = rows[shortfall(columns, ask.demand, rows).argsort(kind="stable")]
    for row in nearest[:TIMES_COMPARED].tolist():
        if (at := room_by(columns.rows[row], [ask], now)) is None:
            break
        times.append((at, len(times), columns.rows[row]))
    return min(times)[2] if times else None
