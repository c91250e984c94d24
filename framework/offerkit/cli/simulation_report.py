"""A simulation's results, for people."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from offerkit.cli.output import devices_header, ports, printable, table
from offerkit.model.durations import show_bound, show_duration
from offerkit.model.explanations import counted
from offerkit.model.phrases import show_devices
from offerkit.simulation.hindsight import show_time
from offerkit.simulation.waits import SIZES

Data = dict[str, Any]

_MOST_ROWS = 30
_FIGURES = ("mean", "median", "p99", "max")


class Section(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    most: int | None = _MOST_ROWS


def opening(summary: Data) -> str:
    states = ", ".join(f"{n:,} {state}" for state, n in summary["applications"].items() if n)
    return (
        f"Placed {summary['placed']:,} of {counted(summary['executors'], 'executor')} on "
        f"{counted(summary['nodes'], 'node')} in {show_duration(summary['duration'])} of virtual "
        f"time.\nApplications: {states or 'none'}."
    )


def remarks(summary: Data) -> list[str]:
    """What a reader must know to trust the figures."""
    jobs, said = summary["jobs"], list(summary["notes"])
    if later := summary["not_submitted"]:
        said.append(f"Not yet submitted at the end, and left out: {counted(later, 'job')}.")
    if summary["services_go_on"]:
        said.append("It ended with only services left to start again; --until runs it for longer.")
    if held := summary["never_eligible"]:
        said.append(f"Left out of the waits, as `after` was never met: {counted(held, 'job')}.")
    if never := jobs["never_started"]:
        said.append(f"{counted(never, 'job')} never started in the simulation.")
    if again := jobs["waiting_again"]:
        said.append(f"{counted(again, 'job')} had yet to start again at the end.")
    if never or again or summary["wait"]["never_started"]:
        end = summary["waits_until"]
        counts = f"count up to {show_duration(end)}" if end else "have no length, as no time passed"
        said.append(f"Waits that had not ended {counts}; + marks the figures with any.")
    return said


def common_remarks(results: dict[str, Data]) -> list[str]:
    first, *rest = (remarks(result["summary"]) for result in results.values())
    return [line for line in first if all(line in said for said in rest)]


def text_report(result: Data) -> str:
    summary = result["summary"]
    explanations = (explanation["text"] for explanation in summary["explanations"])
    top = "\n".join([opening(summary), *map(printable, remarks(summary))])
    return "\n\n".join([top, *map(_section, _sections(result)), *explanations])


def comparison_report(results: dict[str, Data], explained: bool) -> str:
    """The table, what holds for every column, and then what holds for each."""
    common = common_remarks(results)
    parts = [table(*comparison(results), upper=False), "\n".join(map(printable, common))]
    for name, result in results.items():
        own = [printable(line) for line in remarks(result["summary"]) if line not in common]
        own += (each["text"] for each in result["summary"]["explanations"] if explained)
        parts.append("\n".join([f"With {printable(name)}:", *own]) if own else "")
    return "\n\n".join(filter(None, parts))


def comparison(
    results: dict[str, Data], by_kind: bool = True
) -> tuple[list[str], list[list[str | None]]]:
    """A header and rows, with a column for each result. `by_kind` adds each queue and size."""
    summaries = [result["summary"] for result in results.values()]
    # Every column has the same rows, in the same order.
    sizes = [size for size in SIZES if any(size in each["jobs_by_size"] for each in summaries)]
    queues = sorted({queue for each in summaries for queue in each["jobs_by_queue"]})
    resources = sorted({name for each in summaries for name in each["utilisation"]})
    if not by_kind:
        sizes, queues = [], []
    columns = [dict(_figures(result, sizes, queues, resources)) for result in results.values()]
    return ["figure", *results], [[name, *(c[name] for c in columns)] for name in columns[0]]


def _figures(
    result: Data, sizes: list[str], queues: list[str], resources: list[str]
) -> Iterator[tuple[str, str | None]]:
    summary = result["summary"]
    yield "executors placed", f"{summary['placed']:,}"
    yield "executors still waiting", f"{sum(ask['count'] for ask in result['pending']):,}"
    yield "applications failed", f"{summary['applications']['failed']:,}"
    yield "duration", show_duration(summary["duration"])
    kinds = {"all": summary["jobs"]} | {size: summary["jobs_by_size"].get(size) for size in sizes}
    kinds |= {f"queue {queue}": summary["jobs_by_queue"].get(queue) for queue in queues}
    for kind, jobs in kinds.items():
        yield f"wait, {kind}: mean / max", jobs and " / ".join(_job_waits(jobs, ("mean", "max")))
    for kind, jobs in kinds.items():
        counts = jobs and "{count:,} / {never_started:,}".format_map(jobs)
        yield f"jobs, {kind}: submitted / never started", counts
    for kind, jobs in kinds.items():
        hours = jobs and f"{_hours(jobs['gpu_hours'])} / {_hours(jobs['lost_gpu_hours'])}"
        yield f"GPU-hours, {kind}: used / lost to evictions", hours
    for name in resources:
        shares = summary["utilisation"].get(name)
        in_use = shares and "{mean:.1%} / {end:.1%}".format_map(shares)
        yield f"{name} in use: mean / at the end", in_use
    yield (
        "stranded GPUs: mean / at the end",
        "{mean:,.1f} / {end:,.1f}".format_map(summary["stranded_gpus"]),
    )
    yield "evictions", f"{summary['evictions']:,}"


def _section(section: Section) -> str:
    title, header, rows, most = section
    if not rows:
        return f"{title}: none"
    hidden = len(rows) - len(shown := rows[:most])
    more = f"\n... and {hidden:,} more; --json lists them all" if hidden else ""
    return f"{title}\n{table(header, shown)}{more}"


def _time(seconds: float | None) -> str | None:
    return None if seconds is None else show_time(seconds)


def _hours(hours: float) -> str:
    return f"{hours:,.2f}" if 0 < hours < 1 else f"{hours:,.1f}"


def _waits(waits: Data, figures: Sequence[str], not_ended: int) -> list[str]:
    if not_ended and not waits["max"]:  # No time has passed, and 0s would look like the best.
        return ["unknown"] * len(figures)
    if not_ended:
        return [f"{show_duration(waits[figure])}+" for figure in figures]
    return [(show_bound if name == "max" else show_duration)(waits[name]) for name in figures]


def _job_waits(jobs: Data, figures: Sequence[str]) -> list[str]:
    return _waits(jobs["wait"], figures, jobs["never_started"] + jobs["waiting_again"])


def job_sections(summary: Data) -> Iterator[Section]:
    header = ["jobs", "never started", "mean wait", *_FIGURES[1:], "gpu-hours", "lost to evictions"]
    for kind in ("queue", "size"):
        rows = [
            [
                name,
                f"{jobs['count']:,}",
                f"{jobs['never_started']:,}",
                *_job_waits(jobs, _FIGURES),
                _hours(jobs["gpu_hours"]),
                _hours(jobs["lost_gpu_hours"]),
            ]
            for name, jobs in [*summary[f"jobs_by_{kind}"].items(), ("all", summary["jobs"])]
            if jobs["count"]
        ]
        yield Section(f"Jobs by {kind}", [kind, *header], rows, None)


def application_section(result: Data) -> Section:
    """Those that failed or were killed come first, as only so many are shown."""
    listed = sorted(result["applications"], key=lambda a: a["state"] not in ("failed", "killed"))
    header = ["application", "state", "start", "end", "executors", "reason"]
    return Section("Applications", header, _first_rows(_application, listed))


def _application(application: Data) -> list[object]:
    return [
        application["application"],
        application["state"],
        _time(application["start"]),
        _time(application["end"]),
        ", ".join(f"{count:,} {state}" for state, count in application["counts"].items()),
        application["reason"],
    ]


def _sections(result: Data) -> Iterator[Section]:
    summary, given = result["summary"], devices_header(result["placements"])
    yield application_section(result)
    yield Section(
        "Placements",
        ["executor", "node", given, "ports", "waited", "start", "end", "state"],
        _first_rows(_placement, result["placements"]),
    )
    yield from job_sections(summary)
    yield Section(
        "Waits for a first start",
        ["gpus", "executors", "never started", *_FIGURES],
        [
            [
                gpus,
                wait["count"],
                wait["never_started"],
                *_waits(wait, _FIGURES, wait["never_started"]),
            ]
            for gpus, wait in [*summary["wait_by_gpus"].items(), ("all", summary["wait"])]
            if wait["count"]
        ],
    )
    yield Section(
        "Utilisation",
        ["resource", "mean", "peak", "at the end"],
        [
            [name, *(f"{shares[key]:.1%}" for key in ("mean", "peak", "end"))]
            for name, shares in summary["utilisation"].items()
        ],
    )
    yield Section(
        "Reservations",
        ["ask", "node", "score", "start", "end", "outcome"],
        _first_rows(_reservation, result["reservations"]),
    )
    yield Section("Declined offers", ["reason", "count"], list(result["declines"].items()))
    yield Section(
        "Still waiting",
        ["ask", "executors", "why"],
        [[f"{p['application']}/{p['group']}", p["count"], p["reason"]] for p in result["pending"]],
    )


def _first_rows(row: Callable[[Data], list[object]], items: list[Data]) -> list[list[object]]:
    """The rest are only counted, so they are left empty."""
    return [row(item) if place < _MOST_ROWS else [] for place, item in enumerate(items)]


def executor_name(placement: Data) -> str:
    return placement["workload"] or "{application}/{group}/{index}".format_map(placement)


def _placement(placement: Data) -> list[object]:
    return [
        executor_name(placement),
        placement["node"],
        show_devices(placement),
        ports(placement["ports"]),
        None if placement["attempt"] else _time(placement["start"] - placement["eligible"]),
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
