"""Lending copies of the core's state, so that no caller holds up another or fills the memory."""

import gc
import logging
import threading
import time
from asyncio import wrap_future
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

import anyio
import msgspec

from offerkit.core.scheduler import Containment, ShouldStop, Views
from offerkit.model.errors import InputError, OperationError
from offerkit.model.explanations import Explanation
from offerkit.model.settings import Settings
from offerkit.model.state import State
from offerkit.service.access import User
from offerkit.service.inbox import BusyError
from offerkit.service.loop import Loop

log = logging.getLogger(__name__)

T = TypeVar("T")
Use = Callable[[State, Settings], T]

# Copies for questions. Each is large, and its thread shares the interpreter with the loop.
_AT_ONCE = 3
_AT_ONCE_FOR_ONE = 2  # Fewer, so that one user never has them all.
_OPEN_FOR_ONE = 16  # Those that wait count too, as each may hold a large body.
_FORECAST_SECONDS = 3.0
_FORECAST_SECONDS_IF_BUSY = 0.25
# Nodes times waiting asks. Beyond this, the longer time would look ahead for less than a minute.
_TOO_BUSY_TO_FORESEE = 2_000_000
_MOST_TRIES = 5


@dataclass
class _Share:
    """One user's questions."""

    open: int = 0
    turns: anyio.Semaphore = field(default_factory=lambda: anyio.Semaphore(_AT_ONCE_FOR_ONE))


class _Collector:
    """Collects a copy's cycles when it is done with, and makes no pass while it grows."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._in_use = self._ended = 0

    @contextmanager
    def around_a_copy(self) -> Iterator[None]:
        with self._lock:
            self._in_use, ended = self._in_use + 1, self._ended
            gc.disable()
        try:
            yield
        finally:
            with self._lock:
                # All of it is still young, unless it has outlived another copy's collection.
                gc.collect(0 if ended == self._ended else 2)
                self._in_use, self._ended = self._in_use - 1, self._ended + 1
                if not self._in_use:
                    gc.enable()


_COLLECTOR = _Collector()


class Copies:
    """Runs questions and snapshots on copies of the state, each in a thread of its own."""

    def __init__(self, loop: Loop, clock: Callable[[], float] = time.monotonic) -> None:
        self._loop = loop
        self._clock = clock
        self._questions = anyio.CapacityLimiter(_AT_ONCE)
        self._snapshots = anyio.CapacityLimiter(1)
        self._in_the_loop = anyio.Lock()
        self._shares: dict[User | None, _Share] = defaultdict(_Share)  # Viewers share `None`.
        self._waiting: set[object] = set()  # A ticket for each question that has no copy yet.

    @contextmanager
    def admit(self, user: User | None) -> Iterator[None]:
        """Counts a question as open, or raises `BusyError` if the user has too many."""
        share = self._shares[user]
        if share.open >= _OPEN_FOR_ONE:
            raise BusyError(f"{share.open} of your questions are still open; ask again shortly")
        share.open += 1
        try:
            yield
        finally:
            share.open -= 1

    async def for_question(self, user: User | None, use: Use[T]) -> T:
        """Lends a copy when the user's turn comes."""

        def run() -> T:
            self._waiting.discard(ticket)
            return self._lend(use)

        self._waiting.add(ticket := object())
        try:
            async with self._shares[user].turns:
                return await anyio.to_thread.run_sync(run, limiter=self._questions)
        finally:
            self._waiting.discard(ticket)

    async def explain_at_once(self, name: str) -> Explanation | None:
        """Has the loop itself explain, where a copy would take seconds and foresee nothing."""

        def explain(view: Views) -> Explanation | None:
            in_vain = view.busyness > _TOO_BUSY_TO_FORESEE
            return view.explain_at_once(name, self._loop.clock.now()) if in_vain else None

        try:
            # One at a time, so that a step comes between any two.
            async with self._in_the_loop:
                return await wrap_future(self._loop.inbox.look(explain))
        except (InputError, BusyError):
            raise
        except Exception:
            return None  # A copy will fail too, and then finds and logs the culprit.

    async def for_snapshot(self, use: Use[T]) -> T:
        """Lends a copy that no question can be using."""
        return await anyio.to_thread.run_sync(self._lend, use, limiter=self._snapshots)

    def deadline(self, state: State | None = None) -> ShouldStop:
        """Tells one forecast when its time is up: sooner in a long line, or if a question waits."""
        began: float | None = None
        in_vain = state and len(state.nodes) * len(state.waiting_since) > _TOO_BUSY_TO_FORESEE

        def should_stop() -> bool:
            nonlocal began
            now = self._clock()
            # From the first call, or copying a large cluster would leave the forecast no time.
            began = now if began is None else began
            allowed = _FORECAST_SECONDS_IF_BUSY if self._waiting or in_vain else _FORECAST_SECONDS
            return now - began >= allowed

        return should_stop

    def _lend(self, use: Use[T]) -> T:
        def encode(view: Views) -> tuple[bytes, Settings]:
            return msgspec.json.encode(view.state(self._loop.clock.now())), view.settings

        encoded, settings = self._loop.inbox.look(encode).result()
        with _COLLECTOR.around_a_copy():
            return _contained(use, encoded, settings)


def _contained(use: Use[T], encoded: bytes, settings: Settings) -> T:
    """Uses a copy of the state. Whoever makes that raise is set aside, in the next copy only."""
    containment = Containment()
    for _ in range(_MOST_TRIES):
        state = msgspec.json.decode(encoded, type=State)
        containment.apply(state)
        try:
            return use(state, settings)
        except InputError:
            raise
        except Exception as error:
            verdict = containment.blame(error, msgspec.json.decode(encoded, type=State), ())
            log.error("in answering a question: %s", verdict or "it failed", exc_info=error)
            if verdict is None:
                break
    raise OperationError("the scheduler failed on this question; see the server's log")
