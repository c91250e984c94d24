"""External workloads, such as other people's pods, as runs. Each is an ask for one executor."""

from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.lifecycle.admission import admitted_group, refusal
from offerkit.core.lifecycle.attempts import Attempts
from offerkit.core.lifecycle.claim_sizes import ClaimSizes
from offerkit.core.lifecycle.external_runs import ExternalRuns
from offerkit.core.lifecycle.named_gangs import NamedGangs
from offerkit.core.lifecycle.retries import Retries
from offerkit.core.lifecycle.roll_backs import RollBacks
from offerkit.core.lifecycle.runs import Runs
from offerkit.core.lifecycle.vacancies import fill_vacancy
from offerkit.core.state.asks import Allocation, Ask, LiveRun
from offerkit.core.state.capacity import Grants
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.devices.needs import has_no_one_size
from offerkit.core.state.gangs import DeclaredGang
from offerkit.model.applications import Group
from offerkit.model.commands import Kill
from offerkit.model.events import WorkloadSeen
from offerkit.model.outside import Workload
from offerkit.model.runs import ON_NODE, Executor, ExecutorState, Run, RunState

_FOLLOWED = ("leaving", "controller", "daemon", "priority", "identity")


class External:
    def __init__(
        self,
        cluster: ClusterState,
        filters: Pipeline,
        runs: Runs,
        attempts: Attempts,
        retries: Retries,
    ) -> None:
        self._retries = retries
        self._cluster = cluster
        self._runs = runs
        self._attempts = attempts
        self.asks: dict[str, Ask] = {}  # By workload id.
        # Changes that came while a launch was on its way. They count if it fails.
        self._deferred: dict[str, WorkloadSeen] = {}
        self._sizes = ClaimSizes(cluster, filters)
        self.runs = ExternalRuns(cluster, runs)
        self._roll_backs = RollBacks(cluster, attempts)
        self.gangs = NamedGangs(cluster.outbox, runs, self._roll_backs)

    def restore(self, record: Run, executors: Iterable[Executor]) -> None:
        """Takes up a stored run with its executors."""
        run = self.runs.register(record)
        for executor in sorted(executors, key=lambda executor: executor.place):
            self._join(run, executor)
            if executor.state in ON_NODE:
                self._attempts.adopt(self._ask_for(run, executor), [executor])
            elif executor.state is ExecutorState.PENDING:
                self._runs.enqueue(self._ask_for(run, executor), [executor])

    def _ask_for(self, run: LiveRun, executor: Executor) -> Ask:
        """Makes the ask of an executor's workload, in place of any earlier one."""
        workload = executor.workload
        assert workload is not None
        ask = Ask(run, self._group_for(run, workload), executor.place, workload)
        ask.executors[0] = executor
        ask.suspended = self._runs.suspensions.reason_for(run.record, workload)
        if earlier := self.asks.get(workload.id):
            self._runs.resize(earlier, 0)
        self._runs.resize(ask, 1, new=earlier is None)
        left = earlier and self.gangs.leave(earlier)
        run.asks[workload.id] = self.asks[workload.id] = ask
        if ask.suspended:
            self._runs.suspensions.show(run)
        elif workload.gang and not workload.held:
            self.gangs.join(ask, workload)
        if left:
            self.gangs.end_if_empty(left)
        return ask

    def _group_for(self, run: LiveRun, workload: Workload) -> Group:
        group = admitted_group(self._cluster.settings, run.queue, workload)
        return self._sizes.narrowed(group, run.queue) if group.shape.rules.claims else group

    def _join(self, run: LiveRun, executor: Executor) -> None:
        """Takes in what an executor's workload means to its run."""
        if (workload := executor.workload) is None:
            return
        self.runs.joined(run, workload)
        suspended = self._runs.suspensions.reason_for(run.record, workload)
        if workload.declares and run.gang is None and not suspended:
            gang = run.gang = DeclaredGang(run, workload.declares, workload.declared_timeout)
            self._queue_anew(run)
            if workload.soft:
                due = run.record.submitted + (gang.timeout or self._cluster.settings.gangs.timeout)
                dissolve = partial(self._dissolve, run, gang)
                self._cluster.clock.timers.set(("soft gang", run.record.id), due, dissolve)

    def _queue_anew(self, run: LiveRun) -> None:
        for ask in [ask for ask in run.asks.values() if ask.pending]:
            self._runs.dequeue(ask)
            self._runs.enqueue(ask, ask.executors.values())

    def _dissolve(self, run: LiveRun, gang: DeclaredGang) -> None:
        """Lets the members of a gang that has not formed start one by one."""
        if gang.is_forming():
            self._runs.drop_stand_ins(gang)
            gang.expected = {}
            self._queue_anew(run)

    def review_queues(self) -> None:
        """Works out anew which queue each waiting workload is in, and what that admits."""
        for ask in [ask for ask in self.asks.values() if ask.pending]:
            assert ask.workload is not None
            if self._changes_queue(ask, ask.workload):
                self._move(ask, ask.workload)
            else:
                self._review_group(ask, ask.workload)

    def review_sizes(self) -> None:
        """Follows a change of the nodes in what waiting workloads' claims can come to."""
        for ask in list(self.asks.values()) if self._cluster.table.listing else ():
            if ask.pending and ask.workload and has_no_one_size(ask.workload.group.shape):
                self._review_group(ask, ask.workload)

    def _review_group(self, ask: Ask, workload: Workload) -> None:
        if self._group_for(ask.run, workload) != ask.group:
            self._runs.dequeue(ask)
            self._runs.enqueue(self._ask_for(ask.run, ask.executors[0]), ask.executors.values())

    def seen(self, event: WorkloadSeen) -> None:
        workload = event.workload
        ask = self.asks.get(workload.id)
        self._deferred.pop(workload.id, None)
        if ask is None:
            ask = self._add(workload)
        elif self._changes_queue(ask, workload):
            ask = self._move(ask, workload)
        executor = ask.executors[0]
        if event.attempt is not None and executor.state in ON_NODE:
            allocation = self._attempts.allocation(executor)
            if allocation.attempt.id != event.attempt:
                executor.removed = False
                self._attempts.end(allocation, ExecutorState.LOST, "placed by an earlier attempt")
                self.attempt_ended(allocation)
        if workload.id not in self.asks:
            return
        if executor.state is not ExecutorState.PENDING:
            self._follow_placed(ask, workload, event.grants)
            if event.attempt is None:
                self._deferred[workload.id] = event
        elif event.attempt or workload != ask.workload:
            self._runs.dequeue(ask)
            executor.workload = workload
            self._join(ask.run, executor)
            ask = self._ask_for(ask.run, executor)
            if event.attempt is None:
                self._runs.enqueue(ask, [executor])
            else:
                self._attempts.discover(ask, event.attempt, event.node, event.grants)
                self._runs.mark_running(ask.run)
                self._runs.gang_changed(ask)
        # Once on a node it can never be placed again.
        executor.removed |= event.attempt is not None
        self._cluster.outbox.record(executor)

    def _follow_placed(self, ask: Ask, workload: Workload, grants: Grants) -> None:
        """Takes the changes that still matter of a workload that has its node."""
        known = ask.workload
        assert known is not None
        now = replace(known, **{name: getattr(workload, name) for name in _FOLLOWED})
        now = replace(now, group=replace(known.group, preemptible=workload.group.preemptible))
        if workload.gang == known.gang and workload.gang_min is not None:
            now = replace(now, gang_min=workload.gang_min, min_resources=workload.min_resources)
        allocation = self._attempts.allocation(executor := ask.executors[0])
        # The backend cannot tell what a device is worth while it is not published.
        if not grants or any(g.gpu and not allocation.node.has_gpu(g.device) for g in ask.grants):
            grants = ask.grants
        if now != known or grants != ask.grants:
            executor.workload, allocation.attempt.grants = now, grants
            self.runs.joined(ask.run, now)
            renewed = self._ask_for(ask.run, executor)
            self._attempts.hand_over(allocation, renewed, executor)
            self._runs.gang_changed(renewed)

    def _changes_queue(self, ask: Ask, workload: Workload) -> bool:
        """One that is on a node moves only to a queue that it names, and that admits it."""
        if (path := self.runs.queue_for(workload)) == ask.run.queue.path:
            return False
        if not ask.per_node:
            return True
        queues = self._cluster.queues
        named = ask.active and workload.names_queue and queues.is_leaf(path)
        return bool(named) and refusal(queues.leaf(path), workload) is None

    def _move(self, ask: Ask, workload: Workload) -> Ask:
        """Hands a workload over to its application's run in another queue."""
        old = ask.executors[0]
        executor = self._new_executor(workload)
        executor.state, executor.attempts, executor.removed = old.state, old.attempts, old.removed
        executor.follows, old.moved = old.follows, True
        self._cluster.outbox.record(old)
        self._runs.dequeue(ask)
        moved = self._ask_for(run := self._runs.by_id[executor.run], executor)
        if old.state in ON_NODE:
            self._attempts.hand_over(self._attempts.allocation(old), moved, executor)
            self._runs.mark_running(run)
        else:
            self._runs.enqueue(moved, [executor])
        self._runs.remove_ask(ask)
        self.runs.left(ask)
        return moved

    def _new_executor(self, workload: Workload) -> Executor:
        run = self.runs.run_for(workload)
        self.runs.review_siblings(run)
        record, name = run.record, workload.group.name
        index = record.sizes.get(name, 0)
        executor = Executor(record.id, name, index, workload=workload, place=record.size)
        executor.added, record.sizes[name] = self._cluster.clock.now, index + 1
        self._cluster.outbox.record(record)
        self._cluster.outbox.record(executor)
        self._join(run, executor)
        return executor

    def _add(self, workload: Workload) -> Ask:
        executor = self._new_executor(workload)
        ask = self._ask_for(self._runs.by_id[executor.run], executor)
        fill_vacancy(ask.run.record, executor)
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
        for workload_id, ask in list(run.asks.items()):
            if not ask.per_node:
                self._cluster.outbox.commands.append(Kill(workload_id, ask.group.grace_period))
            self.withdraw(workload_id)
        self.runs.end(run, RunState.KILLED)

    def attempt_ended(self, allocation: Allocation) -> None:
        ask, executor = allocation.ask, allocation.executor
        if executor.removed:
            self._drop(ask)
            never_ran = allocation.attempt.running_since is None
            stuck = never_ran and allocation.attempt.stuck_since is not None
            if stuck or executor.state is ExecutorState.LOST:
                self._roll_backs.start(ask, in_part=never_ran)
        else:
            self._retries.retry_free(allocation)
            self._roll_backs.start(ask, in_part=True)
            if event := self._deferred.get(ask.id):
                self.seen(event)

    def _drop(self, ask: Ask) -> None:
        del self.asks[ask.id]
        self._deferred.pop(ask.id, None)
        self._runs.remove_ask(ask)
        if left := self.gangs.leave(ask, ask.executors[0].state is ExecutorState.FINISHED):
            self.gangs.end_if_empty(left)
        self._runs.gang_changed(ask)
        if ask.workload and ask.workload.declares and ask.group.leader:
            self._runs.drop_stand_ins(ask.run.gang)
        self.runs.left(ask)
