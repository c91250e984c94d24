"""The core's records and the backend's keys in the database."""

import logging
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from operator import attrgetter
from typing import TypeVar, get_args

import msgspec

from offerkit.model.blames import Blame
from offerkit.model.errors import OperationError
from offerkit.model.journal import Entry
from offerkit.model.nodes import Cordon
from offerkit.model.queues import Use
from offerkit.model.reservations import LimitReservation, Promise, Reservation
from offerkit.model.runs import ON_NODE, Executor, ExecutorState, Run, WrittenOff
from offerkit.model.state import VERSION, Note, NoteField, Record, RollBack, State
from offerkit.model.usage import Span
from offerkit.service import events, usage
from offerkit.service.database import AwayError, Connection, DamagedError, Database, Query
from offerkit.service.history import History
from offerkit.service.inbox import StorageError
from offerkit.service.tables import ENTRIES, EXECUTORS, RUNS

log = logging.getLogger(__name__)

T = TypeVar("T")

_ON_NODE = "SELECT run FROM executors WHERE state IN ('starting', 'running')"
_UNSETTLED = f"SELECT id FROM runs WHERE ended IS NULL UNION {_ON_NODE}"
_ENTRIES = "SELECT key, record FROM entries WHERE kind = ?"
_KINDS = ("reservation", "promise", "cordon", "written off", *get_args(NoteField))
# Rows per transaction, so that pruning never holds up the loop for long.
_PRUNED_RUNS, _PRUNED_PODS, _TRIMMED = 200, 5000, 1000
_PADDING = 256 << 10  # Bytes.


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _gone(executor: Executor) -> bool:
    """Whether it is an external workload that has ended for good."""
    over = executor.state not in ON_NODE and executor.state is not ExecutorState.PENDING
    return executor.removed and over and executor.workload is not None


def _place_of(record: Reservation | Promise | Cordon | WrittenOff) -> tuple[str, str, bool]:
    """Its kind and key in `entries`, and whether it is to be there."""
    match record:
        case Reservation():
            return "reservation", record.node, record.end is None
        case Promise():
            return "promise", record.ask, bool(record.nodes)
        case Cordon():
            return "cordon", record.node, record.closed
    return "written off", record.attempt, True


def _batches(rows: int) -> Iterator[int]:
    return (min(left, _TRIMMED) for left in range(rows, 0, -_TRIMMED))


def _put(connection: Connection, changes: Mapping[str, Mapping[str, str | None]]) -> None:
    """Changes entries, by kind and key. None deletes one."""
    rows = [(kind, *item) for kind, of_kind in changes.items() for item in of_kind.items()]
    connection.put(ENTRIES, [row for row in rows if row[2] is not None])
    connection.delete(ENTRIES, [row[:2] for row in rows if row[2] is None])


def load_state(query: Query, database: Database, now: float) -> State:
    """What a core needs to go on: the runs that are live or still stopping."""
    decode = database.decode

    def entries(kind: str, of: type[T]) -> dict[str, T]:
        return {key: decode(text, of) for key, text in sorted(query(_ENTRIES, kind))}

    # Sorted here, where it is quicker than in PostgreSQL, which would do it on disk.
    rows = query(f"SELECT record FROM runs WHERE id IN ({_UNSETTLED})")
    runs = sorted((decode(text, Run) for (text,) in rows), key=attrgetter("id"))
    rows = query(f"SELECT record FROM executors WHERE run IN ({_UNSETTLED})")
    executors = [decode(text, Executor) for (text,) in rows]
    executors.sort(key=attrgetter("run", "group", "index"))
    return State(
        version=VERSION,
        now=now,
        sequence=query("SELECT coalesce(max(sequence), 0) FROM runs")[0][0],
        nodes=[],
        runs=runs,
        executors=executors,
        reservations=list(entries("reservation", Reservation).values()),
        promises=list(entries("promise", Promise).values()),
        cordons=list(entries("cordon", Cordon).values()),
        written_off=list(entries("written off", WrittenOff).values()),
        waiting_since=entries("waiting_since", float),
        rested=entries("rested", float),
        failures=entries("failures", list[float]),
        set_aside=entries("set_aside", float),
        under_limits=entries("under_limits", LimitReservation),
        evictions=entries("evictions", list[float]),
        finished=entries("finished", list[str]),
        stalled=entries("stalled", float),
        use=entries("use", Use),
        leads=entries("leads", float),
        last_turn=entries("last_turn", float),
        last_gang=entries("last_gang", float),
        blames=entries("blames", Blame),
        roll_backs=entries("roll_backs", RollBack),
    )


class Keys:
    """One kind of entry, as a key-value store."""

    def __init__(self, database: Database, kind: str) -> None:
        self._database = database
        self._kind = kind

    def read(self) -> dict[str, str]:
        return dict(sorted(self._database.query(_ENTRIES, self._kind)))

    def write(self, changes: Mapping[str, str | None]) -> None:
        with self._database.transaction() as connection:
            _put(connection, {self._kind: changes})


