"""The two rows that say who leads: the lease, which is renewed, and the fence on every write.

Each change is one statement, so a server that freezes here holds no lock. Servers of different
versions meet at these tables, so they never change.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import psycopg

from offerkit.model.errors import OperationError
from offerkit.service.postgres.address import Address
from offerkit.service.postgres.link import Link, Session, cause_of

_CREATE = """DO $$ BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('offerkit'));
    IF to_regclass('lease') IS NULL THEN
        CREATE TABLE lease (
            holder TEXT, seconds INTEGER NOT NULL, beats BIGINT NOT NULL, address TEXT,
            token_digest TEXT, settings_digest TEXT, torn_down BOOLEAN NOT NULL
        );
        CREATE TABLE fence (holder TEXT, writes BIGINT NOT NULL, version INTEGER NOT NULL);
        INSERT INTO lease VALUES (NULL, 0, 0, NULL, NULL, NULL, FALSE);
        INSERT INTO fence VALUES (NULL, 0, 0);
    END IF;
END $$"""
_READ = """SELECT lease.holder, seconds, beats, address, token_digest, settings_digest, torn_down,
    version FROM lease, fence"""
# A frozen leader's open transaction would keep its rows locked.
_DISCONNECT = """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user AND application_name = $1"""
_TAKE = """WITH taken AS (
        UPDATE lease SET holder = $1, seconds = $2, beats = beats + 1, address = $3,
            token_digest = $4, settings_digest = NULL, torn_down = FALSE
        WHERE beats = $5 RETURNING holder
    ) UPDATE fence SET holder = taken.holder, writes = 0 FROM taken"""
_RENEW = "UPDATE lease SET beats = beats + 1, settings_digest = $2 WHERE holder = $1"
_RELEASE = """WITH released AS (
        UPDATE lease SET holder = NULL, beats = beats + 1, address = NULL, torn_down = $2
        WHERE holder = $1 RETURNING holder
    ) UPDATE fence SET holder = NULL FROM released"""
_PASS_FENCE = "UPDATE fence SET writes = writes + 1 WHERE holder = $1 AND writes = $2"


class EmptiedError(OperationError):
    def __init__(self, address: Address) -> None:
        super().__init__(
            f"the state in {address} is gone; restore a backup, or start again to go on without it"
        )


class Candidate(NamedTuple):
    """What a server tells the others of itself when it leads."""

    seconds: int
    address: str | None = None
    token_digest: str | None = None


class Sighting(NamedTuple):
    """The lease at one moment."""

    holder: str | None
    seconds: int
    beats: int  # It grows with every change.
    address: str | None
    token_digest: str | None
    settings_digest: str | None
    torn_down: bool
    version: int  # Of the schema.


def session_name(holder: str) -> str:
    return f"offerkit leader {holder}"


def pass_fence(session: Session, holder: str, writes: int) -> bool:
    """Comes first in a write, and keeps any other server from leading until that has ended.

    It fails if another leads, or if the database does not have just the `writes` that this term
    knows of: one in doubt has landed, or a replica that was behind has taken over.
    """
    return session.execute(_PASS_FENCE, (holder, writes)).rowcount == 1


class Lease:
    """Each call raises `OperationError` if it fails, or has no answer within `patience` seconds."""

    def __init__(self, address: Address, patience: float) -> None:
        self._address = address
        self._patience = patience
        self._link = Link(address, "offerkit lease")
        self._lock = threading.Lock()

    @contextmanager
    def _session(self) -> Iterator[Session]:
        timer = threading.Timer(self._patience, self._link.cut)
        try:
            with self._lock, self._link.session() as session:
                timer.start()
                yield session
        except psycopg.Error as error:
            message = f"cannot use the database {self._address}: {cause_of(error)}"
            raise OperationError(message) from None
        finally:
            timer.cancel()

    def read(self, create: bool = True) -> Sighting:
        """Raises `EmptiedError` if the tables are missing, unless it may `create` them."""
        with self._session() as session:
            try:
                rows = session.execute(_READ).fetchall()
            except psycopg.errors.UndefinedTable:
                if not create:
                    raise EmptiedError(self._address) from None
                session.execute(_CREATE)
                rows = session.execute(_READ).fetchall()
        if len(rows) != 1:
            raise OperationError(f"the table lease or fence of {self._address} is not one row")
        return Sighting(*rows[0])

    def take(self, seen: Sighting, holder: str, candidate: Candidate) -> bool:
        """Fails if the lease has changed since it was seen."""
        with self._session() as session:
            if seen.holder:
                session.execute(_DISCONNECT, (session_name(seen.holder),))
            return session.execute(_TAKE, (holder, *candidate, seen.beats)).rowcount == 1

    def renew(self, holder: str, settings_digest: str | None = None) -> bool:
        with self._session() as session:
            return session.execute(_RENEW, (holder, settings_digest)).rowcount == 1

    def release(self, holder: str, torn_down: bool = False) -> None:
        with self._session() as session:
            session.execute(_RELEASE, (holder, torn_down))

    def close(self) -> None:
        self._link.close()
