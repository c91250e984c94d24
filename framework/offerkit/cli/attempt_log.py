"""Printing one attempt's output once and whole, though its stream can close at any time."""

import math
import threading
import time
from collections.abc import Callable, Iterator

from offerkit.cli.lines import Lines
from offerkit.cli.replays import Shown
from offerkit.client.errors import UnavailableError
from offerkit.client.patience import POLL_SECONDS, patiently
from offerkit.model.errors import ForbiddenError, InputError, OperationError
from offerkit.responses import Attempt

# In seconds:
_FIRST_PAUSE, _LONGEST_PAUSE = 3.0, 30.0  # Between readings of an attempt that goes on.
_RECONNECTS_WITHIN = 15.0  # A server that has restarted finds no log until it has.
_STUCK_AFTER = 10.0  # A stream from a node that has gone may never close.


class AttemptLog:
    def __init__(
        self,
        chunks: Callable[..., Iterator[bytes]],
        lines: Lines,
        earlier: threading.Event | None,
    ) -> None:
        """Nothing is printed until `earlier` is set."""
        self._chunks = chunks
        self._lines = lines
        self._earlier = earlier
        self._over = threading.Event()  # There is no more to wait for.
        self._ran = False
        self._node_is_gone = False
        self._last_outage = -math.inf
        self._asked = math.inf  # Since when it has been waiting for the next chunk.
        self.done = threading.Event()
        self.trouble: str | None = None  # Why some of it is missing.

    @property
    def goes_on(self) -> bool:
        return not self._over.is_set()

    @property
    def was_cut(self) -> bool:
        """Whether the server has been out of reach."""
        return self._last_outage > -math.inf

    def update(self, attempt: Attempt, follow: bool, abandoned: bool) -> None:
        exited = attempt["exit_code"] is not None and not attempt["reason"]
        self._ran = attempt["running_since"] is not None or exited
        self._node_is_gone = abandoned or attempt["state"] == "lost"
        if attempt["end"] is not None or abandoned or not follow:
            self._over.set()

    def give_up_if_stuck(self) -> bool:
        if stuck := self._node_is_gone and time.monotonic() - self._asked > _STUCK_AFTER:
            self.trouble = "its node is out of touch"
            self.done.set()
        return stuck

    def print(self, look: Callable[[], None] | None = None) -> None:
        """Reads it again and again, until one reading began after its attempt had ended.

        Where no other thread calls `update`, `look` does, between two readings.
        """
        shown, pause, was_read = Shown(), _FIRST_PAUSE, False
        while True:
            is_last = not self.goes_on
            trouble = patiently(lambda: self._read(shown))
            if trouble and time.monotonic() - self._last_outage < _RECONNECTS_WITHIN:
                time.sleep(1)
                if look:
                    look()
                continue
            if look and trouble and not (shown or was_read):
                raise OperationError(trouble)
            was_read = True
            if is_last:
                break
            self._rest(pause, look)
            pause = min(2 * pause, _LONGEST_PAUSE)
        self._take_turn()
        self._lines.end()
        # A pod that is stopped takes its log with it, which is no loss if that was followed.
        if self._ran and (not shown or self.was_cut):
            self.trouble = trouble
        self.done.set()

    def _rest(self, seconds: float, look: Callable[[], None] | None) -> None:
        until = time.monotonic() + seconds
        while self.goes_on and time.monotonic() < until:
            if look:
                look()
            self._over.wait(POLL_SECONDS)

    def _take_turn(self) -> None:
        if self._earlier:
            self._earlier.wait()

    def _read(self, shown: Shown) -> str | None:
        """Returns why the backend could not give it."""
        follow, self._asked = self.goes_on, time.monotonic()
        try:
            for chunk in shown.news(self._chunks(follow=follow)):
                self._asked = math.inf
                self._take_turn()
                self._lines.add(chunk)
                self._asked = time.monotonic()
        except UnavailableError as outage:
            self._last_outage = time.monotonic()
            if follow:  # Whoever follows the run's status decides when to give up.
                return str(outage)
            raise
        except ForbiddenError:
            raise
        except (InputError, OperationError) as trouble:
            return str(trouble)
        finally:
            self._asked = math.inf
        return None