class RecordStore:
    """Saves what each step has changed, and loads it all as a `State`."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.history = History(database)
        self.trouble: OSError | None = None  # Of the last write, if that failed.
        self._trimming: dict[tuple[int, int], Iterator[bool]] = {}  # The pass under way, by limits.

    def claim(self, backend: str) -> None:
        """Ties the state to one backend. On another, all that runs would look lost, and rerun."""
        facts = Keys(self._database, "server")
        stored = facts.read().get("backend")
        if stored is None:
            facts.write({"backend": backend})
        elif stored != backend:
            raise OperationError(
                f"the state in {self._database.place} is for the {stored} backend; "
                "use another --state or --database, or move that state away"
            )

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        try:
            with self._database.transaction() as connection:
                yield connection
        except OSError as error:
            if self.trouble is None and not isinstance(error, DamagedError):  # That is logged.
                log.error("%s", StorageError(error))
            self.trouble = error
            raise
        if self.trouble:
            log.info("the state can be written again")
        self.trouble = None

    def probe(self, now: float) -> None:
        """Stores the time, so that an idle server too finds out whether it can write."""
        # A few bytes may still fit on a disk that has just refused a step. These are random,
        # as PostgreSQL compresses what it can.
        refused = self.trouble and not isinstance(self.trouble, AwayError)
        padding = secrets.token_hex(_PADDING // 2) if refused else None
        with self._transaction() as connection:
            _put(connection, {"server": {"clock": _json(now), "padding": padding}})
        self._database.tidy()

    def damaged(self, cause: str) -> DamagedError:
        return self._database.damaged(cause)

    def last_time(self) -> float:
        """The time of the last `probe`, by any server."""
        return self._database.decode(Keys(self._database, "server").read().get("clock", "0"), float)

    def save(self, records: Iterable[Record], notes: Iterable[Note], now: float) -> None:
        runs, executors, moved, spans, journal = [], [], [], [], []
        entries: dict[str, dict[str, str | None]] = {kind: {} for kind in _KINDS}
        for r in records:
            if isinstance(r, Executor) and r.moved:
                moved.append((r.run, r.group, r.index))
            elif isinstance(r, Executor):
                ended = now if r.removed and _gone(r) else None
                executors.append((r.run, r.group, r.index, r.state.value, _json(r), ended))
            elif isinstance(r, Run):
                runs.append(
                    (r.sequence, r.id, r.application.name, r.state.value, r.ended, _json(r))
                )
            elif isinstance(r, Span):
                spans.append(r)
            elif isinstance(r, Entry):
                journal.append(r)
            else:
                kind, key, stands = _place_of(r)
                entries[kind][key] = _json(r) if stands else None
        for note in notes:
            entries[note.field][note.key] = None if note.value is None else _json(note.value)
        with self._transaction() as connection:
            connection.put(RUNS, runs)
            connection.put(EXECUTORS, executors)
            connection.delete(EXECUTORS, moved)
            _put(connection, entries)
            usage.add_spans(connection, spans)
            events.add_entries(connection, journal)
        events.log_entries(journal)

    def load(self, now: float) -> State:
        with self._database.snapshot() as query:
            return load_state(query, self._database, now)

    def prune(self, ended_before: float, now: float) -> bool:
        """Deletes a batch of old runs, and of live runs' old pods. Says whether more may wait."""
        query = self._database.query
        runs = query(
            f"SELECT id FROM runs WHERE ended < ? AND NOT EXISTS ({_ON_NODE} AND run = id) LIMIT ?",
            ended_before,
            _PRUNED_RUNS,
        )
        pods = query(
            "SELECT run, grp, idx FROM executors JOIN runs ON run = id "
            "WHERE executors.ended < ? AND runs.ended IS NULL LIMIT ?",
            ended_before,
            _PRUNED_PODS,
        )
        written_off = query(
            "SELECT key FROM entries WHERE kind = 'written off' "
            f"AND {self._database.dialect.number_at('until')} < ?",
            now,
        )
        if runs or pods or written_off:
            with self._transaction() as connection:
                connection.delete(EXECUTORS, runs, ["run"])
                connection.delete(RUNS, runs)
                connection.delete(EXECUTORS, pods)
                connection.delete(ENTRIES, [("written off", key) for (key,) in written_off])
        return len(runs) == _PRUNED_RUNS or len(pods) == _PRUNED_PODS

    def trim(self, most_events: int, most_usage_rows: int) -> bool:
        """Deletes a batch of old events, or folds one of usage. Says whether more may wait."""
        limits = (most_events, most_usage_rows)
        batches = self._trimming.get(limits) or self._trim_batches(*limits)
        self._trimming = {limits: batches} if next(batches, False) else {}
        return bool(self._trimming)

    def _trim_batches(self, most_events: int, most_usage_rows: int) -> Iterator[bool]:
        """Counts only once, as that takes longer than a batch."""
        for size in _batches(events.count_rows(self._database) - most_events):
            with self._transaction() as connection:
                events.delete_oldest(connection, size)
            yield True
        for period in usage.PERIODS:
            for size in _batches(usage.count_rows(self._database, period) - most_usage_rows):
                with self._transaction() as connection:
                    usage.fold_oldest(connection, period, size)
                yield True
