"""The one time axis of a report."""

from collections.abc import Iterator, Sequence
from itertools import count

from offerkit.model.durations import show_duration

WIDTH = 100_000  # Of every drawing, in its own units.

_MOST_STEPS = 8
_TAIL = 0.03  # Of the longest run.
_ROUND = (
    *(0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30),
    *(minutes * 60 for minutes in (1, 2, 5, 10, 15, 30)),
    *(hours * 3600 for hours in (1, 2, 3, 6, 12)),
    *(days * 86400 for days in (1, 2, 5, 10, 20, 50)),
)


def round_times() -> Iterator[float]:
    """Ever longer times that `show_duration` gives exactly."""
    yield from _ROUND
    yield from (days * 10**power * 86400 for power in count(2) for days in (1, 2, 5))


class Axis:
    """From 0 to the end of the longest run, and a tail for what has not ended.

    Without the tail, what starts at the very end would have no width.
    """

    def __init__(self, durations: Sequence[float], has_tail: bool) -> None:
        self._longest = longest = max(durations)
        self.tail = longest * _TAIL * has_tail if longest else 1.0
        self._scale = WIDTH / (longest + self.tail)

    def x(self, time: float) -> int:
        return round(time * self._scale)

    def ticks(self) -> list[tuple[int, str]]:
        step = next(step for step in round_times() if self._longest <= step * _MOST_STEPS)
        times = (n * step for n in range(int(self._longest / step) + 1))
        return [(self.x(time), show_duration(time)) for time in times]
