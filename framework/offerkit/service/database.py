"""The SQLite file: its schema, its migrations and its transactions."""

import logging
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from offerkit.model.errors import OperationError
from offerkit.service.folder import create_private

log = logging.getLogger(__name__)

# Script n takes the schema from version n to n + 1. A released script never changes.
# Each `record` is the JSON of a struct in `offerkit.model`; the other columns are for queries.
MIGRATIONS: Sequence[str] = (
    """
    CREATE TABLE runs (
        sequence INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, name TEXT NOT NULL,
        state TEXT NOT NULL, ended REAL, record TEXT NOT NULL
    );
    CREATE INDEX runs_by_name ON runs (name, sequence);
    CREATE INDEX runs_by_end ON runs (ended);
    CREATE TABLE executors (
        run TEXT NOT NULL, grp TEXT NOT NULL, idx INTEGER NOT NULL,
        state TEXT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (run, grp, idx)
    ) WITHOUT ROWID;
    CREATE TABLE entries (
        kind TEXT NOT NULL, key TEXT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (kind, key)
    ) WITHOUT ROWID;
    """,
)


class Database:
    """One writer at a time, and a reader for each thread, which the writer never waits for."""

    def __init__(self, path: Path, migrations: Sequence[str] = MIGRATIONS) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._readers = threading.local()
        try:
            create_private(path)  # It holds `env` values.
            self._writer = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            self._migrate(migrations)
        except (sqlite3.Error, OSError) as error:
            raise OperationError(f"cannot open the state in {path}: {error}") from None

    def _migrate(self, migrations: Sequence[str]) -> None:
        writer, latest = self._writer, len(migrations)
        [version] = writer.execute("PRAGMA user_version").fetchone()
        if version > latest:
            raise OperationError(
                f"{self.path} has schema version {version}, and this offerkit reads up to "
                f"{latest}; upgrade offerkit, or restore a backup"
            )
        writer.execute("PRAGMA journal_mode = WAL")
        writer.execute("PRAGMA synchronous = FULL")
        if version == latest:
            return
        if version:
            backup = self.path.with_name(f"{self.path.name}.v{version}.backup")
            create_private(backup)
            with closing(sqlite3.connect(backup)) as copy:
                writer.backup(copy)
            log.info("migrating the state to version %d; the old one is in %s", latest, backup)
        scripts = ";".join(migrations[version:])
        with writer:
            writer.executescript(f"BEGIN; {scripts}; PRAGMA user_version = {latest}; COMMIT;")

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All or nothing. A full or failing disk raises `OSError`."""
        try:
            with self._lock, self._writer:
                self._writer.execute("BEGIN IMMEDIATE")
                yield self._writer
        except sqlite3.OperationalError as error:
            raise OSError(str(error)) from None

    def query(self, sql: str, *parameters: object) -> list[Any]:
        if not hasattr(self._readers, "connection"):
            self._readers.connection = sqlite3.connect(self.path, isolation_level=None)
        rows: list[Any] = self._readers.connection.execute(sql, parameters).fetchall()
        return rows

    def close(self) -> None:
        vars(self._readers).clear()
        with self._lock:
            self._writer.close()
