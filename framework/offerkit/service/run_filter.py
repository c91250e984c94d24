"""Which runs a list shows, as conditions on the table of runs."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from offerkit.model.applications import DEFAULT_QUEUE
from offerkit.model.errors import InputError, quote
from offerkit.model.runs import RunState

Condition = tuple[str, Sequence[object]]  # SQL, and a value for each of its question marks.

_LIVE = {RunState.PENDING, RunState.RUNNING}
_QUEUE = f"coalesce(json_extract(record, '$.application.queue'), '{DEFAULT_QUEUE}')"
_LABEL = """EXISTS (SELECT 1 FROM json_each(record, '$.application.labels')
    WHERE key = ? AND value = coalesce(?, value))"""
_NAME = "(name = ? OR id = ? AND NOT EXISTS (SELECT 1 FROM runs WHERE name = ?))"


class RunFilter(NamedTuple):
    """A run must meet all that is set, and be in any one of the `states`."""

    states: Sequence[RunState] = ()
    name: str | None = None
    queue: str | None = None  # Or a queue in it.
    owner: str | None = None
    labels: Sequence[str] = ()  # Each `key=value`, or `key` for any value.
    ended_since: float | None = None

    def shown(self) -> Condition:
        if self.ended_since is None:
            return all_of(*self._conditions())
        recent = _by_end("ended IS NULL OR ended >= ?", self.ended_since)
        return all_of(recent, *self._conditions())

    def too_old(self) -> Condition:
        """What only `ended_since` keeps from being shown."""
        return all_of(("ended < ?", [self.ended_since]), *self._conditions())

    def _conditions(self) -> Iterator[Condition]:
        """The cheapest first, as those that read the record have to parse it."""
        if states := set(self.states):
            yield f"state IN ({', '.join('?' * len(states))})", list(map(str, states))
            if states <= _LIVE:
                yield _by_end("ended IS NULL")
        if self.name is not None:
            yield _NAME, [self.name] * 3
        if self.owner is not None:
            yield "json_extract(record, '$.owner') = ?", [self.owner]
        if self.queue is not None:
            yield f"instr({_QUEUE} || '.', ?) = 1", [f"{self.queue}."]
        for label in self.labels:
            key, equals, value = label.partition("=")
            if not key:
                raise InputError(f"{quote(label)} is neither key=value nor key", "label")
            yield _LABEL, [key, value if equals else None]


def _by_end(sql: str, *values: object) -> Condition:
    """Has SQLite use the index of ends, where it would read every run to save a sort."""
    return f"sequence IN (SELECT sequence FROM runs WHERE {sql})", values


def all_of(*conditions: Condition) -> Condition:
    values = [value for _, own in conditions for value in own]
    return " AND ".join(sql for sql, _ in conditions) or "1", values
