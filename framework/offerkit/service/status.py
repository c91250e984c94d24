"""Applications as the routes show them. They come from the database, never from the loop."""

from collections import Counter
from collections.abc import Collection
from typing import Any, cast

import msgspec

from offerkit.files.writing import group_document, topology_document
from offerkit.model.applications import Group
from offerkit.model.runs import Executor, ExecutorState, Run
from offerkit.responses import Brief, Page, Status
from offerkit.responses.applications import Topology
from offerkit.service.access import User
from offerkit.service.database import Database, Dialect
from offerkit.service.executors import list_executors, unrecorded_state
from offerkit.service.history import History, executors_of_run
from offerkit.service.run_filter import RunFilter, all_of

HIDDEN = "(hidden)"


def _states(dialect: Dialect) -> str:
    """How many of a run's executors are in each state, as JSON."""
    items = dialect.joined("""'"' || state || '":' || n""")
    return f"""SELECT '{{' || coalesce({items}, '') || '}}' FROM
        (SELECT state, count(*) AS n FROM executors WHERE run = id GROUP BY state) AS counts"""


def _first_start(dialect: Dialect) -> str:
    """For the records from before `Run.started`. None of those has been retried."""
    at = dialect.number_at
    return f"""SELECT CASE WHEN coalesce({at("started")}, {at("eligible")}) IS NULL
        THEN (SELECT min({at("attempts", 0, "start")}) FROM executors WHERE run = id) END"""


class Statuses:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.history = History(database)
        self._states, self._first_start = _states(database.dialect), _first_start(database.dialect)

    def brief(self, text: str, run_id: str | None, now: float) -> Brief:
        run, (states, first_start) = self.history.read(
            text, run_id, self._states, self._first_start
        )
        return _brief(run, states, first_start, now)

    def full(
        self,
        text: str,
        run_id: str | None,
        now: float,
        reader: User | None,
        listed: Collection[ExecutorState] = (),
    ) -> Status:
        """Only its owner sees what may be secret."""
        queries = (self._states, self._first_start, executors_of_run(self._database.dialect))
        run, (states, first_start, records) = self.history.read(text, run_id, *queries)
        stored = self._database.decode(records, list[Executor])
        executors, counts, unlisted = list_executors(run, stored, now, listed)
        show_secrets = reader is not None and reader.owns(run)
        groups = [_group(each, counts[each.name], show_secrets) for each in run.application.groups]
        return {
            **_brief(run, states, first_start, now),
            "executors": executors,
            "unlisted": unlisted,
            "groups": groups,
            "topology": cast(Topology | None, topology_document(run.application)),
        }

    def page(self, wanted: RunFilter, before: int | None, limit: int, now: float) -> Page:
        """Newest first. `next` is the `before` of the following page."""
        query, decode = self._database.query, self._database.decode
        earlier = ("sequence < ?", [2**63 - 1 if before is None else before])
        where, values = all_of(earlier, wanted.shown(self._database.dialect))
        rows = query(
            f"SELECT sequence, record, ({self._states}), ({self._first_start}) FROM runs "
            f"WHERE {where} ORDER BY sequence DESC LIMIT ?",
            *values,
            limit + 1,
        )
        where, values = wanted.too_old(self._database.dialect)
        [[older]] = query(f"SELECT count(*) FROM runs WHERE {where}", *values)
        return {
            "applications": [_brief(decode(r[1], Run), r[2], r[3], now) for r in rows[:limit]],
            "next": rows[limit - 1][0] if len(rows) > limit else None,
            "older": older,
        }


def _brief(run: Run, states: str, first_start: float | None, now: float) -> Brief:
    counts = Counter(dict(sorted(msgspec.json.decode(states, type=dict[str, int]).items())))
    if not run.outside:
        counts[unrecorded_state(run).value] += run.size - counts.total()
    started = first_start if run.started is None else run.started
    until = now if run.ended is None else run.ended
    return {
        "name": run.application.name,
        "id": run.id,
        "owner": run.owner,
        "queue": run.application.queue,
        "state": run.state,
        "priority": run.application.priority,
        "submitted": run.submitted,
        "started": started,
        "ended": run.ended,
        "elapsed": None if started is None else max(until - started, 0.0),
        "reason": run.reason,
        "unreachable": run.unreachable,
        "labels": run.application.labels,
        "after": [
            {"application": a.application, "id": a.run, "when": a.when, "result": a.result}
            for a in run.awaits
        ],
        "counts": dict(+counts),
    }


def _group(group: Group, count: int, show_secrets: bool) -> dict[str, Any]:
    document = group_document(group) | {"count": count}
    if not show_secrets:
        # A command or a backend's block can carry a secret just as `env` can.
        document |= {key: HIDDEN for key in ("command", *group.process.blocks) if key in document}
        document["env"] = dict.fromkeys(group.process.env, HIDDEN)
    return document
