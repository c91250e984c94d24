"""Since when the executors of a group with `parallelism` had their turn, and waited for room."""

import heapq
from itertools import chain, islice, repeat

from offerkit.model.runs import Attempt


class Turns:
    """So many are free from the start. Each later one comes free as an attempt ends."""

    def __init__(self, parallelism: int) -> None:
        self._unused = parallelism
        self._freed: list[float] = []  # A heap of times.
        self._taken: set[str] = set()  # By these attempts.

    def take(self, attempt: Attempt, since: float) -> float:
        """When an attempt had its turn, if it was otherwise ready at `since`."""
        if self._unused:
            self._unused -= 1
        elif self._freed:
            since = max(since, min(heapq.heappop(self._freed), attempt.start))
        self._taken.add(attempt.id)
        self.follow(attempt)
        return since

    def follow(self, attempt: Attempt) -> None:
        if attempt.end is not None and attempt.id in self._taken:
            self._taken.remove(attempt.id)
            heapq.heappush(self._freed, attempt.end)

    def open(self, executors: int, since: float, before: float | None) -> list[float]:
        """Since when each of those that never started has had a turn, if it has."""
        freed = (max(at, since) for at in sorted(self._freed) if before is None or at < before)
        return list(islice(chain(repeat(since, self._unused), freed), executors))
