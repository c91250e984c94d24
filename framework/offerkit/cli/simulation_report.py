"""A simulation's results, for people."""

from collections.abc import Iterator, Sequence
from typing import Any

from offerkit.cli.output import ports, ranges, table
from offerkit.model.durations import show_duration

Data = dict[str, Any]

_MOST_ROWS = 30


def report(result: Data) -> str:
    summary = result["summary"]
    states = ", ".join(f"{n:,} {state}" for state, n in summary["applications"].items() if n)
    opening = (
        f"Placed {summary['placed']:,} of {summary['executors']:,} executors on "
        f"{summary['nodes']:,} nodes in {show_duration(summary['duration'])} of virtual time.\n"
        f"Applications: {states}."
    )
    return "\n\n".join([opening, *(_section(*section) for section in _sections(result))])


def _section(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    if not rows:
        return f"{title}: none"
    hidden = len(rows) - _MOST_ROWS
    more = f"\n... and {hidden:,} more; --json lists them all" if hidden > 0 else ""
    return f"{title}\n{table(header, rows[:_MOST_ROWS])}{more}"


def _time(seconds: float | None) -> str | None:
    return None if seconds is None else show_duration(seconds)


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


def _placement(placement: Data) -> list[object]:
    return [
        "{application}/{group}/{index}".format_map(placement),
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
