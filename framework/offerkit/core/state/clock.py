"""The time that the core was told, and its deadlines."""

import heapq
from collections.abc import Callable
from functools import partial

TimerKey = tuple[str, str]  # What it is for, and whose it is. It also orders equal deadlines.


class Timers:
    """Deadlines by key. Setting a key again moves its deadline."""

    def __init__(self) -> None:
        self._set: dict[TimerKey, tuple[float, Callable[[], object]]] = {}
        self._heap: list[tuple[float, TimerKey]] = []

    def __contains__(self, key: TimerKey) -> bool:
        return key in self._set

    def set(self, key: TimerKey, at: float, action: Callable[[], object] = lambda: None) -> None:
        self._set[key] = (at, action)
        heapq.heappush(self._heap, (at, key))
        if len(self._heap) > 2 * len(self._set) + 64:
            self._heap = sorted((at, key) for key, (at, _) in self._set.items())

    def when(self, key: TimerKey) -> float:
        return self._set[key][0] if key in self._set else float("inf")

    def cancel(self, key: TimerKey) -> None:
        self._set.pop(key, None)

    def next(self) -> float | None:
        while self._heap:
            at, key = self._heap[0]
            if key in self._set and self._set[key][0] == at:
                return at
            heapq.heappop(self._heap)
        return None

    def fire(self, now: float) -> None:
        while (at := self.next()) is not None and at <= now:
            _, key = heapq.heappop(self._heap)
            self._set.pop(key)[1]()


class Clock:
    def __init__(self) -> None:
        self.now = 0.0
        self.timers = Timers()
        # Deadlines that only repeat what stands. A simulation does not wait for them.
        self.renewals = Timers()

    def assume(self, now: float) -> Callable[[], None]:
        """Shows a later time to a read, and fires nothing. Returns the undo."""
        undo, self.now = partial(setattr, self, "now", self.now), now
        return undo
