"""One server's time as the leader, by its own clock."""

import secrets
import threading
import time

# Linux's monotonic clock stands still while the machine is suspended.
_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def ticks() -> float:
    return time.clock_gettime(_CLOCK)


class Term:
    """It begins with the first `extend`. Once it has run out or been ended, it stays over."""

    def __init__(self) -> None:
        self.holder = secrets.token_hex(8)  # Its name in the database.
        self.why_over: str | None = None
        self._until: float | None = None
        self._lock = threading.Lock()
        self._over = threading.Event()

    def left(self) -> float:
        """Seconds in which no other server can lead."""
        with self._lock:
            return self._left()

    def _left(self) -> float:
        if self._until is None or self.why_over:
            return 0.0
        if (left := self._until - ticks()) > 0:
            return left
        self._end("the lease has run out")
        return 0.0

    def extend(self, until: float) -> None:
        with self._lock:
            if self._until is None or self._left():
                self._until = until

    def end(self, why: str) -> None:
        with self._lock:
            self._end(why)

    def _end(self, why: str) -> None:
        self.why_over = self.why_over or why
        self._over.set()

    def wait(self, seconds: float) -> bool:
        """Sleeps, unless the term ends first. Says whether it goes on."""
        self._over.wait(min(seconds, self.left()))
        return self.left() > 0
