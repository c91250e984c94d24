"""The signals that end `offerkit run`, as an exception that comes only where it is safe."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_ECHOES_FOR = 1.0  # Seconds. A terminal, a shell and a wrapper may each pass on the same signal.


class Interrupted(BaseException):
    """Like KeyboardInterrupt, it is no `Exception`, so that no library catches it."""


class Interrupts:
    """The first signal is held back until `allowed`. A later Ctrl-C comes through anywhere."""

    def __init__(self) -> None:
        self.number = 0  # Of the first signal.
        self._when = 0.0
        self._allowed = False
        signal.signal(signal.SIGINT, self._handle)
        signal.signal(signal.SIGTERM, self._handle)
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # As under nohup.
            signal.signal(signal.SIGHUP, self._handle)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if not self.number:
            self.number, self._when = number, time.monotonic()
            if self._allowed:
                raise Interrupted
        elif number == signal.SIGINT and time.monotonic() > self._when + _ECHOES_FOR:
            raise Interrupted

    @contextmanager
    def allowed(self) -> Iterator[None]:
        self._allowed = True
        try:
            if self.number:
                raise Interrupted
            yield
        finally:
            self._allowed = False
