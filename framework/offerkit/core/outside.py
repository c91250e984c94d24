"""Outside workloads as runs. Each is an ask of its own, for one executor."""

from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from offerkit.core.asks import Ask, LiveRun, Placed
from offerkit.core.attempts import Attempts
from offerkit.core.endings import Endings
from offerkit.core.gangs import DeclaredGang, NamedGang
from offerkit.core.journal import Journal
from offerkit.core.runs import Runs
from offerkit.model.applications import Application
from offerkit.model.commands import Kill
from offerkit.model.events import WorkloadSeen
from offerkit.model.outside import Workload
from offerkit.model.runs import ON_NODE, Executor, ExecutorState, Run, RunState

# Without a leader, the run takes the last of these that any executor came to.
_RESULTS = (RunState.KILLED, RunState.FINISHED, RunState.FAILED)


class Outside:
    def __init__(self, journal: Journal, runs: Runs, attempts: Attempts, endings: Endings) -> None:
        self._endings = endings
        self._journal = journal
        self._runs = runs
        self._attempts = attempts
        self.asks: dict[str, Ask] = {}  # By workload id.
        self._by_key: dict[tuple[str, str], LiveRun] = {}
        self._emptied: dict[LiveRun, None] = {}
        self._gangs: dict[tuple[str, str], NamedGang] = {}

    def restore(self, record: Run, executors: Iterable[Executor]) -> None:
        run = self._register(record)
        for executor in sorted(executors, key=lambda executor: executor.place):
            self._declare(run, executor)
            if executor.state in ON_NODE:
                self._attempts.adopt(self._ask_for(run, executor), executor)
            elif executor.state is ExecutorState.PENDING:
                self._runs.queue(self._ask_for(run, executor), [executor])

    def _register(self, record: Run) -> LiveRun:
        run = self._runs.add(record)
        if record.ended is None:
            self._by_key[_key(record)] = run
        return run

    def _run_of(self, workload: Workload) -> LiveRun:
        namespace = workload.identity.namespace
        run = self._by_key.get((namespace, workload.application))
        if run and run.record.ended is None:
            return run
        sequence, name = self._runs.next_sequence(), workload.application
        names = (name, f"{name}.{namespace}", f"{name}.{namespace}.{sequence}")
        name = next((name for name in names if name not in self._runs.by_name), names[-1])
        application = Application(name, (), workload.queue, workload.priority, namespace=namespace)
        owner = f"namespace:{namespace}"
        record = Run(f"{name}-{sequence}", application, sequence, self._journal.now, {}, owner)
        record.outside = workload.application
        return self._register(record)

    def _ask_for(self, run: LiveRun, executor: Executor) -> Ask:
        workload = executor.workload
        assert workload is not None
        group = workload.group
        if refusal := _refusal(run, workload):
            rules = replace(group.shape.rules, blocked=refusal)
            group = replace(group, shape=replace(group.shape, rules=rules))
        ask = Ask(run, group, executor.place, workload)
        ask.executors, ask.count = [executor], 1
        if workload.id not in self.asks:
            self._runs.executors += 1
            self._runs.mix.add(group.shape, 1)
        self._leave_gang(self.asks.get(workload.id))
        run.asks[workload.id] = self.asks[workload.id] = ask
        if workload.gang:
            key = (workload.identity.namespace, workload.gang)
            gang = ask.named_gang = self._gangs.setdefault(key, NamedGang(workload.gang))
            gang.asks[ask.id], gang.minimum = ask, workload.gang_min
        return ask

    def _declare(self, run: LiveRun, executor: Executor) -> None:
        workload = executor.workload
        if workload and workload.declares and run.gang is None:
            earlier = [ask for ask in run.asks.values() if ask.indexes]
            run.gang = DeclaredGang(run, workload.declares, workload.declared_timeout)
            for ask in earlier:
                self._runs.unqueue(ask)
                self._runs.queue(ask, ask.executors)

    def _leave_gang(self, ask: Ask | None, finished: bool = False) -> None:
        gang = ask.named_gang if ask else None
        if ask and isinstance(gang, NamedGang):
            del gang.asks[ask.id]
            gang.finished += finished
            if not gang.asks:
                del self._gangs[ask.presence.identity.namespace, gang.name]

    def _complete_or_roll_back(self, ask: Ask) -> None:
        """A member's binding failed. The others are bound, so they wait a while for it."""
        gang, timers = ask.named_gang, self._journal.timers
        if isinstance(gang, NamedGang) and (key := ("roll back", ask.id)) not in timers:
            until = self._journal.now + self._runs.settings.gangs.timeout
            timers.set(key, until, partial(self._roll_back, gang))

    def _roll_back(self, gang: NamedGang) -> None:
        for placed in self._attempts.of(gang.members()) if gang.needs() else ():
            self._attempts.stop(placed, ExecutorState.KILLED, "its gang could not be completed")

    def review_queues(self) -> None:
        """After a reload, a queue may admit other namespaces and priorities than before."""
        for ask in [ask for ask in self.asks.values() if ask.indexes]:
            assert ask.workload is not None
            refusal = _refusal(ask.run, ask.workload) or ask.workload.group.shape.rules.blocked
            if refusal != ask.group.shape.rules.blocked:
                self._runs.unqueue(ask)
                self._runs.queue(self._ask_for(ask.run, ask.executors[0]), ask.executors)

    def seen(self, event: WorkloadSeen) -> None:
        workload = event.workload
        ask = self.asks.get(workload.id) or self._add(workload)
        executor = ask.executors[0]
        if event.attempt is not None and executor.state in ON_NODE:
            placed = self._attempts.live[executor.attempts[-1].id]
            if placed.attempt.id != event.attempt:
                executor.removed = False
                self._attempts.end(placed, ExecutorState.LOST, "placed by an earlier attempt")
        if workload.id not in self.asks:
            return
        if executor.state is ExecutorState.PENDING and (event.attempt or workload != ask.workload):
            self._runs.unqueue(ask)
            executor.workload = workload
            ask = self._ask_for(ask.run, executor)
            if event.attempt is None:
                self._runs.queue(ask, [executor])
            else:
                self._attempts.discover(ask, event.attempt, event.node)
                self._runs.mark_running(ask.run)
                self._runs.gang_changed(ask)
        # Once on a node it can never be placed again.
        executor.removed |= event.attempt is not None
        self._journal.record(executor)

    def _add(self, workload: Workload) -> Ask:
        run = self._run_of(workload)
        record, name = run.record, workload.group.name
        index = record.sizes.get(name, 0)
        executor = Executor(record.id, name, index, workload=workload, place=record.size)
        record.sizes[name] = index + 1
        self._journal.record(record)
        self._declare(run, executor)
        ask = self._ask_for(run, executor)
        self._runs.queue(ask, [executor])
        return ask

    def withdraw(self, workload_id: str) -> None:
        """One that is on a node keeps its room until news of its attempt ends it."""
        if ask := self.asks.get(workload_id):
            executor = ask.executors[0]
            executor.removed = True
            self._journal.record(executor)
            if executor.state is ExecutorState.PENDING:
                self._runs.withdraw(ask, [executor], "withdrawn")
                self._drop(ask)

    def keep_only(self, workload_ids: frozenset[str]) -> None:
        for workload_id in [key for key in self.asks if key not in workload_ids]:
            self.withdraw(workload_id)

    def kill(self, run: LiveRun) -> None:
        self._by_key.pop(_key(run.record), None)
        for workload_id, ask in list(run.asks.items()):
            if not ask.per_node:
                self._journal.commands.append(Kill(workload_id, ask.group.grace_period))
            self.withdraw(workload_id)
        self._runs.end(run, RunState.KILLED, None)

    def attempt_ended(self, placed: Placed) -> None:
        ask, executor = placed.ask, placed.executor
        executor.state = placed.attempt.state
        if executor.removed:
            self._drop(ask)
        else:
            self._endings.retry_free(placed)
            self._complete_or_roll_back(ask)

    def _drop(self, ask: Ask) -> None:
        run, record, executor = ask.run, ask.run.record, ask.executors[0]
        del self.asks[ask.id], run.asks[ask.id]
        self._runs.executors -= 1
        self._leave_gang(ask, executor.state is ExecutorState.FINISHED)
        self._runs.gang_changed(ask)
        if ask.workload and ask.workload.declares and ask.group.leader:
            self._runs.drop_declared(run)
        if record.ended is not None:
            self._runs.drop_if_stopped(run)
            return
        state = RunState.FAILED if executor.state is ExecutorState.LOST else RunState.KILLED
        if executor.state in (ExecutorState.FINISHED, ExecutorState.FAILED):
            state = RunState(executor.state)
        result = (ask.group.leader, _RESULTS.index(state))
        if record.result is None or result > (record.result[0], _RESULTS.index(record.result[1])):
            record.result = (ask.group.leader, state)
            self._journal.record(record)
        self._emptied[run] = None

    def end_empty_runs(self) -> None:
        """Waits for the end of a step's events, which may replace a run's last executor."""
        runs, self._emptied = self._emptied, {}
        for run in runs:
            if not run.asks and run.record.ended is None and run.record.result:
                del self._by_key[_key(run.record)]
                self._runs.end(run, run.record.result[1], None)


def _refusal(run: LiveRun, workload: Workload) -> str | None:
    settings, namespace = run.queue.settings, workload.identity.namespace
    if settings.pod_namespaces is not None and namespace not in settings.pod_namespaces:
        return f"queue {run.queue.path} takes no pods from the namespace {namespace}"
    if settings.max_priority is not None and workload.priority > settings.max_priority:
        return f"queue {run.queue.path} allows a priority of at most {settings.max_priority}"
    return None


def _key(record: Run) -> tuple[str, str]:
    return (record.application.namespace, record.outside or "")
