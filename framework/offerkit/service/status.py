"""Applications as the routes show them. They come from the database, never from the loop."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any, cast

import msgspec

from offerkit.files.writing import group_document, topology_document
from offerkit.model.applications import Group
from offerkit.model.runs import Executor, ExecutorState, Run
from offerkit.model.settings import FailureSettings
from offerkit.responses import Brief, Page, Status
from offerkit.responses.applications import Topology
from offerkit.service.access import User
from offerkit.service.database import Database, Dialect
from offerkit.service.executors import describe_executors, list_executors, unrecorded_state
from offerkit.service.health import is_unhealthy, suspects_of_run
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
    def __init__(
        self,
        database: Database,
        healthy_after: Callable[[], float] = lambda: FailureSettings.healthy_after,
    ) -> None:
        self._database = database
        self.healthy_after = healthy_after
        self.history = History(database)
        self._suspects = suspects_of_run(database.dialect)
        # What `_brief` takes, beside the run.
        self._facts = (_states(database.dialect), _first_start(database.dialect), self._suspects)
        self._columns = ", ".join(["record", *(f"({query})" for query in self._facts)])

    def brief(self, text: str, run_id: str | None, now: float) -> Brief:
        return self._brief(*self.history.read(text, run_id, *self._facts), now)

    def briefs(self, sequences: Sequence[int], now: float) -> list[tuple[Run, Brief]]:
        """In any order."""
        marks = ", ".join("?" * len(sequences)) or "NULL"
        select = f"SELECT {self._columns} FROM runs WHERE sequence IN ({marks})"
        return [self._from_row(row, now) for row in self._database.query(select, *sequences)]

    def with_executors(
        self, text: str, run_id: str | None, now: float
    ) -> tuple[Run, Brief, list[Executor]]:
        """With those of its executors that have a record."""
        every = executors_of_run(self._database.dialect)
        run, (*facts, records) = self.history.read(text, run_id, *self._facts, every)
        return run, self._brief(run, facts, now), self._database.decode(records, list[Executor])

    def full(
        self,
        text: str,
        run_id: str | None,
        now: float,
        reader: User | None,
        listed: Collection[ExecutorState] = (),
    ) -> Status:
        """Only its owner sees what may be secret."""
        run, brief, stored = self.with_executors(text, run_id, now)
        executors, counts, unlisted = list_executors(run, stored, listed)
        show_secrets = reader is not None and reader.owns(run)
        groups = [_group(each, counts[each.name], show_secrets) for each in run.application.groups]
        return {
            **brief,
            "executors": describe_executors(run, executors, now, self.healthy_after()),
            "unlisted": unlisted,
            "groups": groups,
            "topology": cast(Topology | None, topology_document(run.application)),
        }

    def page(self, wanted: RunFilter, before: int | None, limit: int, now: float) -> Page:
        """Newest first. `next` is the `before` of the following page."""
        query = self._database.query
        earlier = ("sequence < ?", [2**63 - 1 if before is None else before])
        where, values = all_of(earlier, wanted.shown(self._database.dialect))
        rows = query(
            f"SELECT sequence, {self._columns} FROM runs "
            f"WHERE {where} ORDER BY sequence DESC LIMIT ?",
            *values,
            limit + 1,
        )
        where, values = wanted.too_old(self._database.dialect)
        [[older]] = query(f"SELECT count(*) FROM runs WHERE {where}", *values)
        return {
            "applications": [self._from_row(row[1:], now)[1] for row in rows[:limit]],
            "next": rows[limit - 1][0] if len(rows) > limit else None,
            "older": older,
        }

    def unhealthy(self, now: float) -> set[int]:
        """The sequences of the runs with an executor that keeps crashing."""
        rows = self._database.query(
            f"SELECT sequence, record, ({self._suspects}) FROM runs "
            f"WHERE ended IS NULL AND ({self._suspects}) <> '[]'"
        )
        return {
            sequence
            for sequence, record, suspects in rows
            if self._count_unhealthy(self._database.decode(record, Run), suspects, now)
        }

    def _count_unhealthy(self, run: Run, suspects: str, now: float) -> int:
        executors = self._database.decode(suspects, list[Executor])
        return sum(is_unhealthy(run, each, now, self.healthy_after()) for each in executors)

    def _from_row(self, row: Sequence[Any], now: float) -> tuple[Run, Brief]:
        run = self._database.decode(row[0], Run)
        return run, self._brief(run, row[1:], now)

    def _brief(self, run: Run, facts: Sequence[Any], now: float) -> Brief:
        states, first_start, suspects = facts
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
            "unhealthy": self._count_unhealthy(run, suspects, now),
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
