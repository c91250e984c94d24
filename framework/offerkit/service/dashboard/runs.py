"""Finding runs, and a row about each."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from offerkit.core.scheduler import LineView
from offerkit.model.durations import show_duration, time_since
from offerkit.model.phrases import show_counts
from offerkit.model.runs import ON_NODE, Run, RunState
from offerkit.responses import Brief
from offerkit.service.dashboard.paging import Window
from offerkit.service.database import Database, Dialect
from offerkit.service.run_filter import RunFilter
from offerkit.service.status import Statuses

Data = dict[str, Any]
Sort = Literal["newest", "oldest", "name", "wait"]
Trait = Literal["waiting", "unhealthy"]  # Of a live run, beside its state.

_KEPT = ("id", "name", "owner", "queue", "state", "priority", "reason", "after", "submitted")


def run_row(run: Run, brief: Brief, line: LineView, now: float) -> Data:
    """`wait` is how long it has been in line, or if it is not, how long it was until its start."""
    in_line = line.runs.get(run.sequence)
    until = run.ended if brief["started"] is None and not run.unmet else brief["started"]
    waited = None if until is None else time_since(run.in_line_since, until)
    return {key: value for key, value in brief.items() if key in _KEPT} | {
        "age": time_since(run.submitted, now),
        "elapsed": None if brief["elapsed"] is None else show_duration(brief["elapsed"]),
        "live": run.ended is None,
        "counts": show_counts(brief),
        "unhealthy": brief["unhealthy"] > 0,
        "unreachable": brief["unreachable"] > 0,
        "waiting": in_line is not None,
        "idle": run.state is RunState.RUNNING and brief["counts"].keys().isdisjoint(ON_NODE),
        "wait": time_since(in_line.since, now) if in_line else waited,
    }


def _order(sort: Sort, dialect: Dialect) -> str:
    at = dialect.number_at
    since = f"coalesce({at('eligible')}, {at('submitted')})"
    return {
        "newest": "sequence DESC",
        "oldest": "sequence",
        "name": "name, sequence DESC",
        "wait": f"coalesce(coalesce({at('started')}, ended) - {since}, -1) DESC, sequence DESC",
    }[sort]


class Finder:
    """The stored runs and the core's line, as of about one moment."""

    def __init__(self, database: Database, statuses: Statuses, line: LineView, now: float) -> None:
        self._database = database
        self._statuses = statuses
        self.line = line
        self._now = now

    def rows(self, sequences: Sequence[int]) -> dict[int, Data]:
        """In the same order. A run that has been pruned meanwhile is left out."""
        found = {
            run.sequence: run_row(run, brief, self.line, self._now)
            for run, brief in self._statuses.briefs(sequences, self._now)
        }
        return {each: found[each] for each in sequences if each in found}

    def longest_waiting(self) -> list[int]:
        runs = self.line.runs
        return sorted(runs, key=lambda each: (runs[each].since, each))

    def live_owners(self) -> set[str]:
        owner = self._database.dialect.text_at("owner")
        rows = self._database.query(f"SELECT DISTINCT {owner} FROM runs WHERE ended IS NULL")
        return {name for (name,) in rows if name}

    def find(self, wanted: RunFilter, trait: Trait | None, sort: Sort, page: int) -> Data:
        """One page. By `wait`, those that are in line now come before those that once were."""
        if trait:
            having = self.line.runs if trait == "waiting" else self._statuses.unhealthy(self._now)
            found = [each for each in self._sorted(wanted, sort, live=True) if each in having]
            window = Window.at(page, len(found))
        else:
            where, values = wanted.shown(self._database.dialect)
            [[total]] = self._database.query(f"SELECT count(*) FROM runs WHERE {where}", *values)
            window = Window.at(page, total)
            found = self._sorted(wanted, sort, most=window.rows.stop)
        if sort == "wait":
            live = set(found if trait else self._sorted(wanted, "oldest", live=True))
            first = [each for each in self.longest_waiting() if each in live]
            found = list(dict.fromkeys(first + found))
        rows = self.rows(found[window.rows])
        return {"applications": list(rows.values()), "paging": window.document()}

    def _sorted(
        self, wanted: RunFilter, sort: Sort, live: bool = False, most: int = 2**62
    ) -> list[int]:
        """Sequences. They come in one row, as each row has to win the interpreter's lock back."""
        dialect = self._database.dialect
        where, values = (wanted.live if live else wanted.shown)(dialect)
        pairs = dialect.joined("'[' || place || ',' || sequence || ']'")
        [[text]] = self._database.query(
            f"""SELECT '[' || coalesce({pairs}, '') || ']' FROM (
                SELECT sequence, row_number() OVER (ORDER BY {_order(sort, dialect)}) AS place
                FROM runs WHERE {where}
            ) AS ranked WHERE place <= ?""",
            *values,
            most,
        )
        return [sequence for _, sequence in sorted(msgspec.json.decode(text))]
