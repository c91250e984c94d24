"""One connection to PostgreSQL, which opens when it is needed and which any thread can cut."""

import os
import select
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg

from offerkit.model.errors import InputError
from offerkit.service.database import AwayError
from offerkit.service.postgres.address import Address

Session = psycopg.Connection[tuple[Any, ...]]


def cause_of(error: psycopg.Error) -> str:
    """The first line only: the others may quote a row, and so a secret."""
    return " ".join(str(error).partition("\n")[0].split()) or type(error).__name__


class BrokenLinkError(AwayError):
    def __init__(self, address: Address, cause: str) -> None:
        super().__init__(f"the database {address} is away ({cause})")
        self.cause = cause


class Link:
    """For one thread at a time, apart from `cut` and `close`. SQL marks parameters as `$N`."""

    def __init__(self, address: Address, name: str) -> None:
        self._address = address
        self._name = name  # As `pg_stat_activity` shows it.
        self._session: Session | None = None
        self._socket: socket.socket | None = None  # A duplicate, which libpq cannot close.
        self._lock = threading.Lock()
        self._in_use = self._closed = False

    @contextmanager
    def session(self) -> Iterator[Session]:
        """In autocommit. Raises `AwayError` if it cannot be opened, or breaks."""
        with self._lock:
            self._in_use = True
        try:
            yield self._open()
        except psycopg.Error as error:
            if self._session and not (self._session.closed or _ends_the_session(error)):
                raise
            self.cut()
            raise BrokenLinkError(self._address, cause_of(error)) from None
        finally:
            with self._lock:
                self._in_use = False
                if self._closed:
                    self._drop()

    def _open(self) -> Session:
        with self._lock:
            if self._closed:
                raise AwayError("this server no longer leads")
            # An idle connection has nothing to read, unless the server has hung up.
            if (
                self._session
                and self._socket
                and not self._session.closed
                and _is_quiet(self._socket)
            ):
                return self._session
            self._drop()
        try:
            options: dict[str, Any] = self._address.options() | {"application_name": self._name}
        except InputError as error:
            raise AwayError(f"the database's password cannot be read: {error}") from None
        session = psycopg.connect(autocommit=True, cursor_factory=psycopg.RawCursor, **options)
        with self._lock:
            self._session, self._socket = session, socket.socket(fileno=os.dup(session.fileno()))
            if self._closed:
                self._cut()
        return session

    def cut(self) -> None:
        """Fails the call that is under way, even if the server is silent."""
        with self._lock:
            self._cut()

    def _cut(self) -> None:
        if self._socket:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """Cuts it for good."""
        with self._lock:
            self._closed = True
            self._cut() if self._in_use else self._drop()

    def _drop(self) -> None:
        if self._session and self._socket:
            self._session.close()
            self._socket.close()
        self._session = self._socket = None


def _ends_the_session(error: psycopg.Error) -> bool:
    """In a pipeline, libpq may fail on a server's goodbye before it has seen the socket close."""
    goodbye = error.diag.severity_nonlocalized in ("FATAL", "PANIC")
    return goodbye or (isinstance(error, psycopg.OperationalError) and error.sqlstate is None)


def _is_quiet(connection: socket.socket) -> bool:
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return not poll.poll(0)
