"""`explain` and dry runs. Both work on a copy of the core, so they change and teach nothing."""

from collections.abc import Mapping, Sequence

from offerkit.core.explain.explanation import Asks, Explainer
from offerkit.core.explain.forecast import Forecast, Projection, ShouldStop
from offerkit.core.state.asks import Allocation, LiveRun
from offerkit.model.applications import Application
from offerkit.model.capabilities import Capabilities
from offerkit.model.device_use import device_names, gpu_numbers
from offerkit.model.durations import show_bound, show_duration
from offerkit.model.explanations import Explanation, Placement, Start, in_words
from offerkit.model.pipelines import bind, in_order
from offerkit.model.requests import Submit
from offerkit.model.resources import GPU
from offerkit.model.runs import Run, new_run
from offerkit.model.settings import Settings
from offerkit.model.state import State

Answers = dict[str, tuple[Explanation, Asks]]  # By run.


def _placement(allocation: Allocation) -> Placement:
    attempt, executor = allocation.attempt, allocation.executor
    return Placement(
        allocation.ask.run.record.application.name,
        executor.group,
        executor.index,
        attempt.node,
        gpu_numbers(allocation.node.node, attempt),
        dict(attempt.ports),
        device_names(attempt),
        allocation.amounts.get(GPU, 0),
    )


def _foreseen(seconds: float, node: str, rests_on_offers: bool) -> Start:
    if rests_on_offers and not seconds:
        return Start(f"as soon as {node} is offered, unless others have taken its room", seconds)
    when = f"in about {show_bound(seconds)}" if seconds else "at once"
    text = f"{when} on {node}, if work runs to its max_runtime and nothing new goes ahead"
    return Start(text, seconds)


def _cut_short(known: Start, reached: float) -> Start:
    """The start of an ask that still waited where the forecast stopped, `reached` seconds ahead."""
    # A reservation's bound stands unless the forecast has seen it pass.
    if known.seconds is not None and known.seconds >= reached:
        stopped = f"stopped {show_duration(reached)} ahead" if reached else "stopped at once"
        return Start(f"{known.text}; the forecast {stopped}", known.seconds)
    if not reached:
        return Start("unknown: the forecast stopped before it could look ahead")
    return Start(
        f"not for another {show_duration(reached)}, if work runs to its max_runtime; "
        "the forecast stopped there"
    )


class Question:
    """Answers one question from a state, whose records it changes.

    The forecast ends early once `should_stop` returns true, and the answer then says so.
    """

    def __init__(
        self,
        state: State,
        settings: Settings,
        capabilities: Capabilities,
        should_stop: ShouldStop = lambda: False,
    ) -> None:
        self._state = state
        self._should_stop = should_stop
        self._copy = (state, settings, capabilities)

    def explain(self, name: str) -> Explanation:
        projection = Projection(*self._copy, paused=True)
        explainer = Explainer(projection.wiring)
        run, ask = explainer.find(name)
        return self._with_forecast(projection, {run.record.id: explainer.explain(run, ask)})[0]

    def dry_run(
        self, applications: Sequence[Application], known: Mapping[str, Run] | None = None
    ) -> list[Explanation]:
        """What would happen if these were submitted now. `known` has stored runs for `after`."""
        projection = Projection(*self._copy)
        return self._with_forecast(projection, self._submit(projection, applications, known or {}))

    def _submit(
        self, projection: Projection, applications: Sequence[Application], known: Mapping[str, Run]
    ) -> Answers:
        runs, launched = projection.wiring.runs, list[Allocation]()
        cluster = projection.wiring.cluster
        live = cluster.accounts.allocations
        newest = {**known, **{name: run.record for name, run in runs.by_name.items()}}
        for application in in_order(applications):
            sequence, awaits = runs.next_sequence(), bind(application, newest.get)
            run_id = f"{application.name}-{sequence}"
            run = new_run(run_id, application, sequence, projection.now, awaits=awaits)
            newest[application.name] = run
            launched += (live[each.attempt.id] for each in projection.step([Submit(run)]))
        answers: Answers = {}
        for record in (newest[application.name] for application in applications):
            # One whose `after` can never come true has ended, and the core has let go of it.
            own = runs.by_id.get(record.id) or LiveRun(
                record, cluster.queues.leaf(record.application.queue)
            )
            answers[record.id] = Explainer(projection.wiring).explain(own)
        for explanation, _ in answers.values():
            name, explanation.declined, explanation.stopping = explanation.application, {}, 0
            mine = (each for each in launched if each.ask.run.record.application.name == name)
            placements = map(_placement, mine)
            explanation.placements = sorted(placements, key=lambda each: (each.group, each.index))
        return answers

    def _with_forecast(self, projection: Projection, answers: Answers) -> list[Explanation]:
        """Adds when each waiting ask would start, and whom it would preempt."""
        hopeful = {
            ask: w for _, asks in answers.values() for ask, w in asks.items() if not w.start.never
        }
        starts, victims, stopped_at = (
            projection.forecast(hopeful, self._should_stop) if hopeful else Forecast({}, [])
        )
        for ask, waiting in hopeful.items():
            if ask in starts:
                at, node = starts[ask]
                waiting.start = _foreseen(at - self._state.now, node, bool(self._state.room_age))
            elif stopped_at is not None:
                waiting.start = _cut_short(waiting.start, stopped_at - self._state.now)
        for run_id, (explanation, _) in answers.items():
            explanation.preempts = [
                _placement(each)
                for each in victims
                if each.attempt.stop and each.attempt.stop.preemptor == run_id
            ]
            explanation.room_age = self._state.room_age
        return [in_words(explanation) for explanation, _ in answers.values()]
