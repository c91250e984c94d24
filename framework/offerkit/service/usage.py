"""Usage in the database: adding to it, summing it, and keeping it within its limit.

A row is a `Span` and its `period`. Those of period 0 are exact. When there are too many, the oldest
are folded into hours; those into days, without their application; and those are deleted.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import get_args

from offerkit.model.runs import Executor, Run
from offerkit.model.usage import By, Meter, Span, Sum
from offerkit.service.database import Connection, Database
from offerkit.service.tables import USAGE

PERIODS = EXACT, HOUR, DAY = 0, 3600, 86400
OLDER = "(older)"  # In place of an application's name.

_OLDEST = f"""SELECT {", ".join(USAGE.columns)} FROM usage WHERE period = ?
    ORDER BY {", ".join(USAGE.key)} LIMIT ?"""
# This is `Span.after`, summed.
_SUMS = {
    by: f"""SELECT {by}, model, sum(gpu_seconds * part), sum(cpu_seconds * part) FROM (
        SELECT *, CASE WHEN started >= ? THEN 1 ELSE (ended - ?) / (ended - started) END AS part
        FROM usage WHERE period IN {PERIODS} AND ended > ?
    ) AS recent GROUP BY {by}, model"""
    for by in get_args(By)
}


def add_spans(connection: Connection, spans: Iterable[Span], period: int = EXACT) -> None:
    connection.put(USAGE, [(period, *span) for span in spans])


def read_sums(database: Database, by: By, since: float, now: float) -> list[Sum]:
    """What ended attempts have used since then, and what the others have up to now."""
    # At one moment, or an attempt that ends meanwhile would count twice or not at all.
    with database.snapshot() as query:
        sums = query(_SUMS[by], since, since, since)
        running = query("SELECT run, record FROM executors WHERE state IN ('starting', 'running')")
        runs = {
            run_id: database.decode(text, Run)
            for run_id in {run_id for run_id, _ in running}
            for (text,) in query("SELECT record FROM runs WHERE id = ?", run_id)
        }
    meter = Meter()
    for run_id, text in running:
        meter.add(runs[run_id], database.decode(text, Executor).attempts[-1], now)
    return [*sums, *(span.after(since, by) for span in meter.take())]


def count_rows(database: Database, period: int) -> int:
    return int(database.query("SELECT count(*) FROM usage WHERE period = ?", period)[0][0])


def fold_oldest(connection: Connection, period: int, count: int) -> None:
    """Moves so many rows into the next longer period, if there is one."""
    spans = [Span(*row[1:]) for row in connection.execute(_OLDEST, (period, count))]
    connection.delete(USAGE, [(period, s.ended, s.started, *s[2:6]) for s in spans])
    if period == EXACT:
        add_spans(connection, _widened(spans, HOUR), HOUR)
    elif period == HOUR:
        add_spans(connection, _widened((s._replace(application=OLDER) for s in spans), DAY), DAY)


def _widened(spans: Iterable[Span], period: int) -> Iterator[Span]:
    """Each in up to three parts that fill whole periods, so that every period keeps its sum."""

    def down(time: float) -> float:
        return math.floor(time / period) * period

    for span in spans:
        start, end = span.started, span.ended
        cuts = {time for time in (down(start) + period, down(end)) if start < time < end}
        for low, high in pairwise(sorted({start, end} | cuts)):
            part = (high - low) / (end - start)
            amounts = (span.gpu_seconds * part, span.cpu_seconds * part)
            yield Span(down(low), -down(-high), *span[2:6], *amounts)
