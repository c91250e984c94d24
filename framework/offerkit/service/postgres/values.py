"""Text that PostgreSQL would refuse, and columns as arrays in its binary format."""

from collections.abc import Sequence
from struct import Struct
from typing import Any

from psycopg.adapt import Dumper
from psycopg.postgres import types
from psycopg.pq import Format

TYPES = {str: "text", int: "int8", float: "float8"}

_HEAD, _LENGTH = Struct("!5i"), Struct("!i")
_NUMBERS = {int: Struct("!iq"), float: Struct("!id")}
_NULL = _LENGTH.pack(-1)


def escaped(value: Any) -> Any:
    """PostgreSQL's text cannot hold NUL. This keeps the order of texts, and never changes JSON."""
    if isinstance(value, str) and ("\0" in value or "\1" in value):
        return value.replace("\1", "\1\2").replace("\0", "\1\1")
    return value


def unescaped(row: tuple[Any, ...]) -> tuple[Any, ...]:
    for value in row:
        if type(value) is str and "\1" in value:
            return tuple(
                each.replace("\1\1", "\0").replace("\1\2", "\1") if type(each) is str else each
                for each in row
            )
    return row


class Array:
    """A parameter for `?::TYPE[]`. psycopg's own lists take ten times as long to send."""

    def __init__(self, kind: type, values: Sequence[Any]) -> None:
        # One dimension, which may have NULLs and counts from 1.
        parts = [_HEAD.pack(1, True, types[TYPES[kind]].oid, len(values), 1)]
        if kind is str:
            texts = (None if value is None else escaped(value).encode() for value in values)
            parts += [_NULL if text is None else _LENGTH.pack(len(text)) + text for text in texts]
        else:
            pack = _NUMBERS[kind].pack
            parts += [_NULL if value is None else pack(8, value) for value in values]
        self.data = b"".join(parts)


class ArrayDumper(Dumper):
    format = Format.BINARY

    def dump(self, obj: Array) -> bytes:
        return obj.data
