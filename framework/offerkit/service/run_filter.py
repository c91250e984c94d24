"""Which runs a list shows, as conditions on the table of runs."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from offerkit.model.applications import DEFAULT_QUEUE
from offerkit.model.errors import InputError, quote
from offerkit.model.runs import RunState
from offerkit.service.database import Dialect

Condition = tuple[str, Sequence[object]]  # SQL, and a value for each of its question marks.

_LIVE = {RunState.PENDING, RunState.RUNNING}
_NAME = "(name = ? OR id = ? AND NOT EXISTS (SELECT 1 FROM runs WHERE name = ?))"
_SEARCH = "(replace(lower(name), ?, '') <> lower(name) OR id = ?)"


class RunFilter(NamedTuple):
    """A run must meet all that is set, and be in any one of the `states`."""

    states: Sequence[RunState] = ()
    name: str | None = None
    queue: str | None = None  # Or a queue in it.
    owner: str | None = None
    labels: Sequence[str] = ()  # Each `key=value`, or `key` for any value.
    ended_since: float | None = None
    search: str = ""  # Words that are all in its name, in any case; its id; or its name in quotes.

    def shown(self, dialect: Dialect) -> Condition:
        if self.ended_since is None:
            return all_of(*self._conditions(dialect))
        recent = _by_end("ended IS NULL OR ended >= ?", self.ended_since)
        return all_of(recent, *self._conditions(dialect))

    def live(self, dialect: Dialect) -> Condition:
        return all_of(_by_end("ended IS NULL"), *self._conditions(dialect))

    def too_old(self, dialect: Dialect) -> Condition:
        """What only `ended_since` keeps from being shown."""
        return all_of(("ended < ?", [self.ended_since]), *self._conditions(dialect))

    def _conditions(self, dialect: Dialect) -> Iterator[Condition]:
        """The cheapest first, as those that read the record have to parse it."""
        if states := set(self.states):
            yield f"state IN ({', '.join('?' * len(states))})", list(map(str, states))
            if states <= _LIVE:
                yield _by_end("ended IS NULL")
        if self.name is not None:
            yield _NAME, [self.name] * 3
        exact = re.fullmatch(r'\s*"(.+)"\s*', self.search)
        if exact:
            yield "name = ?", [exact[1]]
        for word in () if exact else self.search.split():
            # Both databases fold just the letters of ASCII, as `bytes` does.
            yield _SEARCH, [word.encode().lower().decode(), word]
        if self.owner is not None:
            yield f"{dialect.text_at('owner')} = ?", [self.owner]
        if self.queue is not None:
            queue = f"coalesce({dialect.text_at('application', 'queue')}, '{DEFAULT_QUEUE}')"
            yield f"substr({queue} || '.', 1, length(?)) = ?", [f"{self.queue}."] * 2
        labels = dialect.items_at("application", "labels")
        has_label = f"EXISTS (SELECT 1 FROM {labels} WHERE key = ? AND value = coalesce(?, value))"
        for label in self.labels:
            key, equals, value = label.partition("=")
            if not key:
                raise InputError(f"{quote(label)} is neither key=value nor key", "label")
            yield has_label, [key, value if equals else None]


def _by_end(sql: str, *values: object) -> Condition:
    """Has SQLite use the index of ends, where it would read every run to save a sort."""
    return f"sequence IN (SELECT sequence FROM runs WHERE {sql})", values


def all_of(*conditions: Condition) -> Condition:
    values = [value for _, own in conditions for value in own]
    return " AND ".join(sql for sql, _ in conditions) or "TRUE", values
