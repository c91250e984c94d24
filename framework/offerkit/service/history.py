"""Looking up stored runs, live or ended, by name or by id."""

from offerkit.model.errors import NotFoundError, quote, suggest
from offerkit.model.runs import Executor, Run
from offerkit.service.database import Database

# Each query gives one row per run: every further row would have to win the interpreter's lock
# back from the loop.
EXECUTORS = "SELECT '[' || coalesce(group_concat(record), '') || ']' FROM executors WHERE run = id"

_NEWEST = """sequence = coalesce(
    (SELECT max(sequence) FROM runs WHERE name = ?1), (SELECT sequence FROM runs WHERE id = ?1))"""
_NAMES_COMPARED = 200  # The newest, for a suggestion.


class History:
    """A text means the newest run of that name, or else the run with that id."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def _select(self, columns: str, text: str, run_id: str | None) -> list[tuple[str, ...]]:
        query, select = self._database.query, f"SELECT {columns} FROM runs WHERE"
        if run_id is None:
            return query(f"{select} {_NEWEST}", text)
        return query(f"{select} id = ?2 AND ?1 IN (name, id)", text, run_id)

    def find(self, text: str) -> Run | None:
        rows = self._select("record", text, None)
        return self._database.decode(rows[0][0], Run) if rows else None

    def read(self, text: str, run_id: str | None, *queries: str) -> tuple[Run, list[str]]:
        """A run, and the result of each query about its `id`, all as of one moment."""
        rows = self._select(", ".join(["record", *(f"({q})" for q in queries)]), text, run_id)
        if rows:
            return self._database.decode(rows[0][0], Run), list(rows[0][1:])
        if run_id is not None:
            raise NotFoundError(f"{quote(text)} has no run with the id {quote(run_id)}")
        raise NotFoundError(f"no application is named {quote(text)}")

    def run(self, text: str, run_id: str | None = None) -> Run:
        return self.read(text, run_id)[0]

    def with_executors(self, text: str, run_id: str | None = None) -> tuple[Run, list[Executor]]:
        """A run, and those of its executors that have a record."""
        run, [executors] = self.read(text, run_id, EXECUTORS)
        return run, self._database.decode(executors, list[Executor])

    def near(self, name: str) -> str:
        """The tail of a message about an unknown name."""
        newest = "SELECT name FROM runs ORDER BY sequence DESC LIMIT ?"
        [[names]] = self._database.query(
            f"SELECT json_group_array(DISTINCT name) FROM ({newest})", _NAMES_COMPARED
        )
        return suggest(name, self._database.decode(names, list[str]))

    def count_retried(self, run: Run) -> int:
        """How many executors a retry has reopened, even if some have since finished."""
        [[left_alone]] = self._database.query(
            "SELECT count(*) FROM executors WHERE run = ? AND (json_extract(record, '$.removed') "
            "OR state = 'finished' AND json_extract(record, '$.attempts[#-1].start') < ?)",
            run.id,
            run.eligible,
        )
        return run.size - int(left_alone)
