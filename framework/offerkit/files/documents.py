"""YAML and JSON as plain data that remembers its lines and its values as typed.

It is built from the parser's events, which lets it refuse repeated keys, deep nesting and alias
bombs before they cost anything.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NoReturn

import yaml

from offerkit.files.limits import MAX_DEPTH, MAX_VALUES
from offerkit.files.source import FilePath, has_suffix, mistake, read_bytes, read_text
from offerkit.model.errors import InputError, quote

_NULLS = ("", "~", "null", "Null", "NULL")
_HARD_TO_SEE = {
    rb"(?m)^ *\t": "indent with spaces, not tabs",
    rb"\xc2\xa0": "the file has a no-break space",
    rb"(?m)^```": "remove the ``` lines",
}
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,17})(?:\.\d{1,17})?", re.A)


class Plain(str):
    """An unquoted value. It is text until a field says that it wants a number or a boolean."""

    __slots__ = ()


class Mapping(dict[str, Any]):
    """Keys without a value stand in `blank`, so that they count as left out."""

    __slots__ = ("blank", "lines")

    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[str, int | None] = {}
        self.blank: dict[str, Any] = {}

    def add(self, key: str, value: Any, line: int | None) -> None:
        self.lines[key] = line
        if value is None or (isinstance(value, Plain) and value in _NULLS):
            self.blank[key] = Plain("null") if value is None else value
        else:
            self[key] = value


class Listed(list[Any]):
    """A YAML list, or a file's documents."""

    __slots__ = ("lines",)

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[int] = []

    def add(self, value: Any, event: Any) -> None:
        self.append(value)
        self.lines.append(event.start_mark.line + 1)


