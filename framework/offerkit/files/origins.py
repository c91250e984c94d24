"""Where in its file a value stands, so that a message can name the key's own line."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

from offerkit.files.documents import Listed, Mapping, read_documents
from offerkit.files.source import FilePath, Kept, mistake, read_text
from offerkit.model.errors import InputError
from offerkit.model.resources import GPU

Location = Sequence[str | int]

_INDEX = re.compile(r"\[([0-9]{1,9})\]")
_TOKEN = re.compile(r"[^\s,:]")
_SKIPPER = json.JSONDecoder(parse_int=len)  # `int` refuses very many digits.


class Origin(NamedTuple):
    """A value in a file. Lines are looked up only for a message, as in JSON that takes a search."""

    path: FilePath
    value: Any = None
    documents: list[Any] | None = None  # All of the file's.
    location: tuple[str | int, ...] = ()  # Of the value in them.
    row: int | None = None  # The line, in a table.

    def inside(self, *steps: str | int) -> "Origin":
        value = self.value
        for step in steps:
            value = value[step]
        return self._replace(value=value, location=(*self.location, *steps))

    def items(self) -> Iterator["Origin"]:
        return map(self.inside, range(len(self.value)))

    def line(self, location: Location = ()) -> int | None:
        """The line of the deepest part of `location` that the value has."""
        if self.documents is None:
            return self.row
        if not (whole := (*self.location, *location)):
            return None
        if isinstance(self.documents, Listed):
            return _yaml_line(self.documents, whole)
        return _json_line(read_text(self.path), whole[1:])

    def find(self, field: str) -> Any:
        """What the file has for a field, or for the deepest part of it that it has."""
        return _locate(self.value, field)[1]

    def mistake(self, cause: str, field: str | None = None, at: str = "name") -> InputError:
        """`field` is spelt as in `executors[0].count`. Without one, it has the line of `at`."""
        return mistake(self.path, self.line(_locate(self.value, field or at)[0]), cause, field)


def read_origin(path: FilePath) -> Origin:
    """Its value is the list of the file's documents."""
    path = Kept(path)
    documents = read_documents(path)
    return Origin(path, documents, documents)


def _locate(value: Any, field: str) -> tuple[Location, Any]:
    """Follows the document, since a user's own key may have dots in it."""
    steps: list[str | int] = []
    while field:
        if isinstance(value, list) and (index := _INDEX.match(field)):
            step: Any = int(index[1])
            field, value = field[index.end() :], value[step] if step < len(value) else None
        elif isinstance(value, dict) and (step := _key(value, field)):
            field, value = field[len(step) :], value.get(step)
        else:
            break
        steps.append(step)
        field = field.removeprefix(".")
    return steps, value


def _key(mapping: dict[str, Any], field: str) -> str | None:
    keys = getattr(mapping, "lines", mapping)
    found = [key for key in keys if f"{field}.".startswith((f"{key}.", f"{key}["))]
    if field == GPU:  # It may be spelt with its vendor.
        found += (key for key in keys if key.endswith("/gpu"))
    return max(found, key=len, default=None)


def _yaml_line(value: Any, location: Location) -> int | None:
    line = None
    for step in location:
        if isinstance(value, Mapping) and step in value.lines:
            line, value = value.lines[str(step)], value.get(str(step))
        elif isinstance(value, Listed) and isinstance(step, int) and step < len(value):
            line, value = value.lines[step], value[step]
        else:
            break
    return line


def _json_line(text: str, location: Location) -> int:
    start = value = _after_punctuation(text, 0)
    for step in location:
        found = next((at for name, *at in _json_members(text, value) if name == step), None)
        if found is None:
            break
        start, value = found
    return text.count("\n", 0, start) + 1


def _json_members(text: str, at: int) -> Iterator[tuple[str | int, int, int]]:
    """Each key or index of the value at `at`, with where it starts and where its value does."""
    if (opening := text[at]) not in "{[":
        return
    at += 1
    for index in count():
        start = at = _after_punctuation(text, at)
        if text[at] in "}]":
            return
        name = index
        if opening == "{":
            name, at = _SKIPPER.raw_decode(text, at)
            at = _after_punctuation(text, at)
        yield name, start, at
        at = _SKIPPER.raw_decode(text, at)[1]


def _after_punctuation(text: str, at: int) -> int:
    return found.start() if (found := _TOKEN.search(text, at)) else at
