"""The SQLite file: its schema, its migrations and its transactions."""

import logging
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from offerkit.model.errors import OperationError
from offerkit.service.database import Connection, DamagedError, Database, Dialect, Query, Row
from offerkit.service.folder import create_private
from offerkit.service.tables import Table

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
    # `ended` is set only for an external workload, which is pruned while its run lives on.
    """
    ALTER TABLE executors ADD COLUMN ended REAL;
    UPDATE executors SET ended = coalesce(
        json_extract(record, '$.attempts[#-1].end'), CAST(strftime('%s', 'now') AS REAL)
    ) WHERE state NOT IN ('pending', 'starting', 'running')
        AND json_extract(record, '$.removed') AND json_type(record, '$.workload') = 'object';
    CREATE INDEX executors_by_end ON executors (ended) WHERE ended IS NOT NULL;
    """,
    # `service/backfill.py` fills `usage` in, as that needs the settings, and removes the mark.
    """
    CREATE TABLE usage (
        period INTEGER NOT NULL, started REAL NOT NULL, ended REAL NOT NULL, queue TEXT NOT NULL,
        owner TEXT NOT NULL, application TEXT NOT NULL, model TEXT NOT NULL,
        gpu_seconds REAL NOT NULL, cpu_seconds REAL NOT NULL,
        PRIMARY KEY (period, ended, started, queue, owner, application, model)
    ) WITHOUT ROWID;
    CREATE TABLE events (
        sequence INTEGER PRIMARY KEY, time REAL NOT NULL, application TEXT, run TEXT,
        preemptor TEXT, preemptor_run TEXT, nodes TEXT NOT NULL, record TEXT NOT NULL
    );
    INSERT INTO entries SELECT 'server', 'usage to fill in', 'true' FROM runs LIMIT 1;
    """,
)

# Our SQL is fixed, so a plain error, such as "no such table", is the file's fault too.
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_COLUMNS = """SELECT t.name, c.name FROM sqlite_master AS t, pragma_table_info(t.name) AS c
    WHERE t.type = 'table'"""
_TIDY_AFTER = 32  # Transactions. SQLite's own checkpoint comes after some hundreds of small ones.


def _path(steps: Iterable[str | int]) -> str:
    parts = (f".{s}" if isinstance(s, str) else f"[{'#' * (s < 0)}{s}]" for s in steps)
    return f"'${''.join(parts)}'"


class _Dialect(Dialect):
    def text_at(self, *path: str | int) -> str:
        return f"json_extract(record, {_path(path)})"

    number_at = true_at = text_at

    def items_at(self, *path: str | int) -> str:
        return f"json_each(record, {_path(path)})"

    def joined(self, text: str) -> str:
        return f"group_concat({text})"


class _Statements:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def execute(self, sql: str, parameters: Row = (), /) -> Iterable[Any]:
        return self._connection.execute(sql, parameters)

    def stream(self, sql: str) -> Iterator[Row]:
        return self._connection.execute(sql)

    def take_long(self) -> None:
        pass

    def put(self, table: Table, rows: Iterable[Row]) -> None:
        if rows := list(rows):
            self._connection.executemany(
                f"INSERT INTO {table.name} ({', '.join(table.columns)}) "
                f"VALUES ({', '.join('?' * len(table.columns))}) "
                f"ON CONFLICT ({', '.join(table.key)}) {table.on_conflict()}",
                rows,
            )

    def delete(self, table: Table, keys: Iterable[Row], columns: Sequence[str] = ()) -> None:
        if keys := list(keys):
            same = " AND ".join(f"{column} = ?" for column in columns or table.key)
            self._connection.executemany(f"DELETE FROM {table.name} WHERE {same}", keys)


