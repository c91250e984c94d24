"""Deciding whom to suspend when a step raises, so that a new core can serve the rest.

The suspect is the innermost application or pod that the traceback's calls were given. That costs a
sound step nothing, and no new code has to remember to say whom it is working for.

The first failure may be the old core's own fault, so it costs the suspect nothing. At the second it
is suspended. If the core fails on it even so, it is expelled: an application then ends as failed,
and a pod is no longer followed.
"""

from collections.abc import Iterator, Sequence
from traceback import walk_tb

from msgspec.structs import replace

from offerkit.core.lifecycle.status import WRITTEN_OFF_FOR
from offerkit.core.lifecycle.suspensions import application_key
from offerkit.core.lifecycle.transitions import ENDED, move
from offerkit.core.state.asks import Allocation, Ask, LiveRun
from offerkit.core.state.capacity import Demand
from offerkit.model import journal
from offerkit.model.events import Event, WorkloadSeen
from offerkit.model.outside import Workload
from offerkit.model.requests import Request, Submit
from offerkit.model.runs import ON_NODE, Executor, ExecutorState, Run, RunState, WrittenOff
from offerkit.model.shapes import Shape
from offerkit.model.state import Record, State
from offerkit.model.usage import Meter

Suspect = Run | Workload


def arguments(error: BaseException) -> list[object]:
    """The positional arguments of the calls that led to an error, innermost call first."""
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    return [
        frame.f_locals.get(name)
        for frame in reversed(frames)
        for name in frame.f_code.co_varnames[: frame.f_code.co_argcount]
    ]


def _as_suspect(value: object) -> Suspect | None:
    match value:
        case Run() | Workload():
            return value
        case Allocation():
            return _as_suspect(value.ask)
        case Ask():
            return value.workload or value.run.record
        case LiveRun():
            return value.record
        case Submit():
            return value.run
        case Executor() | WorkloadSeen():
            return value.workload
    return None


def _key(suspect: Suspect) -> str:
    return suspect.id if isinstance(suspect, Workload) else application_key(suspect)


def _pods(state: State, inputs: Sequence[Event | Request]) -> Iterator[Workload]:
    yield from (e.workload for e in state.executors if e.workload and e.state not in ENDED)
    yield from (item.workload for item in inputs if isinstance(item, WorkloadSeen))


