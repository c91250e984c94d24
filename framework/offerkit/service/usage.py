"""Usage in the database: adding to it, summing it, and keeping it within its limit.

A row is a `Span` and its `period`. Those of period 0 are exact. When there are too many, the oldest
are folded into hours; those into days, without their application; and those are deleted.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, get_args

from offerkit.model.queues import is_within
from offerkit.model.runs import Executor, Run
from offerkit.model.usage import By, Meter, Span, Sum
from offerkit.service.database import Connection, Database
from offerkit.service.tables import USAGE

PERIODS = EXACT, HOUR, DAY = 0, 3600, 86400
OLDER = "(older)"  # In place of an application's name.

_OLDEST = f"""SELECT {", ".join(USAGE.columns)} FROM usage WHERE period = ?
    ORDER BY {", ".join(USAGE.key)} LIMIT ?"""


def _part_after(parameter: int) -> str:
    """`Span.part_after` the time that this parameter has."""
    since = f"?{parameter}"
    return f"""CASE WHEN started >= {since} THEN 1 WHEN ended <= {since} THEN 0
        ELSE (ended - {since}) / (ended - started) END"""


_SUMS = {
    by: f"""SELECT {by}, model, sum(gpu_seconds * part), sum(cpu_seconds * part) FROM (
        SELECT *, {_part_after(1)} AS part FROM usage WHERE period IN {PERIODS} AND ended > ?1
    ) AS recent GROUP BY {by}, model"""
    for by in get_args(By)
}


def add_spans(connection: Connection, spans: Iterable[Span], period: int = EXACT) -> None:
    connection.put(USAGE, [(period, *span) for span in spans])


def read_sums(database: Database, by: By, since: float, now: float) -> list[Sum]:
    """What ended attempts have used since then, and what the others have up to now."""
    sums, running = _with_running(database, now, _SUMS[by], since)
    return [*sums, *(span.after(since, by) for span in running)]


def read_gpu_series(
    database: Database, queue: str, edges: Sequence[float], now: float
) -> dict[str, list[float]]:
    """By owner: the GPU-seconds of a queue, and of those in it, since each of some rising times."""
    sums = ", ".join(f"sum(gpu_seconds * {_part_after(n + 2)})" for n in range(len(edges)))
    sql = f"""SELECT owner, {sums} FROM usage WHERE period IN {PERIODS} AND ended > ?2
        AND gpu_seconds > 0 AND substr(queue || '.', 1, length(?1)) = ?1 GROUP BY owner"""
    rows, running = _with_running(database, now, sql, f"{queue}.", *edges)
    series = {owner: since for owner, *since in rows}
    for span in running:
        if span.gpu_seconds and is_within(span.queue, queue):
            since = series.setdefault(span.owner, [0.0] * len(edges))
            for place, edge in enumerate(edges):
                since[place] += span.gpu_seconds * span.part_after(edge)
    return series


def _with_running(
    database: Database, now: float, sql: str, *values: object
) -> tuple[list[Any], list[Span]]:
    """A query's rows, and what the attempts that are in none of them have used so far."""
    # At one moment, or an attempt that ends meanwhile would count twice or not at all.
    with database.snapshot() as query:
        rows = query(sql, *values)
        running = query("SELECT run, record FROM executors WHERE state IN ('starting', 'running')")
        runs = {
            run_id: database.decode(text, Run)
            for run_id in {run_id for run_id, _ in running}
            for (text,) in query("SELECT record FROM runs WHERE id = ?", run_id)
        }
    meter = Meter()
    for run_id, text in running:
        meter.add(runs[run_id], database.decode(text, Executor).attempts[-1], now)
    return rows, meter.take()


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
