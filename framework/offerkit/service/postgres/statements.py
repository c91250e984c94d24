"""The service's SQL and values, as PostgreSQL takes them."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import count
from operator import add, itemgetter
from typing import Any

from offerkit.service.database import Dialect, Row
from offerkit.service.postgres.link import Session
from offerkit.service.postgres.schema import UNBOUNDED
from offerkit.service.tables import Table

_TYPES = {str: "text", int: "int8", float: "float8"}


class PostgresDialect(Dialect):
    def text_at(self, *path: str | int) -> str:
        return f"(readable(record) #>> '{{{','.join(map(str, path))}}}')"

    def number_at(self, *path: str | int) -> str:
        return f"{self.text_at(*path)}::float8"

    def true_at(self, *path: str | int) -> str:
        return f"{self.text_at(*path)}::boolean"

    def items_at(self, *path: str | int) -> str:
        return f"json_each_text(readable(record) #> '{{{','.join(map(str, path))}}}')"

    def joined(self, text: str, order: str) -> str:
        return f"string_agg({text}, ',' ORDER BY {order})"


def _escaped(value: Any) -> Any:
    """PostgreSQL's text cannot hold NUL. This keeps the order of texts, and never changes JSON."""
    if isinstance(value, str) and ("\0" in value or "\1" in value):
        return value.replace("\1", "\1\2").replace("\0", "\1\1")
    return value


def _unescaped(row: tuple[Any, ...]) -> tuple[Any, ...]:
    for value in row:
        if type(value) is str and "\1" in value:
            return tuple(
                each.replace("\1\1", "\0").replace("\1\2", "\1") if type(each) is str else each
                for each in row
            )
    return row


@lru_cache(256)
def _numbered(sql: str) -> str:
    numbers = count(1)
    return re.sub(r"\?([0-9]*)", lambda mark: f"${mark[1] or next(numbers)}", sql)


def _indexed(table: Table, column: str, of: str = "") -> str:
    """A column of a key, as the table's index has it."""
    return f"bounded({of}{column})" if column in UNBOUNDED.get(table.name, ()) else of + column


def _given(table: Table, columns: Sequence[str]) -> str:
    """Rows that are sent as one array for each column."""
    arrays = ", ".join(f"?::{_TYPES[table.columns[column]]}[]" for column in columns)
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


class Statements:
    """A `Connection`, and a `Query`, on one session."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def execute(self, sql: str, parameters: Row = (), /) -> list[Any]:
        # Binary, as a server may be set to round the floats that it prints. Not prepared, as a
        # plan that was made for an empty table would be kept when that has grown.
        values = [_escaped(value) for value in parameters]
        cursor = self._session.execute(_numbered(sql), values, prepare=False, binary=True)
        return list(map(_unescaped, cursor.fetchall())) if cursor.description else []

    def query(self, sql: str, *parameters: object) -> list[Any]:
        return self.execute(sql, parameters)

    def put(self, table: Table, rows: Iterable[Row]) -> None:
        names = list(table.columns)
        values = names[:]
        if table.numbered:
            last = f"SELECT coalesce(max({names[0]}), 0) FROM {table.name}"
            values[0] = f"coalesce({names[0]}, ({last}) + place)"
        key = ", ".join(_indexed(table, column) for column in table.key)
        self._send(
            f"INSERT INTO {table.name} ({', '.join(names)}) SELECT {', '.join(values)} "
            f"FROM {_given(table, names)} ON CONFLICT ({key}) {table.on_conflict()}",
            (table.columns[name] for name in names),
            rows if table.numbered else _merged(table, rows),
        )

    def delete(self, table: Table, keys: Iterable[Row], columns: Sequence[str] = ()) -> None:
        columns = columns or table.key
        same = (f"{_indexed(table, c, 'old.')} = {_indexed(table, c, 'given.')}" for c in columns)
        self._send(
            f"DELETE FROM {table.name} AS old USING {_given(table, columns)} "
            f"WHERE {' AND '.join(same)}",
            (table.columns[name] for name in columns),
            keys,
        )

    def _send(self, sql: str, kinds: Iterable[type], rows: Iterable[Row]) -> None:
        if columns := list(zip(*rows, strict=True)):
            arrays = [
                [None if value is None else _escaped(kind(value)) for value in column]
                for kind, column in zip(kinds, columns, strict=True)
            ]
            self._session.execute(_numbered(sql), arrays, prepare=False)
