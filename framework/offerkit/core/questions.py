"""`explain` and dry runs. Both work on a copy of the core, so they change and teach nothing."""

from collections.abc import Sequence
from contextlib import closing

from offerkit.core.asks import Ask, LiveRun
from offerkit.core.explaining import Asks, explain
from offerkit.core.parts import Parts
from offerkit.core.projection import Projection
from offerkit.core.runs import preempted_for
from offerkit.model.applications import Application
from offerkit.model.capabilities import Capabilities
from offerkit.model.durations import show_duration
from offerkit.model.errors import ConflictError, NotFoundError, quote, suggest
from offerkit.model.explanations import Explanation, Placement, Start, in_words
from offerkit.model.requests import Submit
from offerkit.model.runs import Attempt, new_run
from offerkit.model.settings import Settings
from offerkit.model.state import State


def find(parts: Parts, name: str) -> tuple[LiveRun, Ask | None]:
    """An application, or an outside workload with or without its namespace."""
    if run := parts.runs.by_name.get(name):
        return run, None
    names = {ask.workload.name: ask for ask in parts.outside.asks.values() if ask.workload}
    found = sorted(full for full in names if name in (full, full.rpartition("/")[2]))
    if len(found) > 1:
        raise ConflictError(f"several pods have that name: {', '.join(found[:5])}")
    if not found:
        hint = suggest(name, parts.runs.by_name)
        raise NotFoundError(f"no live application or pod is named {quote(name)}{hint}")
    return names[found[0]].run, names[found[0]]


def _placement(application: str, group: str, index: int, attempt: Attempt) -> Placement:
    return Placement(application, group, index, attempt.node, attempt.gpus, dict(attempt.ports))


class Question:
    """It answers once, and takes `state` over."""

    def __init__(self, state: State, settings: Settings, capabilities: Capabilities) -> None:
        self._state = state
        self._copy = (state, settings, capabilities)

    def explain(self, name: str) -> Explanation:
        with closing(Projection(*self._copy, paused=True)) as projection:
            parts = projection.core.parts
            return self._with_forecast(projection, [explain(parts, *find(parts, name))])[0]

    def dry_run(self, applications: Sequence[Application]) -> list[Explanation]:
        """As if they were submitted one after another."""
        with closing(Projection(*self._copy)) as projection:
            return self._with_forecast(projection, self._submit(projection, applications))

    def _submit(
        self, projection: Projection, applications: Sequence[Application]
    ) -> list[tuple[Explanation, Asks]]:
        parts, launched = projection.core.parts, []
        for application in applications:
            sequence = parts.runs.next_sequence()
            run = new_run(f"{application.name}-{sequence}", application, sequence, projection.now)
            launched += projection.step([Submit(run)])
        answers = [explain(parts, parts.runs.by_name[each.name]) for each in applications]
        for explanation, _ in answers:
            name, explanation.declined = explanation.application, {}
            own = (launch for launch in launched if launch.application.name == name)
            placements = [
                _placement(name, each.group.name, each.index, each.attempt) for each in own
            ]
            explanation.placements = sorted(placements, key=lambda each: (each.group, each.index))
        return answers

    def _with_forecast(
        self, projection: Projection, answers: list[tuple[Explanation, Asks]]
    ) -> list[Explanation]:
        hopeful = {ask: w for _, asks in answers for ask, w in asks.items() if not w.start.never}
        starts, victims = projection.forecast(hopeful) if hopeful else ({}, [])
        for ask, (at, node) in starts.items():
            seconds = at - self._state.now
            when = f"in about {show_duration(seconds)}" if seconds else "at once"
            text = f"{when} on {node}, if work runs to its max_runtime and nothing new goes ahead"
            hopeful[ask].start = Start(text, seconds)
        for explanation, _ in answers:
            cause = preempted_for(explanation.application)
            explanation.preempts = [
                _placement(
                    p.ask.run.record.application.name, p.executor.group, p.executor.index, p.attempt
                )
                for p in victims
                if p.attempt.stop and p.attempt.stop.reason == cause
            ]
            explanation.room_age = self._state.room_age
        return [in_words(explanation) for explanation, _ in answers]
