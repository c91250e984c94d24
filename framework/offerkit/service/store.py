"""The core's records and the backend's keys in the database."""

from collections.abc import Iterable, Iterator, Mapping
from sqlite3 import Connection

import msgspec

from offerkit.core.journal import Record
from offerkit.model.errors import OperationError
from offerkit.model.nodes import Cordon
from offerkit.model.reservations import Promise, Reservation
from offerkit.model.runs import Executor, Run, WrittenOff
from offerkit.service.database import Database

_ON_NODE = "SELECT run FROM executors WHERE state IN ('starting', 'running')"
_UNSETTLED = f"SELECT id FROM runs WHERE ended IS NULL UNION {_ON_NODE}"
_ENTRY_TYPES: dict[str, type[Record]] = {
    "reservation": Reservation,
    "written off": WrittenOff,
    "cordon": Cordon,
    "promise": Promise,
}
_PRUNE_BATCH = 200  # Runs per transaction, so that pruning never holds up the loop for long.


def _json(record: Record) -> str:
    return msgspec.json.encode(record).decode()


def _put(connection: Connection, kind: str, changes: Mapping[str, str | None]) -> None:
    kept = [(kind, key, value) for key, value in changes.items() if value is not None]
    gone = [(kind, key) for key, value in changes.items() if value is None]
    connection.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", kept)
    connection.executemany("DELETE FROM entries WHERE kind = ? AND key = ?", gone)


class Keys:
    """One kind of entry, as a key-value store."""

    def __init__(self, database: Database, kind: str) -> None:
        self._database = database
        self._kind = kind

    def read(self) -> dict[str, str]:
        return dict(
            self._database.query("SELECT key, record FROM entries WHERE kind = ?", self._kind)
        )

    def write(self, changes: Mapping[str, str | None]) -> None:
        with self._database.transaction() as connection:
            _put(connection, self._kind, changes)


class RecordStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def claim(self, backend: str) -> None:
        """On another backend every running executor would look lost, and run again."""
        facts = Keys(self._database, "server")
        stored = facts.read().get("backend")
        if stored is None:
            facts.write({"backend": backend})
        elif stored != backend:
            raise OperationError(
                f"the state in {self._database.path.parent} is for the {stored} backend; "
                "use another --state, or move that folder away"
            )

    def last_sequence(self) -> int:
        return int(self._database.query("SELECT coalesce(max(sequence), 0) FROM runs")[0][0])

    def save(self, records: Iterable[Record]) -> None:
        runs, executors = [], []
        entries: dict[str, dict[str, str | None]] = {kind: {} for kind in _ENTRY_TYPES}
        for r in records:
            if isinstance(r, Executor):
                executors.append((r.run, r.group, r.index, r.state.value, _json(r)))
            elif isinstance(r, Run):
                runs.append(
                    (r.sequence, r.id, r.application.name, r.state.value, r.ended, _json(r))
                )
            elif isinstance(r, Reservation):
                entries["reservation"][r.node] = _json(r) if r.end is None else None
            elif isinstance(r, Promise):
                entries["promise"][r.ask] = _json(r) if r.nodes else None
            elif isinstance(r, Cordon):
                entries["cordon"][r.node] = _json(r) if r.closed else None
            else:
                entries["written off"][r.attempt] = _json(r)
        with self._database.transaction() as connection:
            connection.executemany("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?)", runs)
            connection.executemany(
                "INSERT OR REPLACE INTO executors VALUES (?, ?, ?, ?, ?)", executors
            )
            for kind, changes in entries.items():
                _put(connection, kind, changes)

    def load(self) -> Iterator[Record]:
        """What the core needs to go on: the runs that are live or still stopping."""
        query = self._database.query
        for (text,) in query(f"SELECT record FROM runs WHERE id IN ({_UNSETTLED})"):
            yield msgspec.json.decode(text, type=Run)
        for (text,) in query(f"SELECT record FROM executors WHERE run IN ({_UNSETTLED})"):
            yield msgspec.json.decode(text, type=Executor)
        for kind, record_type in _ENTRY_TYPES.items():
            for text in Keys(self._database, kind).read().values():
                yield msgspec.json.decode(text, type=record_type)

    def prune(self, ended_before: float, now: float) -> bool:
        """Deletes a batch of old runs. True when there may be more."""
        old = self._database.query(
            f"SELECT id FROM runs WHERE ended < ? AND NOT EXISTS ({_ON_NODE} AND run = id) LIMIT ?",
            ended_before,
            _PRUNE_BATCH,
        )
        with self._database.transaction() as connection:
            connection.executemany("DELETE FROM executors WHERE run = ?", old)
            connection.executemany("DELETE FROM runs WHERE id = ?", old)
            connection.execute(
                "DELETE FROM entries WHERE kind = 'written off' "
                "AND json_extract(record, '$.until') < ?",
                (now,),
            )
        return len(old) == _PRUNE_BATCH
