"""Laying the shares of one lane side by side. Times and amounts are whole numbers."""

from bisect import insort
from collections import Counter
from collections.abc import Iterator, Sequence
from heapq import heappop, heappush
from itertools import pairwise
from typing import NamedTuple

Stretch = tuple[int, int]  # Of a lane's height, from its floor.


class Share(NamedTuple):
    start: int
    end: int
    amount: int


def stack(shares: Sequence[Share], capacity: int) -> list[list[Stretch]]:
    """Where each share lies. It never moves, and is in pieces only if no gap holds it whole.

    Of those that start together, the first in the list lies lowest.
    """
    places: list[list[Stretch]] = [[] for _ in shares]
    gaps, ends = [(0, capacity)], list[tuple[int, int]]()
    for number in sorted(range(len(shares)), key=lambda number: shares[number].start):
        start, end, amount = shares[number]
        while ends and ends[0][0] <= start:
            for stretch in places[heappop(ends)[1]]:
                insort(gaps, stretch)
        gaps = _joined(gaps)
        places[number] = _take(gaps, amount)
        heappush(ends, (end, number))
    return places


def _joined(gaps: list[Stretch]) -> list[Stretch]:
    joined: list[Stretch] = []
    for low, high in gaps:
        joined.append((joined.pop()[0] if joined and joined[-1][1] == low else low, high))
    return joined


def _take(gaps: list[Stretch], amount: int) -> list[Stretch]:
    """Takes from the lowest gap that holds the rest, or else all of the largest."""
    taken = []
    while amount and gaps:
        sizes = [min(high - low, amount) for low, high in gaps]
        place = sizes.index(size := max(sizes))
        low, high = gaps[place]
        gaps[place : place + 1] = [(low + size, high)] if low + size < high else []
        taken.append((low, low + size))
        amount -= size
    return sorted(taken)


def merged(shares: Sequence[Share], beside: Sequence[Share], step: int) -> list[Share]:
    """The shares as one, with their mean amount in each `step` of time.

    No mean spans a start or end of those `beside` them, so it fits wherever they did.
    """
    changes: Counter[int] = Counter()
    for start, end, amount in shares:
        changes[start] += amount
        changes[end] -= amount
    if not changes:
        return []
    first, last = min(changes), max(changes)
    steps = range(first, last, step)
    fixed = {time for share in beside for time in share[:2] if first < time < last}
    cuts = {*(changes if len(changes) <= len(steps) else steps), *fixed, last}
    means: list[Share] = []
    for start, end, mean in _means(changes, cuts):
        goes_on = means and means[-1].amount == mean and start not in fixed
        means.append(Share(means.pop().start if goes_on else start, end, mean))
    return [share for share in means if share.amount]


def _means(changes: Counter[int], cuts: set[int]) -> Iterator[Share]:
    start, level, area = min(cuts), 0, 0
    for time, following in pairwise(sorted(cuts | changes.keys())):
        level += changes[time]
        area += level * (following - time)
        if following in cuts:
            yield Share(start, following, round(area / (following - start)))
            start, area = following, 0
