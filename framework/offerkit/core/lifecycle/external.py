"""External workloads, such as other people's pods, as runs. Each is an ask for one executor."""

from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from offerkit.core.lifecycle.attempts import Attempts
from offerkit.core.lifecycle.named_gangs import NamedGangs
from offerkit.core.lifecycle.retries import Retries
from offerkit.core.lifecycle.runs import Runs
from offerkit.core.state.asks import Allocation, Ask, LiveRun
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.gangs import DeclaredGang, NamedGang
from offerkit.model.applications import Application
from offerkit.model.commands import Kill
from offerkit.model.events import WorkloadSeen
from offerkit.model.outside import Workload
from offerkit.model.runs import ON_NODE, Executor, ExecutorState, Run, RunState

# Without a leader, the run takes the last of these that any executor came to.
_RESULTS = (RunState.KILLED, RunState.FINISHED, RunState.FAILED)


class External:
    def __init__(
        self, cluster: ClusterState, runs: Runs, attempts: Attempts, retries: Retries
    ) -> None:
        self._retries = retries
        self._cluster = cluster
        self._runs = runs
        self._attempts = attempts
        self.asks: dict[str, Ask] = {}  # By workload id.
        self._by_key: dict[tuple[str, str], LiveRun] = {}
        self._emptied: dict[LiveRun, None] = {}
        self.gangs = NamedGangs(cluster.outbox, runs)

    def restore(self, record: Run, executors: Iterable[Executor]) -> None:
        """Takes up a stored run with its executors."""
        run = self._register(record)
        for executor in sorted(executors, key=lambda executor: executor.place):
            self._declare(run, executor)
            if executor.state in ON_NODE:
                self._attempts.adopt(self._ask_for(run, executor), executor)
            elif executor.state is ExecutorState.PENDING:
                self._runs.enqueue(self._ask_for(run, executor), [executor])
        if not run.asks:
            self._emptied[run] = None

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
        record = Run(
            f"{name}-{sequence}", application, sequence, self._cluster.clock.now, {}, owner
        )
        record.outside = workload.application
        return self._register(record)

    def _ask_for(self, run: LiveRun, executor: Executor) -> Ask:
        """Makes the ask of an executor's workload, in place of any earlier one."""
        workload = executor.workload
        assert workload is not None
        group = workload.group
        if refusal := _refusal(run, workload):
            rules = replace(group.shape.rules, blocked=refusal)
            group = replace(group, shape=replace(group.shape, rules=rules))
        ask = Ask(run, group, executor.place, workload)
        ask.executors = [executor]
        ask.suspended = self._runs.suspensions.reason_for(run.record, workload)
        if earlier := self.asks.get(workload.id):
            self._runs.resize(earlier, 0)
        self._runs.resize(ask, 1, new=earlier is None)
        left = earlier and self.gangs.leave(earlier)
        run.asks[workload.id] = self.asks[workload.id] = ask
        if ask.suspended:
            self._runs.suspensions.show(run)
        elif workload.gang:
            self.gangs.join(ask, workload)
        if left:
            self.gangs.end_if_empty(left)
        return ask

    def _declare(self, run: LiveRun, executor: Executor) -> None:
        workload = executor.workload
        if not (workload and workload.declares and run.gang is None):
            return
        if not self._runs.suspensions.reason_for(run.record, workload):
            earlier = [ask for ask in run.asks.values() if ask.pending]
            run.gang = DeclaredGang(run, workload.declares, workload.declared_timeout)
            for ask in earlier:
                self._runs.dequeue(ask)
                self._runs.enqueue(ask, ask.executors)

    def _complete_or_roll_back(self, ask: Ask) -> None:
        """Gives a gang a while to make up for a member whose binding failed, and then stops it."""
        gang, timers = ask.named_gang, self._cluster.clock.timers
        if isinstance(gang, NamedGang) and (key := ("roll back", ask.id)) not in timers:
            until = self._cluster.clock.now + self._cluster.settings.gangs.timeout
            timers.set(key, until, partial(self._roll_back, gang))

    def _roll_back(self, gang: NamedGang) -> None:
        for allocation in self._attempts.of(gang.members()) if gang.is_forming() else ():
            self._attempts.stop(allocation, ExecutorState.KILLED, "its gang could not be completed")

    def review_queues(self) -> None:
        """Asks each waiting workload's queue again whether it admits its namespace and priority."""
        for ask in [ask for ask in self.asks.values() if ask.pending]:
            assert ask.workload is not None
            refusal = _refusal(ask.run, ask.workload) or ask.workload.group.shape.rules.blocked
            if refusal != ask.group.shape.rules.blocked:
                self._runs.dequeue(ask)
                self._runs.enqueue(self._ask_for(ask.run, ask.executors[0]), ask.executors)

    def seen(self, event: WorkloadSeen) -> None:
        workload = event.workload
        ask = self.asks.get(workload.id) or self._add(workload)
        executor = ask.executors[0]
        if event.attempt is not None and executor.state in ON_NODE:
            allocation = self._attempts.allocation(executor)
            if allocation.attempt.id != event.attempt:
                executor.removed = False
                self._attempts.end(allocation, ExecutorState.LOST, "placed by an earlier attempt")
                self.attempt_ended(allocation)
        if workload.id not in self.asks:
            return
        if executor.state is ExecutorState.PENDING and (event.attempt or workload != ask.workload):
            self._runs.dequeue(ask)
            executor.workload = workload
            ask = self._ask_for(ask.run, executor)
            if event.attempt is None:
                self._runs.enqueue(ask, [executor])
            else:
                self._attempts.discover(ask, event.attempt, event.node)
                self._runs.mark_running(ask.run)
                self._runs.gang_changed(ask)
        # Once on a node it can never be placed again.
        executor.removed |= event.attempt is not None
        self._cluster.outbox.record(executor)

    def _add(self, workload: Workload) -> Ask:
        run = self._run_of(workload)
        record, name = run.record, workload.group.name
        index = record.sizes.get(name, 0)
        executor = Executor(record.id, name, index, workload=workload, place=record.size)
        executor.added, record.sizes[name] = self._cluster.clock.now, index + 1
        self._cluster.outbox.record(record)
        self._declare(run, executor)
        ask = self._ask_for(run, executor)
        self._runs.enqueue(ask, [executor])
        return ask

    def withdraw(self, workload_id: str) -> None:
        """Removes a workload. One that is on a node keeps its room until its attempt ends."""
        if ask := self.asks.get(workload_id):
            executor = ask.executors[0]
            executor.removed = True
            self._cluster.outbox.record(executor)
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
                self._cluster.outbox.commands.append(Kill(workload_id, ask.group.grace_period))
            self.withdraw(workload_id)
        self._runs.end(run, RunState.KILLED, None)

    def attempt_ended(self, allocation: Allocation) -> None:
        ask, executor = allocation.ask, allocation.executor
        if executor.removed:
            self._drop(ask)
        else:
            self._retries.retry_free(allocation)
            self._complete_or_roll_back(ask)

    def _drop(self, ask: Ask) -> None:
        run, record, executor = ask.run, ask.run.record, ask.executors[0]
        del self.asks[ask.id]
        self._runs.remove_ask(ask)
        if left := self.gangs.leave(ask, executor.state is ExecutorState.FINISHED):
            self.gangs.end_if_empty(left)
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
            self._cluster.outbox.record(record)
        self._emptied[run] = None

    def end_empty_runs(self) -> None:
        """Ends the runs that have no workload left. It follows all of a step's events."""
        runs, self._emptied = self._emptied, {}
        for run in runs:
            if not run.asks and run.record.ended is None:
                del self._by_key[_key(run.record)]
                result = run.record.result
                self._runs.end(run, result[1] if result else RunState.FAILED, None)


def _refusal(run: LiveRun, workload: Workload) -> str | None:
    settings, namespace = run.queue.settings, workload.identity.namespace
    if settings.pod_namespaces is not None and namespace not in settings.pod_namespaces:
        return f"queue {run.queue.path} takes no pods from the namespace {namespace}"
    if settings.max_priority is not None and workload.priority > settings.max_priority:
        return f"queue {run.queue.path} allows a priority of at most {settings.max_priority}"
    return None


def _key(record: Run) -> tuple[str, str]:
    return (record.application.namespace, record.outside or "")
