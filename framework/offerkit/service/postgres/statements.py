"""The service's SQL and values, as PostgreSQL takes them."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import count
from operator import add, itemgetter
from typing import Any

from offerkit.service.database import Dialect, Row
from offerkit.service.postgres.link import Session
from offerkit.service.postgres.schema import UNBOUNDED
from offerkit.service.postgres.values import TYPES, Array, ArrayDumper, escaped, unescaped
from offerkit.service.tables import Table

# It warns of a pipeline's second error, with details that may quote a row.
logging.getLogger("psycopg").setLevel(logging.ERROR)

_FETCHED = 1000  # Rows at a time.
_MOST_WAITING = 4 << 20  # Bytes.
_MOST_BYTES = 128 << 20  # In one statement. PostgreSQL takes no message of a gigabyte.


class PostgresDialect(Dialect):
    def text_at(self, *path: str | int) -> str:
        return f"(readable(record) #>> '{{{','.join(map(str, path))}}}')"

    def number_at(self, *path: str | int) -> str:
        return f"{self.text_at(*path)}::float8"

    def true_at(self, *path: str | int) -> str:
        return f"{self.text_at(*path)}::boolean"

    def items_at(self, *path: str | int) -> str:
        return f"json_each_text(readable(record) #> '{{{','.join(map(str, path))}}}')"

    def joined(self, text: str) -> str:
        return f"string_agg({text}, ',')"


@lru_cache(256)
def _numbered(sql: str) -> str:
    numbers = count(1)
    return re.sub(r"\?([0-9]*)", lambda mark: f"${mark[1] or next(numbers)}", sql)


def _indexed(table: Table, column: str, of: str = "") -> str:
    """A column of a key, as the table's index has it."""
    return f"bounded({of}{column})" if column in UNBOUNDED.get(table.name, ()) else of + column


def _given(table: Table, columns: Sequence[str]) -> str:
    """Rows that are sent as one array for each column."""
    arrays = ", ".join(f"?::{TYPES[table.columns[column]]}[]" for column in columns)
    return f"unnest({arrays}) WITH ORDINALITY AS given ({', '.join(columns)}, place)"


def _merged(table: Table, rows: Iterable[Row]) -> Iterable[Row]:
    """One row for each key, as a statement may not change a row twice."""
    key_of = itemgetter(*map(list(table.columns).index, table.key))
    if not table.summed:
        return {key_of(row): row for row in rows}.values()
    merged: dict[object, Row] = {}
    sums = len(table.key)  # Where they begin.
    for row in rows:
        old = merged.get(key := key_of(row))
        merged[key] = (*row[:sums], *map(add, old[sums:], row[sums:])) if old else row
    return merged.values()


def _arrays(kinds: Sequence[type], rows: Sequence[Row]) -> Iterator[list[Array]]:
    """The rows as columns, in as many parts as it takes."""
    arrays = list(map(Array, kinds, zip(*rows, strict=True)))
    if len(rows) == 1 or sum(len(array.data) for array in arrays) <= _MOST_BYTES:
        yield arrays
    else:
        del arrays
        yield from _arrays(kinds, rows[: len(rows) // 2])
        yield from _arrays(kinds, rows[len(rows) // 2 :])


class Statements:
    """A `Connection`, and a `Query`, on one session. Writes wait, to share one round trip.

    No statement is prepared, as a plan for an empty table would be kept when that has grown.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._waiting: list[tuple[str, list[Array]]] = []
        self._cursors = count()

    def execute(self, sql: str, parameters: Row = (), /) -> list[Any]:
        if self._waiting:
            self.send()
        values = [escaped(value) for value in parameters]
        # Binary, as a server may be set to round the floats that it prints.
        cursor = self._session.execute(_numbered(sql), values, prepare=False, binary=True)
        return list(map(unescaped, cursor.fetchall())) if cursor.description else []

    def send(self, *then: str) -> None:
        """Sends the writes that wait, and then these statements unless a write fails."""
        waiting, self._waiting = self._waiting, []
        with self._session.pipeline():
            for sql, arrays in (*waiting, *((sql, []) for sql in then)):
                cursor = self._session.cursor()
                cursor.adapters.register_dumper(Array, ArrayDumper)
                cursor.execute(sql, arrays, prepare=False)

    def query(self, sql: str, *parameters: object) -> list[Any]:
        return self.execute(sql, parameters)

    def stream(self, sql: str) -> Iterator[Row]:
        name = f"rows_{next(self._cursors)}"
        self.execute(f"DECLARE {name} NO SCROLL CURSOR FOR {sql}")
        while rows := self.execute(f"FETCH {_FETCHED} FROM {name}"):
            yield from rows
        self.execute(f"CLOSE {name}")

    def take_long(self) -> None:
        self.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        self.execute("SET LOCAL statement_timeout = 0")

    def put(self, table: Table, rows: Iterable[Row]) -> None:
        if not (rows := list(rows)):
            return
        names = list(table.columns)
        values = names[:]
        if table.numbered:
            last = f"SELECT coalesce(max({names[0]}), 0) FROM {table.name}"
            values[0] = f"coalesce({names[0]}, ({last}) + place)"
        key = ", ".join(_indexed(table, column) for column in table.key)
        self._add(
            f"INSERT INTO {table.name} ({', '.join(names)}) SELECT {', '.join(values)} "
            f"FROM {_given(table, names)} ON CONFLICT ({key}) {table.on_conflict()}",
            list(table.columns.values()),
            rows if table.numbered else _merged(table, rows),
        )

    def delete(self, table: Table, keys: Iterable[Row], columns: Sequence[str] = ()) -> None:
        if not (keys := list(keys)):
            return
        columns = columns or table.key
        same = (f"{_indexed(table, c, 'old.')} = {_indexed(table, c, 'given.')}" for c in columns)
        self._add(
            f"DELETE FROM {table.name} AS old USING {_given(table, columns)} "
            f"WHERE {' AND '.join(same)}",
            [table.columns[name] for name in columns],
            keys,
        )

    def _add(self, sql: str, kinds: Sequence[type], rows: Iterable[Row]) -> None:
        for arrays in _arrays(kinds, list(rows)):
            self._waiting.append((_numbered(sql), arrays))
            if sum(len(each.data) for _, own in self._waiting for each in own) > _MOST_WAITING:
                self.send()
