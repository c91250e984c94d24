"""The explanations that a simulation ends with."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from offerkit.core.scheduler import Core, Step
from offerkit.model.durations import show_duration
from offerkit.model.errors import ConflictError, NotFoundError, printable, quote, suggest
from offerkit.model.explanations import Explanation
from offerkit.model.runs import Run
from offerkit.simulation.driver import in_time_order
from offerkit.simulation.hindsight import Hindsight
from offerkit.simulation.history import History, Placement
from offerkit.simulation.start import Start
from offerkit.simulation.watching import Watch, is_named

Data = dict[str, Any]

_FIRST_IN_LINE = 5
_NO_HINDSIGHT: Data = dict.fromkeys(("submitted", "start", "waited")) | {
    "waited_for": [],
    "held_by": [],
}


class Explaining:
    """It follows only the names that were asked for, so that other simulations pay nothing."""

    def __init__(self, start: Start, asked: Sequence[str]) -> None:
        """Raises `InputError` for an unknown name, before any time is spent."""
        self._start = start
        names = dict.fromkeys(name for each in asked for name in self._resolve(each))
        self._watches = [Watch(name) for name in names]

    def _resolve(self, name: str) -> list[str]:
        replay, state = self._start.replay, self._start.state
        if replay and (names := replay.names_for(name)):
            return names
        known = [application.name for application in self._start.applications]
        known += (run.application.name for run in (state.runs if state else ()))
        if name in known or (replay and replay.was_skipped(name)):
            return [name]
        pods = [e.workload.name for e in (state.executors if state else ()) if e.workload]
        found = sorted({pod for pod in pods if is_named(pod, name)})
        if len(found) > 1:
            raise ConflictError(f"several pods have that name: {', '.join(found[:5])}")
        if not found:
            hint = suggest(name, [*known, *pods])
            raise NotFoundError(f"no application or pod is named {quote(name)}{hint}")
        return [name]

    def see(self, step: Step) -> None:
        for watch in self._watches:
            watch.see(step)

    def rest(self, core: Core, now: float, until: float) -> None:
        for watch in self._watches:
            watch.rest(core, now, until)

    def explanations(self, core: Core, history: History, waiting: Sequence[str]) -> list[Data]:
        """Of those that were asked for, or else of the first that are still `waiting`."""
        if not self._watches:
            first = list(dict.fromkeys(waiting))[:_FIRST_IN_LINE]
            return list(map(_as_data, core.explain(first)))
        return [self._explain(watch, core, history) for watch in self._watches]

    def _explain(self, watch: Watch, core: Core, history: History) -> Data:
        name = watch.name
        found = next(_find(history, name), None)
        if found is None:
            return _as_data(self._absent(name)) | _NO_HINDSIGHT
        run, placements = found
        try:
            [explanation] = core.explain([name])
        except NotFoundError:
            application = run.application
            explanation = Explanation(application.name, application.queue, str(run.state))
            explanation.text = printable(f"{name} is {run.state}{_because(run.reason)}.")
        hopeful = (ask for ask in explanation.waiting if not ask.start.never)
        nearest = (near.node for ask in hopeful for near in ask.nearest)
        hindsight = Hindsight(history, watch, run, placements, nearest)
        explanation.text = "\n".join([explanation.text, *map(printable, hindsight.lines(name))])
        return _as_data(explanation) | hindsight.data()

    def _absent(self, name: str) -> Explanation:
        for at, application in in_time_order(self._start.applications):
            if application.name == name:
                due = show_duration(at)
                text = f"{name} is not submitted until {due}, after the end of the simulation."
                return Explanation(name, application.queue, "not submitted", text=printable(text))
        text = f"{name} was skipped, since it never started in the history."
        return Explanation(name, "", "skipped", text=printable(text))


def _find(history: History, name: str) -> Iterator[tuple[Run, list[Placement]]]:
    """The runs of that name, newest first, and then the pods."""
    for run in reversed(history.runs.values()):
        if run.application.name == name:
            yield run, history.by_run.get(run.id, [])
    for pod in history.pods.values():
        if pod.workload and is_named(pod.workload.name, name):
            own = [each for each in history.by_run.get(pod.run, ()) if each.executor is pod]
            yield history.runs[pod.run], own


def _because(reason: str | None) -> str:
    return f": {reason}" if reason else ""


def _as_data(explanation: Explanation) -> Data:
    return msgspec.json.decode(msgspec.json.encode(explanation), type=dict)
