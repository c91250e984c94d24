"""A simulation's results as one page that loads nothing."""

from collections.abc import Iterator, Sequence
from functools import cache
from string import ascii_uppercase
from typing import Any, NamedTuple

import jinja2

from offerkit.cli.output import printable
from offerkit.cli.report import axis, differences, drawing
from offerkit.cli.report.names import natural, without_folders, words
from offerkit.cli.report.timelines import COLOURS, Timelines, kinds_in
from offerkit.cli.simulation_report import (
    Section,
    application_section,
    common_remarks,
    comparison,
    job_sections,
    opening,
    remarks,
)
from offerkit.model.durations import show_duration
from offerkit.model.resources import CPU, GPU, MEMORY
from offerkit.simulation.simulate import Case
from offerkit.simulation.waits import SIZES

Data = dict[str, Any]


class Run(NamedTuple):
    letter: str  # It stands for the run where its title has no room.
    title: str
    short_title: str
    result: Data


def html_report(title: str, cases: dict[str, Case]) -> str:
    """The page for these cases, which are given by their titles."""
    results, listed = {name: case.result for name, case in cases.items()}, list(cases.values())
    summaries = [result["summary"] for result in results.values()]
    titles = enumerate(zip(cases, without_folders(list(cases)), strict=True))
    return _template().render(
        title=title,
        runs=[Run(_letter(n), name, short, results[name]) for n, (name, short) in titles],
        figures=comparison(results, by_kind=False)[1],
        settings=differences.settings_rows([case.settings.core for case in listed]),
        withheld=differences.withheld_keys([case.settings for case in listed]),
        clusters=differences.cluster_rows([case.start for case in listed]),
        same_nodes=all(case.start.nodes == listed[0].start.nodes for case in listed),
        has_others=any(case.start.state and case.start.state.others for case in listed),
        jobs=list(zip(*map(job_sections, summaries), strict=True)),
        side_by_side=_side_by_side,
        curves=_curve_styles(summaries),
        timelines=Timelines(listed),
        kinds_in=kinds_in,
        opening=opening,
        remarks=remarks,
        common_remarks=common_remarks(results),
        applications=application_section,
        COLOURS=COLOURS,
        WIDTH=axis.WIDTH,
        PIXEL=drawing.PIXEL,
    )


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("offerkit", "pages"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        words=words, printable=printable, path=drawing.path, duration=show_duration
    )
    return environment.get_template("report.html")


def _letter(number: int) -> str:
    rounds, place = divmod(number, len(ascii_uppercase))
    return f"{ascii_uppercase[place]}{rounds or ''}"


def _side_by_side(sections: Sequence[Section]) -> Iterator[tuple[str, list[tuple[object, ...]]]]:
    """For each queue or size in the runs' sections, its figures with a column for each run."""
    kind, *figures = sections[0].header
    # The last row is that of all jobs, and a queue may have the same name.
    columns = [{str(row[0]): row[1:] for row in section.rows[:-1]} for section in sections]
    names = {name for column in columns for name in column}
    for name in sorted(names, key=natural if kind == "queue" else list(SIZES).index):
        cells = (column.get(name, [None] * len(figures)) for column in columns)
        yield name, list(zip(figures, *cells, strict=True))
    if names:
        cells = (each.rows[-1][1:] if each.rows else [None] * len(figures) for each in sections)
        yield "all jobs", list(zip(figures, *cells, strict=True))


def _curve_styles(summaries: Sequence[Data]) -> dict[str, str]:
    """The classes of each resource that some run has. The usual three never change theirs."""
    names = {name for summary in summaries for name in summary["utilisation_over_time"]}
    order = (GPU, CPU, MEMORY, *sorted(names - {GPU, CPU, MEMORY}))
    return {name: f"r{n % 5} d{n % 4}" for n, name in enumerate(order) if name in names}
