"""The bounded queues between the loop and every other thread."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

from offerkit.core.scheduler import Views
from offerkit.model.applications import Application
from offerkit.model.errors import OperationError
from offerkit.model.events import Event
from offerkit.model.requests import Request
from offerkit.model.runs import Run
from offerkit.service.database import AwayError, InDoubtError

T = TypeVar("T")

MAX_EVENTS = 100_000
MAX_CALLS = 2000
_CLOSED = "the server is stopping, or no longer leads"


class BusyError(OperationError):
    """The call was not taken, and can be made again."""


class StorageError(OperationError):
    """The state cannot be written."""

    def __init__(self, cause: OSError, *more: str) -> None:
        full = f"the state cannot be written ({cause}); free some disk space"
        said = isinstance(cause, OperationError)
        super().__init__("; ".join([str(cause) if said else full, *more]))


def refusal_for(cause: OSError, taken: bool) -> OperationError:
    """What a caller is told of a failed write. A request that was `taken` may yet take effect."""
    if not isinstance(cause, AwayError):
        return StorageError(cause, *["the request waits for that"] * taken)
    if taken:
        return InDoubtError(f"{cause}; the request may have taken effect")
    return AwayError(str(cause))


class Submission(NamedTuple):
    application: Application
    owner: str
    fingerprint: str


class Rerun(NamedTuple):
    """A wish to retry a run, as it was stored when the caller was checked."""

    run: Run
    by: str


Change = tuple[Submission | Rerun | Request, Future[Any]]
Look = tuple[Callable[[Views], Any], Future[Any]]


class Inbox:
    def __init__(self) -> None:
        self._condition = threading.Condition()
        self._events: list[Event] = []
        self._changes: list[Change] = []
        self._looks: list[Look] = []
        self.closed = False

    def emit(self, events: Sequence[Event]) -> None:
        """Queues events for the next step. None is dropped, so a backend that runs ahead waits."""
        with self._condition:
            self._condition.wait_for(lambda: len(self._events) < MAX_EVENTS or self.closed)
            self._events += events
            self._condition.notify_all()

    def change(self, request: Submission | Rerun | Request) -> Future[Any]:
        return self._call(self._changes, request)

    def look(self, read: Callable[[Views], T]) -> Future[T]:
        """Has the loop call `read` between two steps. It should only copy."""
        return self._call(self._looks, read)

    def _call(self, calls: list[Any], item: object) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()  # A client that hangs up cannot take it back.
        with self._condition:
            if self.closed or len(calls) >= MAX_CALLS:
                raise BusyError(_CLOSED if self.closed else "the server is busy")
            calls.append((item, future))
            self._condition.notify_all()
        return future

    def take(
        self, timeout: float, events: bool = True
    ) -> tuple[list[Event], list[Change], list[Look]]:
        """Waits for anything, and takes everything."""
        with self._condition:
            self._condition.wait_for(
                lambda: (events and self._events) or self._changes or self._looks or self.closed,
                timeout,
            )
            taken = (
                _drain(self._events) if events else [],
                _drain(self._changes),
                _drain(self._looks),
            )
            self._condition.notify_all()
            return taken

    def close(self) -> None:
        with self._condition:
            self.closed = True
            for _, future in [*_drain(self._changes), *_drain(self._looks)]:
                future.set_exception(BusyError(_CLOSED))
            self._condition.notify_all()


def _drain(items: list[T]) -> list[T]:
    taken = items[:]
    items.clear()
    return taken
