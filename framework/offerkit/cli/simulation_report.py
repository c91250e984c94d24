"""A simulation's results, for people."""

from collections.abc import Iterator, Sequence
from typing import Any

from offerkit.cli.output import ports, ranges, table
from offerkit.model.durations import show_duration
from offerkit.model.explanations import counted

Data = dict[str, Any]

_MOST_ROWS = 30


def opening(summary: Data) -> str:
    states = ", ".join(f"{n:,} {state}" for state, n in summary["applications"].items() if n)
    return (
        f"Placed {summary['placed']:,} of {counted(summary['executors'], 'executor')} on "
        f"{counted(summary['nodes'], 'node')} in {show_duration(summary['duration'])} of virtual "
        f"time.\nApplications: {states or 'none'}."
    )


def text_report(result: Data) -> str:
    sections = (_section(*section) for section in _sections(result))
    explanations = (explanation["text"] for explanation in result["summary"]["explanations"])
    return "\n\n".join([opening(result["summary"]), *sections, *explanations])


def comparison(results: dict[str, Data]) -> tuple[list[str], list[list[str | None]]]:
    """A header and rows, with a column for each result."""
    columns = [dict(_figures(result)) for result in results.values()]
    names = dict.fromkeys(
        name for column in sorted(columns, key=len, reverse=True) for name in column
    )
    return ["figure", *results], [[name, *(c.get(name) for c in columns)] for name in names]


def _figures(result: Data) -> Iterator[tuple[str, str]]:
    summary = result["summary"]
    yield "executors placed", f"{summary['placed']:,}"
    yield "executors still waiting", f"{sum(ask['count'] for ask in result['pending']):,}"
    yield "duration", show_duration(summary["duration"])
    for size, wait in summary["wait_by_size"].items():
        yield f"wait, {size}: mean / max", f"{_time(wait['mean'])} / {_time(wait['max'])}"
    for name, shares in summary["utilisation"].items():
        yield f"{name} in use: mean / at the end", f"{shares['mean']:.1%} / {shares['end']:.1%}"
    yield (
        "stranded GPUs: mean / at the end",
        "{mean:,.1f} / {end:,.1f}".format_map(summary["stranded_gpus"]),
    )
    yield "evictions", f"{summary['evictions']:,}"


def _section(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    if not rows:
        return f"{title}: none"
    hidden = len(rows) - _MOST_ROWS
    more = f"\n... and {hidden:,} more; --json lists them all" if hidden > 0 else ""
    return f"{title}\n{table(header, rows[:_MOST_ROWS])}{more}"


def _time(seconds: float | None) -> str | None:
    """A time before a snapshot is negative."""
    return None if seconds is None else "-" * (seconds < 0) + show_duration(abs(seconds))


def _sections(result: Data) -> Iterator[tuple[str, Sequence[str], Sequence[Sequence[object]]]]:
    summary = result["summary"]
    yield (
        "Placements",
        ["executor", "node", "gpus", "ports", "waited", "start", "end", "state"],
        [_placement(placement) for placement in result["placements"]],
    )
    figures = ["mean", "median", "p99", "max"]
    yield (
        "Waits for a first start",
        ["gpus", "executors", *figures],
        [
            [gpus, wait["count"], *(_time(wait[figure]) for figure in figures)]
            for gpus, wait in [*summary["wait_by_gpus"].items(), ("all", summary["wait"])]
            if wait["count"]
        ],
    )
    yield (
        "Utilisation",
        ["resource", "mean", "peak", "at the end"],
        [
            [name, *(f"{shares[key]:.1%}" for key in ("mean", "peak", "end"))]
            for name, shares in summary["utilisation"].items()
        ],
    )
    yield (
        "Reservations",
        ["ask", "node", "score", "start", "end", "outcome"],
        [_reservation(reservation) for reservation in result["reservations"]],
    )
    yield "Declined offers", ["reason", "count"], list(result["declines"].items())
    yield (
        "Still waiting",
        ["ask", "executors", "why"],
        [[f"{p['application']}/{p['group']}", p["count"], p["reason"]] for p in result["pending"]],
    )


def executor_name(placement: Data) -> str:
    return placement["workload"] or "{application}/{group}/{index}".format_map(placement)


def _placement(placement: Data) -> list[object]:
    return [
        executor_name(placement),
        placement["node"],
        ranges(placement["gpus"]),
        ports(placement["ports"]),
        None if placement["attempt"] else _time(placement["start"] - placement["submitted"]),
        _time(placement["start"]),
        _time(placement["end"]),
        placement["state"] + (f" ({placement['reason']})" if placement["reason"] else ""),
    ]


def _reservation(reservation: Data) -> list[object]:
    return [
        "{application}/{group}".format_map(reservation),
        reservation["node"],
        f"{reservation['score']:.2f}",
        _time(reservation["start"]),
        _time(reservation["end"]),
        reservation["outcome"],
    ]
