"""Which nodes and executors a report draws, and in what colours. All runs share each choice."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from offerkit.cli.report.axis import Axis, round_times
from offerkit.cli.report.differences import gpu_model
from offerkit.cli.report.drawing import MOST_STEPS, Drawing, Pen, Scale
from offerkit.cli.report.names import natural
from offerkit.model.device_use import counted_total
from offerkit.model.explanations import counted
from offerkit.model.nodes import Node
from offerkit.model.resources import GPU, MILLI, say_amount
from offerkit.simulation.occupancy import PARTS, Band, Occupancy, Use
from offerkit.simulation.simulate import Case

COLOURS = 24  # As in report.css.
MOST_NODES = 150  # That one run chooses.
MOST_BARS = 16_000  # On the page.

_MOST_MEANS = 120_000  # Steps of merged bars on the page, divided among the lanes.
_LEAST_STEPS = 25


class NodeRow(NamedTuple):
    name: str
    about: str
    drawings: list[Drawing]


class Absent(NamedTuple):
    """Neighbouring nodes that only other runs have."""

    names: list[str]


class _Run:
    def __init__(self, case: Case) -> None:
        self.result, start = case.result, case.start
        self.duration: float = case.result["summary"]["duration"]
        self.nodes = {node.name: node for node in start.nodes}
        equivalents = start.settings.gpu_equivalents
        self.gpus = {n.name: counted_total(n, equivalents).get(GPU, 0) for n in start.nodes}
        others = start.state.others if start.state else {}
        self.occupancy = Occupancy(case.history, others)
        self.bands: dict[str, list[Band]] = {}  # Of the nodes that are drawn.
        self.reservations: dict[str, list[dict[str, Any]]] = defaultdict(list)
        for each in case.result["reservations"]:
            self.reservations[each["node"]].append(each)
        spans = (*case.result["placements"], *case.result["reservations"])
        self.goes_on = not self.duration or any(span["end"] is None for span in spans)

    def uses(self) -> Iterator[Use]:
        return (use for bands in self.bands.values() for band in bands for use in band.uses)

    def lengths(self) -> Iterator[float]:
        """Of all that could have a bar of its own."""
        for use in self.uses():
            if use.placement is not None and not use.incidental:
                yield min(use.end, self.duration) - use.start
        for held in (held for node in self.bands for held in self.reservations[node]):
            yield (self.duration if held["end"] is None else held["end"]) - max(held["start"], 0)


class Timelines:
    def __init__(self, cases: Sequence[Case]) -> None:
        self._runs = runs = [_Run(case) for case in cases]
        self.axis = Axis([run.duration for run in runs], any(run.goes_on for run in runs))
        self._names = _chosen_nodes(runs)
        for run in runs:
            own = (run.nodes[name] for name in self._names if name in run.nodes)
            run.bands = {node.name: run.occupancy.bands(node) for node in own}
        self.colours = _colours(runs)
        bands = [(name, band) for run in runs for name in run.bands for band in run.bands[name]]
        self._with_shares = {name for name, band in bands if _has_shares(band)}
        # Shorter executors are merged, or a long history would make a page that nobody can open.
        lengths = sorted((length for run in runs for length in run.lengths()), reverse=True)
        too_short = lengths[MOST_BARS] if lengths[MOST_BARS:] else None
        self.shortest = 0 if too_short is None else next(t for t in round_times() if t > too_short)
        lanes = sum(band.lanes for _, band in bands if band.uses)
        self._steps = min(max(_MOST_MEANS // (lanes or 1), _LEAST_STEPS), MOST_STEPS)

    def scale(self, number: int) -> Scale:
        run = self._runs[number]
        return Scale(self.axis, run.duration, run.duration + self.axis.tail * run.goes_on)

    def rows(self, number: int) -> list[NodeRow | Absent]:
        """The nodes of one run."""
        run, rows = self._runs[number], list[NodeRow | Absent]()
        placements = run.result["placements"]
        pen = Pen(self.scale(number), placements, self.colours, self.shortest, self._steps)
        for is_here, names in groupby(self._names, run.nodes.__contains__):
            if is_here:
                rows += (self._row(run, run.nodes[name], pen) for name in names)
            else:
                rows.append(Absent(list(names)))
        return rows

    def _row(self, run: _Run, node: Node, pen: Pen) -> NodeRow:
        bands, held = run.bands[node.name], run.reservations[node.name]
        drawings = [pen.reservations(held)] if held else []
        drawings += (pen.band(band, node.name in self._with_shares) for band in bands)
        return NodeRow(node.name, _about(node, bands, run.duration), drawings)

    def left_out(self, number: int) -> str:
        """A sentence on the nodes of one run that are not drawn, if there are any."""
        run = self._runs[number]
        if not (names := run.nodes.keys() - run.bands.keys()):
            return ""
        gpus = sum(run.gpus[name] for name in names)
        return (
            f"Not drawn: {counted(len(names), 'more node')} with "
            f"{say_amount(GPU, gpus) if gpus else 'no GPU'}, of which "
            f"{sum(map(run.occupancy.had_work, names)):,} had work."
        )


def kinds_in(rows: Sequence[NodeRow | Absent]) -> set[str]:
    """The classes of all drawings and bars, for a legend of only those."""
    drawings = [each for row in rows if isinstance(row, NodeRow) for each in row.drawings]
    kinds = {each.kind for each in drawings} | {bar.kind for each in drawings for bar in each.bars}
    return {name for kind in kinds for name in kind.split()}


def _chosen_nodes(runs: Sequence[_Run]) -> list[str]:
    """The first of each run, GPU nodes before the rest. What one run keeps, all do."""
    with_gpus = {name for run in runs for name, amount in run.gpus.items() if amount}
    names = {name for run in runs for name in run.nodes}
    ordered = sorted(names, key=lambda name: (name not in with_gpus, natural(name)))
    kept = {name for run in runs for name in [n for n in ordered if n in run.nodes][:MOST_NODES]}
    return [name for name in ordered if name in kept]


def _colours(runs: Sequence[_Run]) -> dict[str, int]:
    """For each application that some run draws. They go round in the order of submission."""
    drawn = {
        run.result["placements"][use.placement]["application"]
        for run in runs
        for use in run.uses()
        if use.placement is not None
    }
    names = dict.fromkeys(
        each["application"] for run in runs for each in run.result["applications"]
    )
    return {name: n % COLOURS for n, name in enumerate(name for name in names if name in drawn)}


def _has_shares(band: Band) -> bool:
    amounts = (amount for use in band.uses for amount in use.amounts.values())
    return band.resource == PARTS or (band.resource == GPU and any(n < MILLI for n in amounts))


def _about(node: Node, bands: list[Band], duration: float) -> str:
    """Its size, and the mean use of it that the run's figures count."""
    measured = [band for band in bands if band.resource in (GPU, PARTS)] or bands[:1]
    if not measured:
        return "no resources"
    resource = GPU if measured[0].resource == PARTS else measured[0].resource
    total = sum(band.lanes * band.capacity for band in measured)
    used = math.fsum(
        sum(use.amounts.values())
        * ((min(use.end, duration) - use.start) / duration if duration else 1)
        for band in measured
        for use in band.uses
        if use.placement is not None
    )
    has_others = any(use.placement is None for band in measured for use in band.uses)
    said = (
        "" if resource == GPU else "no GPU",
        say_amount(resource, total),
        gpu_model(node) if resource == GPU else "",
        "" if node.schedulable else "unschedulable",
        f"mean use {used / total:.1%}" + " beside that of others" * has_others,
    )
    return ", ".join(filter(None, said))
