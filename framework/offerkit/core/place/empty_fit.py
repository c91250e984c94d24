"""Which nodes could take an ask once they have emptied, and how much they lack today."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice, permutations

import numpy as np
from numpy.typing import NDArray

from offerkit.core.state.asks import Ask, Needs
from offerkit.core.state.attributes import Mask
from offerkit.core.state.capacity import GPU_SHARE, WHOLE_GPUS, Capacity, Demand
from offerkit.core.state.holds import Members, room_by
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.queues import dominant_share
from offerkit.core.state.table import Columns, Costs, Rows
from offerkit.model.resources import Amounts

_TIMES_COMPARED = 8
_ORDERS_TRIED = 6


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


def shortfall_on(node: NodeState, members: list[Ask]) -> float:
    """The `shortfall` of one node, for executors of several shapes."""
    asked: Counter[str] = Counter()
    for ask in members:
        asked.update(ask.demand.columns)
    free, total = node.available.columns(), node.total().columns()
    names = (name for name in asked if name not in (WHOLE_GPUS, GPU_SHARE) and total.get(name))
    return sum(max(asked[name] - free.get(name, 0), 0) / total[name] for name in names)


def largest_first(needs: Needs, totals: Amounts) -> Needs:
    return sorted(needs, key=lambda n: dominant_share(n[0].demand.amounts, totals), reverse=True)


def orders(needs: Needs, totals: Amounts) -> Iterator[Needs]:
    """A few orders of a gang's shapes, largest first. Greedy packing fits only some of them."""
    by_shape: dict[object, Needs] = {}
    for need in largest_first(needs, totals):
        by_shape.setdefault(need[0].group.shape, []).append(need)
    for order in islice(permutations(by_shape.values()), _ORDERS_TRIED):
        yield list(chain(*order))


def _ranked(columns: Columns, demand: Demand, among: Mask, most: int) -> Rows:
    """The rows by what each lacks for as many executors as it would hold, least first."""
    rows = among.nonzero()[0]
    if not rows.size:
        return rows
    fit = [columns.total[columns.index[name]][rows] // n for name, n in demand.amounts.items()]
    times = np.minimum(np.min(fit, axis=0), most)
    return rows[shortfall(columns, demand, rows, times).argsort(kind="stable")]


def soonest(columns: Columns, ask: Ask, among: Mask, now: float) -> Members | None:
    """Of the nodes that lack least, the one that run times say will have room first, if they do."""
    times: list[tuple[float, int, NodeState]] = []
    for row in _ranked(columns, ask.demand, among, 1)[:_TIMES_COMPARED].tolist():
        if (at := room_by(columns.rows[row], [ask], now)) is None:
            break
        times.append((at, len(times), columns.rows[row]))
    return {min(times)[2]: [ask]} if times else None


def cover(columns: Columns, needs: Needs, candidates: dict[Ask, Mask]) -> Members | None:
    """Nodes that could take all of `needs` once empty, those that lack least first.

    It is greedy, and puts only one executor with a rule about neighbours on a node.
    """
    chosen: Members = {}
    left: dict[NodeState, Capacity] = {}
    for ask, count in needs:
        rules = ask.group.shape.rules
        apart = rules.anti_affinity or rules.spread or rules.host_ports
        most = 1 if apart else rules.max_per_node or count
        ranked = _ranked(columns, ask.demand, candidates[ask], min(count, most))
        again = [node for node in chosen if candidates[ask][node.row]]
        wanted = count
        for node in again + [columns.rows[row] for row in ranked[: count + len(chosen)]]:
            capacity = left.get(node) or left.setdefault(node, node.total())
            here = sum(
                member.group.shape == ask.group.shape if apart else member is ask
                for member in chosen.get(node, ())
            )
            while wanted and here < most and capacity.try_take(ask.demand):
                chosen.setdefault(node, []).append(ask)
                wanted, here = wanted - 1, here + 1
        if wanted:
            return None
    return chosen
