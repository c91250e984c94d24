"""The outlines of a report's bars and curves, as SVG paths."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from offerkit.cli.report.axis import WIDTH, Axis
from offerkit.cli.report.stacking import Share, merged, stack
from offerkit.cli.simulation_report import executor_name
from offerkit.model.phrases import show_devices
from offerkit.model.resources import CPU, GPU, MILLI, say_amount
from offerkit.simulation.hindsight import show_time
from offerkit.simulation.occupancy import PARTS, Band, Use

Data = dict[str, Any]

PIXEL = 100  # In a drawing's units of height.
MOST_STEPS = 1000  # Across the axis, for merged bars. Each is about a pixel.

# Heights in pixels.
_WHOLE_LANE, _SHARED_LANE, _LEAST_LANE = 8, 20, 2
_TALLEST = 360  # The lanes of a node with very many GPUs are thinner.
_OTHER_BAND, _RESERVED = 24, 3
_EDGED = (WIDTH // 100, 3 * PIXEL)  # An edge would hide much of a smaller bar.


class Box(NamedTuple):
    left: int
    right: int
    top: int
    bottom: int


class Bar(NamedTuple):
    kind: str  # Its classes in report.css.
    title: str
    boxes: list[Box]


class Drawing(NamedTuple):
    kind: str
    subject: str
    labels: list[str]  # One for each lane, or one for all.
    height: int
    lanes: list[Box]
    bars: list[Bar]


def path(boxes: Iterable[Box]) -> str:
    return "".join(
        f"M{left} {top}h{right - left}v{bottom - top}H{left}z" for left, right, top, bottom in boxes
    )


class Scale(NamedTuple):
    """One run on the axis."""

    axis: Axis
    duration: float
    drawn_until: float  # Later than its end, if something goes on.

    def x(self, time: float) -> int:
        return self.axis.x(min(max(time, 0), self.drawn_until))

    def curve(self, means: Sequence[float], at_end: float) -> str:
        """Steps for the means over equal parts of the run, on a height of 1,000."""
        steps = [(self.duration * n / len(means), mean) for n, mean in enumerate(means, 1)]
        steps += [(self.drawn_until, at_end)] * (self.drawn_until > self.duration)
        ends: list[tuple[int, int]] = []
        for time, share in steps:
            y = round(1000 * (1 - min(share, 1)))
            if ends and ends[-1][0] == y:
                ends.pop()
            ends.append((y, self.x(time)))
        return f"M0 {ends[0][0]}" + "".join(f"V{y}H{x}" for y, x in ends)


class _Item(NamedTuple):
    """A use, and the bar that it goes into. Those without one are merged."""

    use: Use
    bar: Bar | None


class Pen(NamedTuple):
    """Draws the nodes of one run."""

    scale: Scale
    placements: list[Data]
    colours: dict[str, int]
    shortest: float  # That gets a bar of its own.
    steps: int  # In which the rest are merged.

    def band(self, band: Band, has_shares: bool) -> Drawing:
        """With `has_shares`, a GPU's lane is tall enough to tell parts of it apart."""
        is_gpu = band.resource in (GPU, PARTS)
        tracks = _gpu_tracks(band, has_shares) if is_gpu else [(0, _OTHER_BAND * PIXEL)]
        height = tracks[-1][1]
        items = [_Item(use, self._bar(use, band.resource)) for use in band.uses]
        rest = Bar("merged", "several executors, as their mean", [])
        lanes = tracks if band.resource == GPU else [(0, height)]
        bars = list(map(_edged, self._fill(items, rest, lanes, band.capacity, self.steps)))
        boxes = [Box(0, self.scale.x(math.inf), *track) for track in tracks]
        kind, labels = "gpus" if is_gpu else "no-gpu", _labels(band, tracks[0][1])
        return Drawing(kind, band.resource, labels, height, boxes, bars)

    def reservations(self, reservations: list[Data]) -> Drawing:
        items = []
        for held in reservations:
            end = math.inf if held["end"] is None else held["end"]
            use = Use(max(held["start"], 0), end, None, {0: MILLI})
            title = "reserved for {application}/{group}".format_map(held) + f", {_when(held)}"
            items.append(_Item(use, None if self._is_brief(use) else Bar("held", title, [])))
        rest, height = Bar("held", "several reservations, as their mean", []), _RESERVED * PIXEL
        bars = self._fill(items, rest, [(0, height)], MILLI, MOST_STEPS)
        return Drawing("reserved", "reservations", ["reserved"], height, [], bars)

    def _is_brief(self, use: Use) -> bool:
        return min(use.end, self.scale.duration) - use.start < self.shortest

    def _bar(self, use: Use, resource: str) -> Bar | None:
        amount = say_amount(GPU if resource == PARTS else resource, sum(use.amounts.values()))
        if use.placement is None:
            return Bar("others", f"others use {amount}", [])
        if use.incidental or self._is_brief(use):
            return None
        placed = self.placements[use.placement]
        if use.sharers > 1:
            amount = f"one of {use.sharers} users of a claim"
        if resource in (GPU, PARTS) and (where := show_devices(placed | {"gpu": 0})):
            amount += f" on {where}" if placed["devices"] else f" on GPU {where}"
        title = f"{executor_name(placed)}: {amount}, {placed['state']}, {_when(placed)}"
        return Bar(f"c{self.colours[placed['application']]}", title, [])

    def _fill(
        self, items: list[_Item], rest: Bar, lanes: list[tuple[int, int]], capacity: int, steps: int
    ) -> list[Bar]:
        """Gives the bars their boxes, and returns those that have any."""
        own: dict[int, list[tuple[Share, Bar]]] = defaultdict(list)
        small: dict[int, list[Share]] = defaultdict(list)
        for use, bar in items:
            left, right = self.scale.x(use.start), self.scale.x(use.end)
            for lane, amount in use.amounts.items() if left < right else ():
                if bar:
                    own[lane].append((Share(left, right, amount), bar))
                else:
                    small[lane].append(Share(left, right, amount))
        for lane, (top, bottom) in enumerate(lanes):
            means = merged(small[lane], [share for share, _ in own[lane]], WIDTH // steps)
            pairs = [*own[lane], *((share, rest) for share in means)]
            places = stack([share for share, _ in pairs], capacity)
            for (share, bar), stretches in zip(pairs, places, strict=True):
                bar.boxes.extend(_boxes(share, stretches, bottom, (bottom - top) / capacity))
        return [bar for bar in (rest, *(bar for _, bar in items)) if bar and bar.boxes]


def _boxes(
    share: Share, stretches: list[tuple[int, int]], floor: int, scale: float
) -> Iterator[Box]:
    for low, high in stretches:
        top, bottom = floor - round(high * scale), floor - round(low * scale)
        if top < bottom:
            yield Box(share.start, share.end, top, bottom)


def _gpu_tracks(band: Band, has_shares: bool) -> list[tuple[int, int]]:
    """The top and bottom of each GPU's lane. Parts get one for each GPU that they add up to."""
    gpus = band.lanes * band.capacity / MILLI
    tallest = _SHARED_LANE if has_shares else _WHOLE_LANE
    lane = PIXEL * max(min(tallest, int(_TALLEST / gpus)), _LEAST_LANE)
    if band.resource == GPU:
        # The gap between tall lanes must not look like that between two shares.
        pitch = lane + PIXEL * (3 if lane > _WHOLE_LANE * PIXEL else 1)
        return [(n * pitch, n * pitch + lane) for n in range(band.lanes)]
    height = round(gpus * lane)
    floors = reversed(range(height, 0, -lane))
    return [(floor - lane + PIXEL if floor > lane else 0, floor) for floor in floors]


def _labels(band: Band, lane_height: int) -> list[str]:
    if band.resource != GPU:
        return ["CPU" if band.resource == CPU else band.resource.rpartition("/")[2]]
    if lane_height > _WHOLE_LANE * PIXEL or band.lanes == 1:
        return [f"GPU {lane}" for lane in range(band.lanes)]
    return [f"GPUs 0\N{EN DASH}{band.lanes - 1}"]


def _edged(bar: Bar) -> Bar:
    """An edge parts it from neighbours of the same colour."""
    wide, high = _EDGED
    is_large = all(b.right - b.left >= wide and b.bottom - b.top >= high for b in bar.boxes)
    return bar._replace(kind=f"{bar.kind} edged") if is_large and bar.kind != "merged" else bar


def _when(span: Data) -> str:
    until = "on" if span["end"] is None else f"to {show_time(span['end'])}"
    return f"from {show_time(span['start'])} {until}"