def typed(value: Any) -> Any:
    """Data for another program, with unquoted numbers and booleans as such."""
    if isinstance(value, dict):
        return {str(key): typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    if not isinstance(value, Plain):
        return value
    if value.lower() in ("true", "false"):
        return value.lower() == "true"
    # Only where the number spells the same, so that a version such as 1.10 stays whole.
    if _NUMBER.fullmatch(value) and str(number := json.loads(value)) == value:
        return number
    return str(value)


def read_documents(path: FilePath) -> list[Any]:
    """Every document that is not empty."""
    if has_suffix(path, ".json"):
        return _read_json(path)
    content = read_bytes(path)
    try:
        return _Builder(path, yaml.parse(content, yaml.CSafeLoader)).documents()
    except yaml.MarkedYAMLError as error:
        # JSON is nearly YAML, but libyaml refuses its escapes of astral characters.
        with suppress(InputError):
            return _read_json(path)
        line = error.problem_mark.line + 1 if error.problem_mark else None
        cause = ", ".join(filter(None, [error.context, error.problem]))
        hints = [hint for pattern, hint in _HARD_TO_SEE.items() if re.search(pattern, content)]
        raise mistake(path, line, "; ".join([f"not valid YAML: {cause}", *hints])) from None
    except yaml.reader.ReaderError as error:
        cause = f"byte {error.position} is not text ({error.reason}); save the file as UTF-8"
        raise mistake(path, content.count(b"\n", 0, error.position) + 1, cause) from None


def _read_json(path: FilePath) -> list[Any]:
    text = read_text(path)
    try:
        return [parse_json(text)] if text.strip() else []
    except json.JSONDecodeError as error:
        raise mistake(path, error.lineno, f"not valid JSON: {error.msg}") from None
    except ValueError as error:
        with suppress(yaml.YAMLError):  # As YAML, it has the same mistake with a line.
            _Builder(path, yaml.parse(text, yaml.CSafeLoader)).documents()
        raise mistake(path, None, str(error)) from None


def parse_json(text: str) -> Any:
    """JSON as data. Equal numbers and empty mappings are shared, to keep a long list small."""
    empty: dict[str, Any] = {}
    plain = lru_cache(1024)(Plain)

    def build(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if not pairs:
            return empty
        if len(simple := dict(pairs)) == len(pairs) and None not in simple.values():
            return simple
        mapping = Mapping()
        for key, value in pairs:
            if key in mapping.lines:
                raise ValueError(f"the key {quote(key)} is repeated")
            mapping.add(key, value, None)
        return mapping

    try:
        data = json.loads(
            text, object_pairs_hook=build, parse_int=plain, parse_float=plain, parse_constant=plain
        )
    except RecursionError:
        raise ValueError(f"nested more than {MAX_DEPTH} deep") from None
    level, values = [data], 0
    for _ in range(MAX_DEPTH + 1):
        containers = (
            v.values() if isinstance(v, dict) else v for v in level if isinstance(v, (dict, list))
        )
        level = [item for container in containers for item in container]
        values += len(level)
    if level:
        raise ValueError(f"nested more than {MAX_DEPTH} deep")
    if values > MAX_VALUES:
        raise ValueError(f"over the limit of {MAX_VALUES:,} values")
    return data


class _Builder:
    def __init__(self, path: FilePath, events: Iterator[Any]) -> None:
        self._path = path
        self._events = events
        # Each anchor's value, with its size and height. They stay valid in later documents.
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._values = 0
        self._deepest = 0

    def documents(self) -> list[Any]:
        documents = Listed()
        for _ in (event for event in self._events if isinstance(event, yaml.DocumentStartEvent)):
            value = self._value(first := next(self._events), 0)
            if not (isinstance(value, Plain) and value in _NULLS):
                documents.add(value, first)
        return documents

    def _refuse(self, event: Any, cause: str) -> NoReturn:
        raise mistake(self._path, event.start_mark.line + 1, cause)

    def _count(self, event: Any, values: int, depth: int) -> None:
        self._values += values
        self._deepest = max(self._deepest, depth)
        if self._values > MAX_VALUES:
            self._refuse(event, f"over the limit of {MAX_VALUES:,} values, with aliases expanded")
        if depth > MAX_DEPTH:
            self._refuse(event, f"nested more than {MAX_DEPTH} deep")

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                self._refuse(event, f"the alias *{event.anchor} has no finished anchor before it")
            value, size, height = self._anchors[event.anchor]
            self._count(event, size, depth + height)
            return value
        values, deepest, self._deepest = self._values, self._deepest, depth
        self._count(event, 1, depth)
        if event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
            self._refuse(event, f"the tag {quote(event.tag)} has no meaning here; quote the value")
        if isinstance(event, yaml.ScalarEvent):
            quoted = event.style or event.tag == "tag:yaml.org,2002:str"
            value = event.value if quoted else Plain(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = Listed()
            for item in self._until(yaml.SequenceEndEvent):
                value.add(self._value(item, depth + 1), item)
        else:
            value = self._mapping(event, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._values - values, self._deepest - depth)
        self._deepest = max(self._deepest, deepest)
        return value

    def _until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := next(self._events), end):
            yield event

    def _mapping(self, start: Any, depth: int) -> Mapping:
        mapping = Mapping()
        merged: list[Any] = []
        for event in self._until(yaml.MappingEndEvent):
            key = self._value(event, depth)
            if not isinstance(key, str):
                self._refuse(event, "a key must be text; quote a value that starts with {{")
            value = self._value(next(self._events), depth)
            if isinstance(key, Plain) and key == "<<":
                merged += value if isinstance(value, list) else [value]
            elif key in mapping.lines:
                self._refuse(
                    event, f"the key {quote(key)} is repeated from line {mapping.lines[key]}"
                )
            else:
                mapping.add(str(key), value, event.start_mark.line + 1)
        for source in merged:
            if not isinstance(source, Mapping):
                self._refuse(start, "only a mapping can be merged with <<")
            for key, value in (source | source.blank).items():
                if key not in mapping.lines:
                    mapping.add(key, value, source.lines[key])
        return mapping
