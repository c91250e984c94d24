"""A clock for timers, which follows the wall clock forwards and never backwards."""

import threading
import time

_PACE_WHILE_AHEAD = 0.95  # The wall clock then makes up an hour in twenty.
_MOST_CARRIED = 86400.0


class SteadyClock:
    """Unix time. Once the wall clock is set back, it runs on a little slowly until the two meet.

    `earlier` is the last time that an earlier process knew. One that is over a day ahead is taken
    for a mistake of that process's clock.
    """

    def __init__(self, earlier: float = 0.0) -> None:
        self._lock = threading.Lock()
        self._ticks = time.monotonic()
        self._now = earlier if earlier <= time.time() + _MOST_CARRIED else 0.0

    def now(self) -> float:
        with self._lock:
            before, self._ticks = self._ticks, time.monotonic()
            self._now = max(time.time(), self._now + (self._ticks - before) * _PACE_WHILE_AHEAD)
            return self._now
