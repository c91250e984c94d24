"""What an application waited for and who held its room, told after the simulation."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from offerkit.model.durations import show_duration
from offerkit.model.errors import listed
from offerkit.model.explanations import counted
from offerkit.model.runs import ENDINGS, ExecutorState, Run
from offerkit.simulation.history import History, Placement, ready_since
from offerkit.simulation.waits import seconds, start_of
from offerkit.simulation.watching import Watch

Data = dict[str, Any]

_MOST_LISTED = 5
_listed = partial(listed, most=_MOST_LISTED)


def show_time(time: float) -> str:
    """A time before a snapshot is negative."""
    return "-" * (time < 0) + show_duration(abs(time))


class Hindsight:
    def __init__(
        self,
        history: History,
        watch: Watch,
        run: Run,
        placements: Sequence[Placement],
        nearest: Iterable[str],
    ) -> None:
        """`nearest` has the nodes that come closest for what still waits."""
        self._history, self._watch, self._run, self._own = history, watch, run, placements
        self._start = start_of(placements)
        self._since = since = ready_since(run, self._start)
        late = [each.attempt.node for each in placements if each.attempt.start > since]
        self._nodes = sorted({*late, *nearest})
        self._holders = self._in_the_way() if watch.spans else []
        end = history.last_change if run.ended is None else run.ended
        self._waited = 0 if run.unmet else (end if self._start is None else self._start) - since

    def _overlap(self, start: float, end: float | None) -> float:
        end = self._history.last_change if end is None else end
        return sum(max(min(end, b) - max(start, a), 0) for a, b in self._watch.spans)

    def _in_the_way(self) -> list[tuple[Placement, float]]:
        """The attempts of others that ran as it waited: on its nodes, or under its limit."""
        causes, nodes = self._watch.causes.values(), set(self._nodes)
        others = [
            (each, overlap)
            for each in self._history.placements.values()
            if each.run is not self._run
            and (overlap := self._overlap(each.attempt.start, each.attempt.end))
        ]
        by_nodes = not all(cause.by_queue for cause in causes)
        found = {id(p): (p, time) for p, time in others if by_nodes and p.attempt.node in nodes}
        if any(cause.by_queue for cause in causes):
            found |= {id(p): (p, time) for p, time in _nearest_kin(others, self._run)}
        return list(found.values())

    def _held_by(self) -> list[Data]:
        """The greatest first, by GPU time."""
        weights: Counter[str] = Counter()
        held: dict[str, Data] = {}
        for each, time in self._holders:
            name, end = each.workload or each.run.application.name, each.attempt.end
            weights[name] += round(time * (each.gpu or 1))
            entry = held.setdefault(name, {"application": name, "nodes": []})
            entry["queue"] = each.run.application.queue
            entry["nodes"] = sorted({*entry["nodes"], each.attempt.node})
            entry["end"] = seconds(end, self._history.origin)
        return [held[name] for name, _ in weights.most_common()]

    def data(self) -> Data:
        origin = self._history.origin
        return {
            "submitted": seconds(self._run.submitted, origin),
            "start": seconds(self._start, origin),
            "waited": seconds(self._waited),
            "waited_for": [
                {
                    "reason": c.summary,
                    "since": seconds(c.since, origin),
                    "seconds": seconds(c.seconds),
                }
                for c in self._watch.causes.values()
            ],
            "held_by": self._held_by(),
        }

    def lines(self, name: str) -> Iterator[str]:
        facts = [f"  {label:<12}{text}" for label, text in self._facts()]
        if self._start is not None or facts:
            yield self._opening(name)
            yield from facts

    def _at(self, time: float) -> str:
        return show_time(time - self._history.origin)

    def _opening(self, name: str) -> str:
        opening = f"{name} was submitted at {self._at(self._run.submitted)}"
        if self._since > self._run.submitted:
            opening += f", could start from {self._at(self._since)}"
        if self._start is None:
            return f"{opening}, and has waited {show_duration(self._waited)}."
        if self._waited:
            how = f"waited {show_duration(self._waited)} and started at {self._at(self._start)}"
            opening += f", {how}"
        else:
            opening += " and started at once"
        standing = [each.attempt for each in self._own if each.stands]
        opening += f", on {_listed(sorted({attempt.node for attempt in standing}))}."
        if (last := max(attempt.start for attempt in standing)) > self._start:
            opening += f" Its last executor started at {self._at(last)}."
        if self._run.ended is not None:
            opening += f" It ended at {self._at(self._run.ended)}."
        return opening

    def _facts(self) -> Iterator[tuple[str, str]]:
        if self._run.awaits and not self._run.unmet:
            ends = [f"{e.application} {ENDINGS[e.result]}" for e in self._run.awaits if e.result]
            yield "After", _listed(ends)
        for group in self._run.application.groups:
            if group.parallelism and group.parallelism < group.count:
                yield "Turns", f"{group.name} runs at most {group.parallelism:,} at once"
        if (before := min(self._history.origin - self._since, self._waited)) > 0:
            yield "Before", f"{show_duration(before)} had passed at the snapshot"
        for place, cause in enumerate(self._watch.causes.values()):
            when = f"{show_duration(cause.seconds)}, from {self._at(cause.since)}"
            yield "" if place else "Waited for", f"{when}: {cause.summary}"
        if held := self._held_by():
            yield "Held by", _listed([_holder(each) for each in held])
        if reserved := self._reserved_for_others():
            yield "Reserved", f"its nodes were kept for {_listed(reserved)}"
        yield from self._evictions()

    def _reserved_for_others(self) -> list[str]:
        nodes = set(self._nodes)
        others = (
            record.application
            for record in self._history.reservations.values()
            if record.node in nodes
            and record.run != self._run.id
            and self._overlap(record.start, record.end)
        )
        return list(dict.fromkeys(others))

    def _evictions(self) -> Iterator[tuple[str, str]]:
        victims = (
            each.workload or each.run.application.name
            for each in self._history.placements.values()
            if each.attempt.stop and each.attempt.stop.preemptor == self._run.id
        )
        if names := list(dict.fromkeys(victims)):
            yield "Preempted", _listed(names)
        # A gang's members end together, and for the same reason.
        setbacks = {
            attempt.end: f"at {self._at(attempt.end)}, after running for "
            f"{show_duration(attempt.end - attempt.start)}: {attempt.reason or attempt.state}"
            for attempt in (each.attempt for each in self._own if not each.stands)
            if attempt.end is not None
            and attempt.state not in (ExecutorState.KILLED, ExecutorState.FINISHED)
        }
        for place, text in enumerate(list(setbacks.values())[:_MOST_LISTED]):
            yield "" if place else "Stopped", text
        if len(setbacks) > _MOST_LISTED:
            yield "", f"and {counted(len(setbacks) - _MOST_LISTED, 'more time')}"


def _nearest_kin(others: list[tuple[Placement, float]], run: Run) -> list[tuple[Placement, float]]:
    """Those in the run's queue, or else in the lowest queue above it that has any."""
    path = run.application.queue
    while path:
        prefix = f"{path}."
        if kin := [
            each for each in others if f"{each[0].run.application.queue}.".startswith(prefix)
        ]:
            return kin
        path = path.rpartition(".")[0]
    return []


def _holder(held: Data) -> str:
    until = "to the end" if held["end"] is None else f"until {show_time(held['end'])}"
    return f"{held['application']} ({_listed(held['nodes'], most=2)}, {until})"
