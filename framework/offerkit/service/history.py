"""Looking up stored runs, live or ended, by name or by id."""

from operator import attrgetter
from typing import Any

from offerkit.model.errors import NotFoundError, quote
from offerkit.model.run_ids import looks_like_run_id
from offerkit.model.runs import Executor, Run
from offerkit.service.database import Database, Dialect

_NEWEST = """sequence = coalesce(
    (SELECT max(sequence) FROM runs WHERE name = ?1), (SELECT sequence FROM runs WHERE id = ?1))"""


def executors_of_run(dialect: Dialect) -> str:
    """One row for each run: every further row would have to win the interpreter's lock back."""
    records = dialect.joined("record")
    return f"SELECT '[' || coalesce({records}, '') || ']' FROM executors WHERE run = id"


class History:
    """A text means the newest run of that name, or else the run with that id.

    With a `run_id` it means just that run, and must be its name or its id.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._dialect = database.dialect

    def read(self, text: str, run_id: str | None, *queries: str) -> tuple[Run, list[Any]]:
        """A run, and the result of each query about its `id`, all as of one moment."""
        columns = ", ".join(["record", *(f"({query})" for query in queries)])
        query, select = self._database.query, f"SELECT {columns} FROM runs WHERE"
        if run_id is None:
            rows = query(f"{select} {_NEWEST}", text)
        else:
            rows = query(f"{select} id = ?2 AND ?1 IN (name, id)", text, run_id)
        if rows:
            record, *results = rows[0]
            return self._database.decode(record, Run), results
        if run_id is None:
            hint = "; an ended run is kept for server.keep_finished" * looks_like_run_id(text)
            raise NotFoundError(f"no application is named {quote(text)}{hint}")
        raise NotFoundError(f"no run of {quote(text)} has the id {quote(run_id)}")

    def run(self, text: str, run_id: str | None = None) -> Run:
        return self.read(text, run_id)[0]

    def find(self, text: str, run_id: str | None = None) -> Run | None:
        try:
            return self.run(text, run_id)
        except NotFoundError:
            return None

    def with_executors(self, run: Run) -> tuple[Run, list[Executor]]:
        """A run as it is stored now, and those of its executors that have a record."""
        run, [records] = self.read(run.application.name, run.id, executors_of_run(self._dialect))
        executors = self._database.decode(records, list[Executor])
        return run, sorted(executors, key=attrgetter("group", "index"))

    def executor(self, run: Run, group: str, index: int) -> Executor | None:
        if not 0 <= index < run.sizes[group]:
            return None
        rows = self._database.query(
            "SELECT record FROM executors WHERE run = ? AND grp = ? AND idx = ?",
            run.id,
            group,
            index,
        )
        if rows:
            return self._database.decode(rows[0][0], Executor)
        # Each pod has a record, until it is pruned.
        return None if run.outside else Executor(run.id, group, index)

    def failed(self, run: Run, most: int) -> list[Executor]:
        """The first of its executors that ended by a failure."""
        rows = self._database.query(
            "SELECT record FROM executors WHERE run = ? AND state IN ('failed', 'lost') "
            "ORDER BY grp, idx LIMIT ?",
            run.id,
            most,
        )
        return [self._database.decode(record, Executor) for (record,) in rows]

    def newest_of(self, owner: str, name: str) -> str | None:
        """The id of this owner's newest run of a name."""
        whose = f"coalesce({self._dialect.text_at('owner')}, '')"
        rows = self._database.query(
            f"SELECT id FROM runs WHERE name = ? AND {whose} = ? ORDER BY sequence DESC LIMIT 1",
            name,
            owner,
        )
        return rows[0][0] if rows else None

    def recent_names(self) -> list[str]:
        rows = self._database.query("SELECT name FROM runs ORDER BY sequence DESC LIMIT 200")
        return list(dict.fromkeys(name for (name,) in rows))

    def count_retried(self, run: Run) -> int:
        """How many executors a retry has reopened, even if some have since finished."""
        removed = self._dialect.true_at("removed")
        start = self._dialect.number_at("attempts", -1, "start")
        [[left_alone]] = self._database.query(
            "SELECT count(*) FROM executors "
            f"WHERE run = ? AND ({removed} OR state = 'finished' AND {start} < ?)",
            run.id,
            run.eligible,
        )
        return run.size - int(left_alone)
