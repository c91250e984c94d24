"""The arithmetic of a node that is divided into parts, each of which only some pools draw on."""

from collections.abc import Callable, Iterable

from offerkit.core.state.asks import Allocation
from offerkit.core.state.capacity import Capacity
from offerkit.model.nodes import Part
from offerkit.model.ports import merge_ranges
from offerkit.model.resources import GPU, MAX_AMOUNT, MILLI, PODS, add_amounts

Left = list[tuple[Part, dict[str, int]]]


def pools_in(parts: Iterable[Part]) -> list[str]:
    return sorted({pool for part in parts for pool in part.pools})


def total_in(parts: Iterable[Part], pool: str) -> Capacity:
    """What one pool could offer of the empty node."""
    usable = [part for part in parts if pool in part.pools]
    amounts = {PODS: MAX_AMOUNT} | sum_of([(p, dict(p.resources)) for p in usable], lambda _: True)
    ports = merge_ranges(span for part in usable for span in part.ports)
    return Capacity(amounts, [MILLI] * (amounts.get(GPU, 0) // MILLI), ports)


def left_by(parts: Iterable[Part], allocations: Iterable[Allocation]) -> Left:
    """What our executors leave of each part, if each has drawn on the least shared first."""
    left = [(part, dict(part.resources)) for part in sorted(parts, key=lambda p: len(p.pools))]
    for allocation in allocations:
        takes = allocation.ask.run.queue.takes
        usable = [amounts for part, amounts in left if any(map(takes, part.pools))]
        for name, wanted in allocation.ask.demand.amounts.items():
            for amounts in usable:
                if taken := min(wanted, amounts.get(name, 0)):
                    amounts[name] -= taken
                    wanted -= taken
    return left


def sum_of(left: Left, counts: Callable[[tuple[str, ...]], bool]) -> dict[str, int]:
    """Adds up the parts whose pools pass a test."""
    total: dict[str, int] = {}
    for part, amounts in left:
        if counts(part.pools):
            add_amounts(total, amounts)
    return total


def room_in(left: Left, pool: str, closed_to: Iterable[str] = ()) -> dict[str, int]:
    """What one pool can draw on, and none of `closed_to` can."""
    closed = set(closed_to)
    return sum_of(left, lambda pools: pool in pools and closed.isdisjoint(pools))
