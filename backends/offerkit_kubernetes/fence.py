"""Keeping each write within the server's term, even if the process or the network stands still.

A write names a `timeout`, which the API server counts from when it gets the headers. Its body
follows only once the API server has asked for it, and if the term outlasts that timeout. So a
body that is late, for whatever reason, meets a deadline that passed within the term.
"""

import threading
import time

from offerkit.backend import LeaseLeft

# Of what is left of the term. The rest is for the wait until the body is asked for.
_SHARE = 0.75
_SHORTEST = 0.01  # To the API server, a timeout of 0 is none.


class FencedError(Exception):
    """The write was not sent."""


class Fence:
    def __init__(self, lease_left: LeaseLeft) -> None:
        self._lease_left = lease_left
        self._closed = threading.Event()
        self._changed = threading.Condition()
        self._open_until: dict[object, float] = {}  # The writes that may yet land.

    def left(self) -> float:
        return 0.0 if self._closed.is_set() else self._lease_left()

    def timeout(self, longest: float) -> float:
        """The seconds that a write may take, to the millisecond."""
        seconds = round(min(self.left() * _SHARE, longest), 3)
        if seconds < _SHORTEST:
            raise FencedError("this server does not lead")
        return seconds

    def admit(self, write: object, timeout: float) -> None:
        """Comes between the API server's call for the body and the body."""
        with self._changed:
            if self.left() < timeout:
                raise FencedError("this server's term might end before it")
            now = time.monotonic()
            self._open_until = {key: at for key, at in self._open_until.items() if at > now}
            self._open_until[write] = now + timeout

    def settle(self, write: object) -> None:
        """The API server has answered it."""
        with self._changed:
            self._open_until.pop(write, None)
            self._changed.notify_all()

    def sleep(self, seconds: float) -> None:
        self._closed.wait(seconds)

    def close(self) -> None:
        """Admits no more, and returns once each write is answered or past its deadline."""
        with self._changed:
            self._closed.set()
            while (wait := max(self._open_until.values(), default=0) - time.monotonic()) > 0:
                self._changed.wait(wait)
