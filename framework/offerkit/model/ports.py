"""Sets of ports as sorted, disjoint ranges with both ends inclusive."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence

from offerkit.model.errors import quote

MAX_PORT = 65535
ANY_PORT = 0

Ranges = tuple[tuple[int, int], ...]

_RANGE = re.compile(r"(\d{1,9})(?: *- *(\d{1,9}))?", re.A)


def merge_ranges(ranges: Iterable[tuple[int, int]]) -> Ranges:
    merged: list[tuple[int, int]] = []
    for low, high in sorted(ranges):
        if merged and low <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(high, merged[-1][1]))
        else:
            merged.append((low, high))
    return tuple(merged)


def parse_ranges(text: str) -> Ranges:
    """Reads `31000-32000`, `8080` and comma-separated lists of both."""
    ranges = []
    for part in text.split(","):
        match = _RANGE.fullmatch(part.strip())
        if not match:
            raise ValueError(f"{quote(part)} is not a port or a range such as 31000-32000")
        low, high = int(match[1]), int(match[2] or match[1])
        if low > high:
            raise ValueError(f"the range {quote(part)} ends before it begins")
        if low < 1 or high > MAX_PORT:
            raise ValueError(f"{quote(part)} is outside 1-{MAX_PORT}")
        ranges.append((low, high))
    return merge_ranges(ranges)


def _reach(ranges: Ranges, port: int) -> int:
    """The end of the last range that begins at or before a port, or 0."""
    begun = bisect_left(ranges, (port + 1,))
    return ranges[begun - 1][1] if begun else 0


def has_range(ranges: Ranges, low: int, high: int) -> bool:
    return _reach(ranges, low) >= high


def has_port(ranges: Ranges, port: int) -> bool:
    return port != ANY_PORT and has_range(ranges, port, port)


def first_missing(ranges: Ranges, ports: Sequence[int]) -> int:
    """The lowest of the sorted `ports` that is not in the ranges, or 0 if all are."""
    place = 0
    while place < len(ports):
        port = ports[place]
        if (high := _reach(ranges, port)) < port:
            return port
        place = bisect_right(ports, high, place)
    return 0


def count_ports(ranges: Ranges) -> int:
    return sum(high - low + 1 for low, high in ranges)


def each_port(ranges: Ranges) -> Iterator[int]:
    for low, high in ranges:
        yield from range(low, high + 1)


def with_ports(ranges: Ranges, ports: Iterable[int]) -> Ranges:
    return merge_ranges([*ranges, *((port, port) for port in ports)])


def without_ports(ranges: Ranges, ports: Iterable[int]) -> Ranges:
    taken = sorted(ports)
    left = []
    for low, high in ranges:
        start = low
        for port in taken[bisect_left(taken, low) : bisect_right(taken, high)]:
            if port > start:
                left.append((start, port - 1))
            start = port + 1
        if start <= high:
            left.append((start, high))
    return tuple(left)
