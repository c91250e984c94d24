"""A simulation's results as one page that loads nothing."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count, takewhile
from typing import Any, NamedTuple

import jinja2

from offerkit.cli.simulation_report import (
    application_section,
    comparison,
    executor_name,
    job_sections,
    opening,
    remarks,
)
from offerkit.model.durations import show_duration
from offerkit.model.ports import merge_ranges

Data = dict[str, Any]

_MOST_NODES = 150
_MOST_BARS = 12_000
_TICKS = (1, 5, 15, 60, 300, 900, 1800, 3600, 2 * 3600, 6 * 3600, 86400, 7 * 86400, 30 * 86400)


class Bar(NamedTuple):
    left: float  # Percent of the duration, as is `width`.
    width: float
    lane: int
    lanes: int
    hue: int | None  # A reservation has none.
    title: str


class Timeline:
    """One node. Each GPU has a lane, and executors without one take the lanes below."""

    def __init__(
        self,
        placements: list[Data],
        reservations: list[Data],
        duration: float,
        hues: dict[str, int],
    ) -> None:
        self._hues = hues
        self._duration = duration
        self.lanes = max((max(p["gpus"], default=-1) + 1 for p in placements), default=0)
        self._busy_until: list[float] = []
        self.bars = [bar for placement in placements for bar in self._bars(placement)]
        self.lanes = max(self.lanes + len(self._busy_until), 1)
        for held in reservations:
            title = "reserved for {application}/{group}".format_map(held)
            self.bars.insert(0, self._bar(held, 0, self.lanes, None, title))

    def _bar(self, span: Data, lane: int, lanes: int, hue: int | None, title: str) -> Bar:
        start, end = max(span["start"], 0), span["end"]
        scale = 100 / self._duration if self._duration else 0
        width = 100 - start * scale if end is None else (end - start) * scale
        until = "" if end is None else f" to {show_duration(end)}"
        title = f"{title}, from {show_duration(start)}{until}"
        return Bar(
            round(min(start * scale, 99.7), 2), round(max(width, 0.3), 2), lane, lanes, hue, title
        )

    def _bars(self, placement: Data) -> Iterator[Bar]:
        hue = self._hues[placement["application"]]
        title = f"{executor_name(placement)}: {placement['state']}"
        for low, high in merge_ranges((device, device) for device in placement["gpus"]):
            yield self._bar(placement, low, high - low + 1, hue, title)
        if not placement["gpus"]:
            busy = self._busy_until
            lane = next((n for n, at in enumerate(busy) if at <= placement["start"]), len(busy))
            busy[lane : lane + 1] = [float("inf") if placement["end"] is None else placement["end"]]
            yield self._bar(placement, self.lanes + lane, 1, hue, title)


def _hues(result: Data) -> dict[str, int]:
    """Steps of the golden angle keep neighbours in time far apart in colour."""
    names = dict.fromkeys(placement["application"] for placement in result["placements"])
    return {name: (215 + 137 * place) % 360 for place, name in enumerate(names)}


def _timelines(result: Data) -> tuple[dict[str, Timeline], int]:
    """By node, and how many nodes are left out."""
    spans: dict[str, tuple[list[Data], list[Data]]] = defaultdict(lambda: ([], []))
    for place, key in enumerate(("placements", "reservations")):
        for span in result[key]:
            spans[span["node"]][place].append(span)
    timelines, bars, hues = {}, 0, _hues(result)
    for node in sorted(spans)[:_MOST_NODES]:
        if bars < _MOST_BARS:
            timelines[node] = Timeline(*spans[node], result["summary"]["duration"], hues)
            bars += len(timelines[node].bars)
    return timelines, len(spans) - len(timelines)


def _ticks(duration: float) -> list[tuple[float, str]]:
    step = next((step for step in _TICKS if duration / step <= 8), duration / 8)
    times = takewhile(lambda time: time <= duration * 0.96, count(0, step))
    return [(round(100 * time / (duration or 1), 2), show_duration(time)) for time in times]


def _points(shares: list[float]) -> str:
    width = 100 / len(shares)
    corners = ((n + side, share) for n, share in enumerate(shares) for side in (0, 1))
    return " ".join(f"{n * width:.1f},{100 - 100 * min(share, 1):.1f}" for n, share in corners)


def html_report(title: str, results: dict[str, Data]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("offerkit", "pages"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html").render(
        title=title,
        results=results,
        comparison=comparison(results),
        opening=opening,
        remarks=remarks,
        sections=lambda result: [application_section(result), *job_sections(result["summary"])],
        timelines=_timelines,
        hues=_hues,
        ticks=_ticks,
        points=_points,
    )
