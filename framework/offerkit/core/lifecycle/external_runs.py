"""The runs that external workloads form: one for each application and queue.

A run ends with its last workload, unless a controller of it may yet make more.
"""

from functools import partial

from offerkit.core.lifecycle.admission import named_queue, namespace_queue
from offerkit.core.lifecycle.runs import Runs
from offerkit.core.lifecycle.vacancies import leave_vacancy
from offerkit.core.state.asks import Ask, LiveRun
from offerkit.core.state.cluster import ClusterState
from offerkit.model.applications import Application
from offerkit.model.events import ControllerChanged
from offerkit.model.outside import Workload
from offerkit.model.runs import Executor, ExecutorState, Run, RunState
from offerkit.model.state import State

# Without a leader, the run takes the last of these that any executor came to.
_RESULTS = (RunState.KILLED, RunState.FINISHED, RunState.FAILED)
_LONGEST_PAUSE = 600.0  # Without a workload. A Job backs off for up to six minutes.


class ExternalRuns:
    def __init__(self, cluster: ClusterState, runs: Runs) -> None:
        self._cluster = cluster
        self._runs = runs
        self._live: dict[tuple[str, str], list[LiveRun]] = {}  # By namespace and application.
        self._led: set[LiveRun] = set()  # They have had a workload that others follow.
        self._made_by: dict[LiveRun, set[str]] = {}
        self._controllers: dict[str, RunState] = {}
        self._cut_short: set[LiveRun] = set()  # A controller went before it had a result.
        self._to_review: dict[LiveRun, None] = {}
        self._paused: dict[LiveRun, None] = {}

    def dump(self, state: State) -> None:
        keys = sorted(set[str]().union(*self._made_by.values()) & self._controllers.keys())
        state.controllers = [ControllerChanged(key, self._controllers[key]) for key in keys]

    def load(self, state: State) -> None:
        self._controllers = {each.id: each.state for each in state.controllers}

    def set_controller(self, key: str, state: RunState | None) -> None:
        if self._controllers.pop(key, None) is RunState.RUNNING and state is None:
            self._cut_short.update(run for run, keys in self._made_by.items() if key in keys)
        if state:
            self._controllers[key] = state
        self._to_review.update((run, None) for run in self._paused if key in self._made_by[run])

    def register(self, record: Run) -> LiveRun:
        run = self._runs.add(record)
        if record.ended is None:
            self._live.setdefault(_key(record), []).append(run)
            self._made_by[run], self._to_review[run] = set(), None
        return run

    def _of_application(self, workload: Workload) -> list[LiveRun]:
        return self._live.get((workload.identity.namespace, workload.application), [])

    def queue_for(self, workload: Workload) -> str:
        """The queue that it names, or else its leader's, or else its namespace's."""
        if workload.names_queue:
            return named_queue(self._cluster.queues, workload)
        for run in () if _leads(workload) else self._of_application(workload):
            if run in self._led:
                return run.queue.path
        return namespace_queue(self._cluster.queues, workload)

    def run_for(self, workload: Workload) -> LiveRun:
        queue, siblings = self.queue_for(workload), self._of_application(workload)
        for run in siblings:
            if run.queue.path == queue:
                return run
        sequence, name = self._runs.next_sequence(), workload.application
        namespace = workload.identity.namespace
        mark = queue if siblings and self._cluster.queues.is_leaf(queue) else namespace
        names = (name, f"{name}.{mark}", f"{name}.{mark}.{sequence}")
        name = next((name for name in names if name not in self._runs.by_name), names[-1])
        application = Application(name, (), queue, workload.priority, namespace=namespace)
        now, owner = self._cluster.clock.now, f"namespace:{namespace}"
        record = Run(f"{name}-{sequence}", application, sequence, now, {}, owner)
        record.outside = workload.application
        return self.register(record)

    def joined(self, run: LiveRun, workload: Workload) -> None:
        """Takes in a workload of the run, which may have ended."""
        if run in self._made_by:
            if workload.controller:
                self._made_by[run].add(workload.controller)
            if _leads(workload):
                self._led.add(run)
            self._resume(run)

    def left(self, ask: Ask) -> None:
        """Counts how a workload ended into its run's result."""
        run, record, executor = ask.run, ask.run.record, ask.executors[0]
        if record.ended is not None:
            self._runs.drop_if_stopped(run)
            return
        self._to_review[run] = None
        if executor.moved:
            return
        if executor.state is ExecutorState.FAILED and not executor.attempts[-1].stop:
            leave_vacancy(record, executor, self._cluster.clock.now)
            self._cluster.outbox.record(record)
        state = RunState.KILLED
        if executor.state is ExecutorState.LOST and not _went_unbound(executor):
            state = RunState.FAILED
        if executor.state in (ExecutorState.FINISHED, ExecutorState.FAILED):
            state = RunState(executor.state)
        result = (ask.group.leader, _RESULTS.index(state))
        if record.result is None or result > (record.result[0], _RESULTS.index(record.result[1])):
            record.result = (ask.group.leader, state)
            self._cluster.outbox.record(record)

    def end_empty(self) -> None:
        """Ends the runs that have no workload left or to come. It follows a step's events."""
        runs, self._to_review = self._to_review, {}
        for run in runs:
            if run.asks or run.record.ended is not None:
                continue
            alone = len(self._live[_key(run.record)]) == 1
            if not (alone and RunState.RUNNING in self._controller_states(run)):
                self._end_as_it_stands(run)
            elif run not in self._paused:
                self._paused[run], clock = None, self._cluster.clock
                end = partial(self._end_as_it_stands, run)
                clock.timers.set(("pause", run.record.id), clock.now + _LONGEST_PAUSE, end)

    def review_siblings(self, run: LiveRun) -> None:
        """Has the application's other runs end if they are empty, as its workloads now go here."""
        if self._paused:
            self._to_review.update(dict.fromkeys(self._live.get(_key(run.record), ())))

    def _controller_states(self, run: LiveRun) -> set[RunState]:
        self._made_by[run] = known = {key for key in self._made_by[run] if key in self._controllers}
        return {self._controllers[key] for key in known}

    def _end_as_it_stands(self, run: LiveRun) -> None:
        # A Job that has completed is not failed by a pod that it made up for.
        results = self._controller_states(run) - {RunState.RUNNING}
        if results:
            self.end(run, max(results, key=_RESULTS.index))
        elif run in self._cut_short and run.record.result == (False, RunState.FINISHED):
            self.end(run, RunState.KILLED)
        elif run.record.result:
            self.end(run, run.record.result[1])
        else:
            self.end(run, RunState.KILLED, "its pods have moved to another queue")

    def _resume(self, run: LiveRun) -> None:
        if run in self._paused:
            del self._paused[run]
            self._cluster.clock.timers.cancel(("pause", run.record.id))

    def end(self, run: LiveRun, state: RunState, reason: str | None = None) -> None:
        record, siblings = run.record, self._live[key := _key(run.record)]
        self._resume(run)
        self._led.discard(run)
        self._cut_short.discard(run)
        del self._made_by[run]
        siblings.remove(run)
        self._runs.end(run, state, reason)
        if not siblings:
            del self._live[key]
        elif record.application.name == record.outside:
            # A name means its newest run, so only a newer one can take it over.
            heirs = [each for each in siblings if each.record.sequence > record.sequence]
            if heirs and record.outside not in self._runs.by_name:
                self._runs.rename(heirs[0], record.outside)


def _went_unbound(executor: Executor) -> bool:
    """Whether it was deleted between its launch and its binding."""
    last = executor.attempts[-1]
    return last.backend_id is None and last.running_since is None


def _leads(workload: Workload) -> bool:
    return workload.group.leader or bool(workload.declares)


def _key(record: Run) -> tuple[str, str]:
    return (record.application.namespace, record.outside or "")
