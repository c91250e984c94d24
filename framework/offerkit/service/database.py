"""What the service needs of a database, whether SQLite or PostgreSQL."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

import msgspec

from offerkit.model.errors import OperationError
from offerkit.service.tables import Table

log = logging.getLogger(__name__)

T = TypeVar("T")

Query = Callable[..., list[Any]]
Row = Sequence[Any]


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

    def execute(self, sql: str, parameters: Row = ..., /) -> Iterable[Any]: ...

    def stream(self, sql: str) -> Iterator[Row]:
        """A query's rows, few of which are in memory at a time."""

    def take_long(self) -> None:
        """Lets the transaction last for any time."""

    def put(self, table: Table, rows: Iterable[Row]) -> None:
        """Each row has all the columns, and takes the place of any with its key."""

    def delete(self, table: Table, keys: Iterable[Row], columns: Sequence[str] = ()) -> None:
        """By the table's key, or by the first `columns` of that."""


class Dialect(ABC):
    """The SQL that the two kinds of database do not share.

    A path leads into the JSON of the column `record`, and -1 is the last of a list. It is never a
    user's text. What is not there is NULL.
    """

    @abstractmethod
    def text_at(self, *path: str | int) -> str: ...

    @abstractmethod
    def number_at(self, *path: str | int) -> str: ...

    @abstractmethod
    def true_at(self, *path: str | int) -> str: ...

    @abstractmethod
    def items_at(self, *path: str | int) -> str:
        """An object of texts, as a table with the columns `key` and `value`."""

    @abstractmethod
    def joined(self, text: str) -> str:
        """The rows' texts with commas between, in any order."""


class Database(ABC):
    """One writer at a time, and any number of readers, which the writer never waits for."""

    place: str  # For messages. It holds no secret.
    dialect: Dialect
    _damage: str | None = None  # Its first cause.
    _serving = True  # Damage that is found while opening is raised, and not logged as well.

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
    def close(self) -> None: ...

    def tidy(self) -> None:  # noqa: B027
        """Does now what would otherwise hold up a later transaction, and may fail as one does."""

    def damaged(self, cause: str) -> DamagedError:
        """Stops all writing, and returns the error to raise."""
        error = DamagedError(self.place, cause)
        if self._serving and self._damage is None:
            log.error("%s", error)
        self._damage = self._damage or cause
        return error

    def _refuse_if_damaged(self) -> None:
        if self._damage:
            raise DamagedError(self.place, self._damage)

    def decode(self, text: str, kind: type[T]) -> T:
        """Reads a `record` column. Raises `DamagedError` if it is not as it was written."""
        try:
            return msgspec.json.decode(text, type=kind)
        except (msgspec.MsgspecError, TypeError, UnicodeDecodeError):
            # The library's message may quote the text, which may hold a secret.
            raise self.damaged("a record cannot be read") from None
