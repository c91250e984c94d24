"""Who must leave a node before an ask has room there."""

from bisect import bisect_left
from typing import NamedTuple

from offerkit.core.state.asks import Allocation
from offerkit.core.state.capacity import Demand
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.tenants import leaving_order
from offerkit.model.resources import GPU


class Leaving(NamedTuple):
    """Those who must leave a node, in their likely order."""

    allocations: list[Allocation]
    suffices: bool


def who_must_leave(
    node: NodeState, demand: Demand, times: int, lacking: dict[str, int], staying: list[Allocation]
) -> Leaving:
    """Of `staying`, for so many executors of a demand, which lack these amounts now."""
    if _turns_on_devices(node, demand):
        return _by_trial(node, demand, times, staying)
    return _by_amounts(lacking, staying)


def _by_amounts(lacking: dict[str, int], staying: list[Allocation]) -> Leaving:
    order = sorted(staying, key=leaving_order) if lacking else []
    return Leaving(
        [each for each in order if lacking and subtract_freed(lacking, each.amounts)], not lacking
    )


def _turns_on_devices(node: NodeState, demand: Demand) -> bool:
    """Whether amounts do not tell if it fits: four halves of GPUs make no whole one."""
    if demand.claims or (node.inventory and node.inventory.counters and GPU in demand.amounts):
        return True
    tenants = (each.ask.demand for each in node.allocations.values())
    return GPU in demand.amounts and any(each.share or each.claims for each in tenants)


def _by_trial(node: NodeState, demand: Demand, times: int, staying: list[Allocation]) -> Leaving:
    order = sorted(staying, key=leaving_order)
    lent = set(node.allocations.values()).difference(staying, node.departing)

    def has_room(count: int) -> bool:
        gone = (each for each in order[:count] if each not in node.departing)
        capacity = node.available_without([*lent, *gone])
        return all(capacity.try_take(demand) for _ in range(times))

    count = bisect_left(range(len(order) + 1), True, key=has_room)
    return Leaving(order[:count], count <= len(order))


def subtract_freed(lacking: dict[str, int], amounts: dict[str, int]) -> bool:
    """Takes amounts that are freed off what is lacking. Returns whether that was anything."""
    freed = lacking.keys() & amounts.keys()
    for name in freed:
        lacking[name] -= amounts[name]
        if lacking[name] <= 0:
            del lacking[name]
    return bool(freed)
