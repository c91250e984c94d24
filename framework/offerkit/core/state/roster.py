"""A group's executors, kept so that those that have yet to start cost nothing."""

import heapq
from collections.abc import Iterable, Iterator

from offerkit.model.runs import Executor


class Roster(dict[int, Executor]):
    """By index. An executor is made when it is first looked up, and until then is pending."""

    __slots__ = ("_group", "_run")

    def __init__(self, run: str, group: str) -> None:
        self._run, self._group = run, group

    def __missing__(self, index: int) -> Executor:
        executor = self[index] = Executor(self._run, self._group, index)
        return executor


def gaps(size: int, indexes: Iterable[int]) -> Iterator[range]:
    """The stretches below `size` that have none of these indexes."""
    start = 0
    for index in (*sorted(indexes), size):
        if start < index:
            yield range(start, index)
        start = index + 1


class Backlog:
    """The indexes that may not ask for a place yet, under `parallelism` or `after`."""

    def __init__(self) -> None:
        self._stretches: list[tuple[int, int]] = []  # A heap of starts and stops.
        self.size = 0

    @property
    def lowest(self) -> int:
        return self._stretches[0][0]

    def add(self, indexes: range) -> None:
        heapq.heappush(self._stretches, (indexes.start, indexes.stop))
        self.size += len(indexes)

    def pop(self) -> int:
        """Takes the lowest."""
        start, stop = heapq.heappop(self._stretches)
        if start + 1 < stop:
            heapq.heappush(self._stretches, (start + 1, stop))
        self.size -= 1
        return start

    def discard(self, gone: set[int]) -> None:
        kept = sorted(
            index for each in self._stretches for index in range(*each) if index not in gone
        )
        self._stretches, self.size = [(index, index + 1) for index in kept], len(kept)
