"""The journal in the database and in the log."""

import logging
from collections.abc import Iterable
from typing import Any

import msgspec

from offerkit.model.errors import printable
from offerkit.model.journal import Entry
from offerkit.service.database import Connection, Database
from offerkit.service.tables import EVENTS

log = logging.getLogger(__name__)

_OF_NAME, _OF_ID = "? IN (application, preemptor)", "? IN (run, preemptor_run)"


def _lines(nodes: Iterable[str]) -> str:
    """Each name as JSON between line breaks, so that a search for one finds no other."""
    return "".join(f"\n{msgspec.json.encode(node).decode()}\n" for node in nodes)


def add_entries(connection: Connection, entries: Iterable[Entry]) -> None:
    def row(e: Entry) -> tuple[object, ...]:
        whose = (e.application, e.run, e.preemptor, e.preemptor_run)
        return (None, e.time, *whose, _lines(e.nodes), msgspec.json.encode(e).decode())

    connection.put(EVENTS, map(row, entries))


def log_entries(entries: Iterable[Entry]) -> None:
    for entry in entries if log.isEnabledFor(logging.INFO) else ():
        log.info("event: %s", printable(entry.message()), extra={"event": entry})


def read_page(
    database: Database,
    application: str | None,
    node: str | None,
    since: float | None,
    before: int | None,
    limit: int,
) -> dict[str, Any]:
    """Newest first. `application` is a name, or if no event has that name a run's id."""
    named = application and database.query(
        f"SELECT 1 FROM events WHERE {_OF_NAME} LIMIT 1", application
    )
    filters = {
        _OF_NAME if named else _OF_ID: application,
        "replace(nodes, ?, '') <> nodes": None if node is None else _lines([node]),
        "time >= ?": since,
        "sequence < ?": before,
    }
    given = {sql: value for sql, value in filters.items() if value is not None}
    rows = database.query(
        f"SELECT sequence, record FROM events WHERE {' AND '.join(['TRUE', *given])} "
        "ORDER BY sequence DESC LIMIT ?",
        *given.values(),
        limit + 1,
    )
    events = [
        {"sequence": sequence} | database.decode(text, Entry).document()
        for sequence, text in rows[:limit]
    ]
    return {"events": events, "next": events[-1]["sequence"] if len(rows) > limit else None}


def count_rows(database: Database) -> int:
    return int(database.query("SELECT count(*) FROM events")[0][0])


def delete_oldest(connection: Connection, count: int) -> None:
    oldest = "SELECT sequence FROM events ORDER BY sequence LIMIT ?"
    connection.execute(f"DELETE FROM events WHERE sequence IN ({oldest})", (count,))
