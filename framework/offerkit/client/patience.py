"""Riding out a server's restart."""

import time
from collections.abc import Callable
from typing import TypeVar

from offerkit.client.errors import UnavailableError

T = TypeVar("T")

POLL_SECONDS = 0.25
OUTLAST_RESTART = 300.0  # Seconds for which whatever waits bears with a missing server.


def patiently(call: Callable[[], T], seconds: float = OUTLAST_RESTART) -> T:
    """Repeats a call while the server is unavailable, for so long after its first failure."""
    until: float | None = None
    while True:
        try:
            return call()
        except UnavailableError:
            until = until or time.monotonic() + seconds
            if (left := until - time.monotonic()) <= 0:
                raise
        time.sleep(min(2 * POLL_SECONDS, left))
