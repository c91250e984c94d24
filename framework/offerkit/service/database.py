"""What the service needs of a database, whether SQLite or PostgreSQL."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

import msgspec

from offerkit.model.errors import OperationError

T = TypeVar("T")

Query = Callable[..., list[Any]]


class DamagedError(OperationError, OSError):
    """The state is not as it was written. It is an `OSError` too, as every failed write is."""

    def __init__(self, place: object, cause: str) -> None:
        super().__init__(f"{place} is damaged ({cause}); restore a backup")


class AwayError(OperationError, OSError):
    """The database cannot be reached, or this server may no longer write to it."""


class InDoubtError(AwayError):
    """The database went away in the middle of a commit, which may have taken effect."""


class Connection(Protocol):
    """Within a transaction. SQL marks each parameter as `?` or `?N`."""

    def execute(self, sql: str, parameters: Sequence[Any] = ..., /) -> Iterable[Any]: ...

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> object: ...


class Database(ABC):
    """One writer at a time, and any number of readers, which the writer never waits for."""

    place: str  # For messages. It holds no secret.

    @abstractmethod
    def transaction(self) -> AbstractContextManager[Connection]:
        """All or nothing. Any failure to write raises `OSError`."""

    @abstractmethod
    def query(self, sql: str, *parameters: object) -> list[Any]:
        """Raises `OperationError` if the state is damaged or cannot be read."""

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[Query]:
        """A `query` whose calls all see the state of one moment."""

    @abstractmethod
    def damaged(self, cause: str) -> DamagedError:
        """Stops all writing, and returns the error to raise."""

    @abstractmethod
    def close(self) -> None: ...

    def decode(self, text: str, kind: type[T]) -> T:
        """Reads a `record` column. Raises `DamagedError` if it is not as it was written."""
        try:
            return msgspec.json.decode(text, type=kind)
        except (msgspec.MsgspecError, TypeError, UnicodeDecodeError):
            # The library's message may quote the text, which may hold a secret.
            raise self.damaged("a record cannot be read") from None