class SqliteDatabase(Database):
    """Once it has met damage it writes nothing more, so that the file can still be salvaged."""

    dialect = _Dialect()

    def __init__(self, path: Path, migrations: Sequence[str] = MIGRATIONS, place: str = "") -> None:
        self.path, self.place = path, place or str(path)
        self._lock = threading.Lock()
        self._readers: list[sqlite3.Connection] = []
        self._untidy = 0  # Transactions since the last `tidy`.
        self._serving = False
        try:
            self._open(migrations)
        except DamagedError:
            raise
        except (sqlite3.Error, OSError) as error:
            raise OperationError(f"cannot open the state in {self.place}: {error}") from None
        self._serving = True

    def _open(self, migrations: Sequence[str]) -> None:
        with ExitStack() as on_failure:
            on_failure.callback(self._close_readers)
            if self.path.exists() or self._has_wal():
                version = self._check(migrations)
            else:
                version = 0
                on_failure.callback(self.path.unlink, missing_ok=True)
            create_private(self.path)  # It holds `env` values.
            self._writer = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
            on_failure.callback(self._writer.close)
            self._migrate(version, migrations)
            self.query("PRAGMA user_version")  # `close` relies on a reader that has the WAL open.
            on_failure.pop_all()

    def _has_wal(self) -> bool:
        wal = self.path.with_name(f"{self.path.name}-wal")
        return wal.exists() and wal.stat().st_size > 0

    def _check(self, migrations: Sequence[str]) -> int:
        """Reads the whole file, and returns its schema's version."""
        logged = self._has_wal()
        [[version]] = self.query("PRAGMA user_version")
        if version > len(migrations):
            raise OperationError(
                f"{self.place} has schema version {version}, and this offerkit reads up to "
                f"{len(migrations)}; upgrade offerkit, or restore a backup"
            )
        # SQLite pads a short last page with zeros. After a crash, the WAL may have all of it.
        if not logged and self.path.stat().st_size % self.query("PRAGMA page_size")[0][0]:
            raise self.damaged("it is cut short")
        if version < 0 or self.query("PRAGMA integrity_check(1)") != [("ok",)]:
            raise self.damaged("it fails SQLite's integrity check")
        with closing(sqlite3.connect(":memory:")) as model:
            model.executescript(";".join(migrations[:version]))
            if missing := set(model.execute(_COLUMNS)) - set(self.query(_COLUMNS)):
                raise self.damaged(f"the table {min(missing)[0]} is missing or incomplete")
        return int(version)

    def _migrate(self, version: int, migrations: Sequence[str]) -> None:
        writer, latest = self._writer, len(migrations)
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
    def _noticing_damage(self) -> Iterator[None]:
        # SQLite would take an empty file for a new one, and delete its WAL.
        if not (self.path.exists() and self.path.stat().st_size):
            raise self.damaged("it is empty or gone")
        try:
            yield
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            code = getattr(error, "sqlite_errorcode", None)
            if code is None and isinstance(error, (sqlite3.OperationalError, UnicodeDecodeError)):
                # Python's own message quotes the text, which may hold a secret.
                raise self.damaged("it holds text that is not UTF-8") from None
            if code and (code & 0xFF in _DAMAGE or code == sqlite3.SQLITE_IOERR_SHORT_READ):
                # What follows a bracket is quoted from the file.
                raise self.damaged(str(error).partition(" (")[0]) from None
            raise

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """All or nothing. A full or failing disk raises `OSError`, and damage `DamagedError`."""
        with self._writing(), self._writer:
            self._untidy += 1
            self._writer.execute("BEGIN IMMEDIATE")
            yield _Statements(self._writer)

    def tidy(self) -> None:
        """Moves the WAL into the file, which SQLite would do between a decision and its launch."""
        if self._untidy >= _TIDY_AFTER:
            with self._writing():
                self._untidy = 0
                self._writer.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with self._lock, self._noticing_damage():
                self._refuse_if_damaged()
                yield
        except sqlite3.OperationalError as error:
            raise OSError(str(error)) from None

    def query(self, sql: str, *parameters: object) -> list[Any]:
        with self._reading() as reader:
            return reader.execute(sql, parameters).fetchall()

    @contextmanager
    def snapshot(self) -> Iterator[Query]:
        with self._reading() as reader, reader:
            reader.execute("BEGIN")
            yield lambda sql, *parameters: reader.execute(sql, parameters).fetchall()

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._noticing_damage(), self._reader() as reader:
                yield reader
        except sqlite3.OperationalError as error:
            raise OperationError(f"cannot read the state in {self.place}: {error}") from None

    @contextmanager
    def _reader(self) -> Iterator[sqlite3.Connection]:
        try:
            reader = self._readers.pop()
        except IndexError:
            uri = f"{self.path.absolute().as_uri()}?mode=ro"
            reader = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
        try:
            yield reader
        finally:
            self._readers.append(reader)

    def _close_readers(self) -> None:
        with suppress(IndexError):
            while True:
                self._readers.pop().close()

    def close(self) -> None:
        """Moves the WAL into the file, which then holds everything, unless it is damaged."""
        with self._lock:
            if self._damage is None:
                self._checkpoint()
            if self._damage is None:
                self._close_readers()
            # The last connection to close moves the WAL too, unless it is only a reader.
            self._writer.close()
            self._close_readers()

    def _checkpoint(self) -> None:
        incomplete = True
        with suppress(sqlite3.Error, OSError), self._noticing_damage():
            incomplete = self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        if incomplete:
            log.warning("part of the state may still be in %s-wal; keep both files", self.path)