class Containment:
    """Remembers whom one process's cores have failed on. The next process tries them again."""

    def __init__(self) -> None:
        self._suspended: dict[str, str] = {}  # Shared with the core, which drops what has ended.
        self._suspected: set[str] = set()
        self.expelled: dict[str, str] = {}

    def blame(
        self, error: Exception, state: State, inputs: Sequence[Event | Request]
    ) -> str | None:
        """Deals with the suspect, and says how. `None` if there is nobody left to blame."""
        suspect = self._suspect(arguments(error), state, inputs)
        if suspect is None:
            return None
        pod = suspect if isinstance(suspect, Workload) else None
        key, whole = _key(suspect), application_key(suspect)
        name = f"pod {suspect.name}" if isinstance(suspect, Workload) else suspect.application.name
        cause = f"the scheduler failed on it ({type(error).__name__}); see the server's log"
        if key in self.expelled or whole in self.expelled:
            return None
        if key in self._suspended or whole in self._suspended:
            self.expelled[key] = f"{name} is given up, as {cause}"
            return self.expelled[key]
        if whole not in self._suspected:
            self._suspected.add(whole)
            return f"the scheduler failed on {name}, and goes on from its stored state"
        # Each culprit costs a new core, and the pods of one application tend to be alike.
        if pod and any(
            other.id in self._suspended and application_key(other) == whole
            for other in _pods(state, inputs)
        ):
            key, name = whole, f"{pod.application}, with all its pods,"
        self._suspended[key] = f"{name} is set aside, as {cause}"
        return self._suspended[key]

    def _suspect(
        self, given: list[object], state: State, inputs: Sequence[Event | Request]
    ) -> Suspect | None:
        if named := next(filter(None, map(_as_suspect, given)), None):
            return named
        # A policy sees only shapes, so any of those who ask for it will do.
        shapes = (each.shape if isinstance(each, Demand) else each for each in given)
        shape = next((each for each in shapes if isinstance(each, Shape)), None)
        users: list[Suspect] = [pod for pod in _pods(state, inputs) if pod.group.shape == shape]
        users += [r for r in state.runs if any(g.shape == shape for g in r.application.groups)]
        free = (
            u for u in users if self._suspended.keys().isdisjoint([_key(u), application_key(u)])
        )
        return next(free, None)

    def has_suspect(self, error: Exception) -> bool:
        return any(map(_as_suspect, arguments(error)))

    def admits(self, item: Event | Request) -> bool:
        """Whether an input is about anything but an expelled pod."""
        if not isinstance(item, WorkloadSeen):
            return True
        return self.expelled.keys().isdisjoint([item.workload.id, application_key(item.workload)])

    def apply(self, state: State) -> list[Record]:
        """Marks the suspended in a state, and takes the expelled out. Returns what that changed."""
        self._suspended |= state.suspended
        state.suspended = self._suspended
        runs = {run.id: run for run in state.runs if application_key(run) in self.expelled}
        records: list[Record] = []
        for run in runs.values():
            if run.ended is None:
                reason = self.expelled[application_key(run)]
                run.state, run.ended, run.reason = RunState.FAILED, state.now, reason
                records += (run, journal.ended(run))
        for run in (run for run in state.runs if run.awaits and runs):
            run.awaits = tuple(
                replace(each, result=each.result or runs[each.run].state)
                if each.run in runs
                else each
                for each in run.awaits
            )
        kept, asks, meter = [], set(), Meter()
        by_id = {run.id: run for run in state.runs}
        for executor in state.executors:
            pod = executor.workload
            if executor.run in runs or (pod and pod.id in self.expelled):
                records += _give_up(executor, by_id[executor.run], state, meter)
                asks.update([pod.id] if pod else [])
            else:
                kept.append(executor)
        state.runs, state.executors = [run for run in state.runs if run.id not in runs], kept
        records += meter.take()
        return [*records, *_drop_holds(state, asks, tuple(f"{key}." for key in runs))]


def _drop_holds(state: State, asks: set[str], prefixes: tuple[str, ...]) -> list[Record]:
    """Ends the room that is held for these asks, or for those whose id has one of the prefixes."""

    def is_gone(ask: str) -> bool:
        return ask in asks or ask.startswith(prefixes)

    leads = {r.ask for r in state.reservations if any(map(is_gone, (r.ask, *r.members)))}
    ended = [replace(r, end=state.now) for r in state.reservations if r.ask in leads]
    emptied = [replace(each, nodes=()) for each in state.promises if is_gone(each.ask)]
    state.reservations = [record for record in state.reservations if record.ask not in leads]
    state.promises = [record for record in state.promises if not is_gone(record.ask)]
    return [*ended, *emptied]


def _give_up(executor: Executor, run: Run, state: State, meter: Meter) -> Iterator[Record]:
    """Ends an executor outside the core. An attempt of ours is killed when next heard of."""
    if executor.state in ENDED:
        return
    if executor.state in ON_NODE:
        attempt = executor.attempts[-1]
        meter.add(run, attempt, state.now)
        attempt.state, attempt.end = ExecutorState.LOST, state.now
        move(executor, ExecutorState.LOST)
        if not executor.workload:
            state.written_off.append(WrittenOff(attempt.id, state.now + WRITTEN_OFF_FOR))
            yield state.written_off[-1]
    else:
        move(executor, ExecutorState.KILLED)
    executor.removed = executor.removed or executor.workload is not None
    yield executor
