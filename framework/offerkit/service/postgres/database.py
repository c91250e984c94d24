"""The state on PostgreSQL, for one term: every write passes the fence."""

import logging
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import count
from typing import Any

import psycopg

from offerkit.model.errors import OperationError
from offerkit.service.database import (
    AwayError,
    Connection,
    DamagedError,
    Database,
    InDoubtError,
    Query,
)
from offerkit.service.postgres.address import Address
from offerkit.service.postgres.lease import pass_fence, session_name
from offerkit.service.postgres.link import Link, Session, cause_of
from offerkit.service.postgres.schema import MIGRATIONS
from offerkit.service.term import Term

log = logging.getLogger(__name__)

_MOST_READERS = 8
# Should the next leader lack the right to disconnect a frozen one.
_BEGIN = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '10s'"


@cache
def _numbered(sql: str) -> str:
    numbers = count(1)
    return re.sub(r"\?([0-9]*)", lambda mark: f"${mark[1] or next(numbers)}", sql)


class _Statements:
    def __init__(self, session: Session) -> None:
        self._session = session

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> list[Any]:
        cursor = self._session.execute(_numbered(sql), parameters or None)
        return cursor.fetchall() if cursor.description else []

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> None:
        if rows := list(rows):
            self._session.cursor().executemany(_numbered(sql), rows)

    def query(self, sql: str, *parameters: object) -> list[Any]:
        return self.execute(sql, parameters)


class PostgresDatabase(Database):
    """It reads at any time, and writes only during its term."""

    def __init__(self, address: Address, term: Term) -> None:
        self.place = str(address)
        self._term = term
        self._writes = 0
        self._damage: str | None = None
        self._lock = threading.Lock()
        self._writer = Link(address, session_name(term.holder))
        self._readers = [Link(address, "offerkit reader") for _ in range(_MOST_READERS)]
        self._idle = self._readers[:]
        self._turns = threading.Semaphore(_MOST_READERS)

    def migrate(self, migrations: Sequence[str] = MIGRATIONS) -> None:
        with self.transaction() as connection:
            [[version]] = connection.execute("SELECT version FROM fence")
            for script in migrations[version:]:
                connection.execute(script)
            if version < len(migrations):
                connection.execute("UPDATE fence SET version = ?", (len(migrations),))

    def damaged(self, cause: str) -> DamagedError:
        error = DamagedError(self.place, cause)
        if self._damage is None:
            log.error("%s", error)
        self._damage = self._damage or cause
        return error

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with self._lock:
            if self._damage:
                raise DamagedError(self.place, self._damage)
            committing = False
            try:
                with self._writer.session() as session, _rolled_back(session):
                    self._begin(session)
                    yield _Statements(session)
                    committing = True
                    session.execute("COMMIT")
            except AwayError as error:
                raise (InDoubtError(str(error)) if committing else error) from None
            except psycopg.Error as error:
                raise OSError(cause_of(error)) from None
            self._writes += 1

    def _begin(self, session: Session) -> None:
        if self._term.left():
            session.execute(_BEGIN)
            if pass_fence(session, self._term.holder, self._writes):
                return
            self._term.end("the state in the database is not as this server left it")
        raise AwayError("this server does not lead")

    def query(self, sql: str, *parameters: object) -> list[Any]:
        with self._reading() as session:
            return _Statements(session).execute(sql, parameters)

    @contextmanager
    def snapshot(self) -> Iterator[Query]:
        with self._reading() as session, _rolled_back(session):
            session.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            yield _Statements(session).query

    @contextmanager
    def _reading(self) -> Iterator[Session]:
        with self._turns:
            link = self._idle.pop()
            try:
                with link.session() as session:
                    yield session
            except psycopg.Error as error:
                message = f"cannot read the state in {self.place}: {cause_of(error)}"
                raise OperationError(message) from None
            finally:
                self._idle.append(link)

    def close(self) -> None:
        """Any thread may call it. Calls that are under way fail at once."""
        for link in (self._writer, *self._readers):
            link.close()


@contextmanager
def _rolled_back(session: Session) -> Iterator[None]:
    """Ends a transaction that was not committed."""
    try:
        yield
    finally:
        if not session.closed:
            session.rollback()
