"""Beginning, stopping and ending attempts. What follows an end is for the caller to decide."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial

from offerkit.core.lifecycle.contact import Contact
from offerkit.core.lifecycle.foreign_use import ForeignUse
from offerkit.core.lifecycle.transitions import RUNNING, STARTING, move_all
from offerkit.core.state.asks import Allocation, Ask, Assignment
from offerkit.core.state.capacity import Grants
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.nodes import NodeState
from offerkit.model.charges import charge_of
from offerkit.model.commands import Kill, Launch
from offerkit.model.journal import Cause
from offerkit.model.resources import CPU, GPU, MILLI
from offerkit.model.runs import Attempt, Executor, ExecutorState, Run, Stop

KEPT_ATTEMPTS = 100  # Per executor. Preemptions and refused launches have no other bound.
DRAINED = "drained"


class Attempts:
    def __init__(self, cluster: ClusterState, contact: Contact) -> None:
        self._cluster = cluster
        self._clock = cluster.clock
        self._outbox = cluster.outbox
        self._accounts = cluster.accounts
        self._contact = contact
        self.launches: dict[NodeState, list[Launch]] = defaultdict(list)  # Not yet in an accept.
        self.draining: dict[str, Cause] = {}  # By node. `Drains` writes it.
        self.foreign_use = ForeignUse()

    def take_launches(self) -> dict[NodeState, list[Launch]]:
        launches, self.launches = self.launches, defaultdict(list)
        return launches

    def of(self, asks: Iterable[Ask]) -> list[Allocation]:
        """The allocations of these asks, by index."""
        return [self.allocation(executor) for ask in asks for executor in ask.placed()]

    def allocation(self, executor: Executor) -> Allocation:
        return self._accounts.allocations[executor.attempts[-1].id]

    def _begin(
        self, ask: Ask, executors: list[Executor], places: list[Assignment], known_id: str = ""
    ) -> list[Allocation]:
        """Gives each executor an attempt in its place."""
        now, allocations, node = self._clock.now, [], None
        for executor, place in zip(executors, places, strict=True):
            if place.node is not node:
                node = place.node
                name, host = node.name, node.node.host or node.name
            earlier = executor.attempts
            number = earlier[-1].number + 1 if earlier else 0
            key = known_id or f"{ask.id}.{executor.index}.{number}"
            attempt = Attempt(key, number, name, host, place.gpus, place.ports, now)
            attempt.grants = place.grants
            executor.attempts = (*earlier[1 - KEPT_ATTEMPTS :], attempt) if earlier else (attempt,)
            allocations.append(Allocation(ask, executor, attempt, place.node))
        move_all(executors, STARTING)
        self._outbox.record_all(executors)
        return allocations

    def launch(
        self, ask: Ask, assignments: list[Assignment], peers: dict[str, str], borrowing: bool
    ) -> None:
        """Starts an attempt of a pending executor on each. `peers` is read when the step ends."""
        run, workload, now = ask.run.record, ask.id if ask.workload else None, self._clock.now
        application, group, user = run.application, ask.group, ask.run.queue.settings.mesos_user
        executors, waits = ask.take_pending(len(assignments)), self._outbox.waits
        for executor in executors:
            if not executor.attempts:
                waits.append(
                    now - (ask.waiting_since if executor.added is None else executor.added)
                )
        allocations, attempts = self._begin(ask, executors, assignments), []
        for allocation in allocations:
            attempts.append(attempt := allocation.attempt)
            if borrowing and (lender := allocation.node.reservation):
                attempt.borrowed = lender.lead.run.record.id
            index = allocation.executor.index
            self.launches[allocation.node].append(
                Launch(run.id, application, group, index, ask.count, attempt, peers, workload, user)
            )
        self._contact.expect(attempts, now)
        self._accounts.allocate(ask, allocations)
        _charge(ask, allocations)

    def discover(self, ask: Ask, attempt_id: str, name: str, grants: Grants) -> None:
        """Takes up an external workload that is on a node already, and guesses counted GPUs."""
        node = self._cluster.table.ensure(name)
        devices = range(0 if node.lists_gpus else node.gpus)
        gpus = tuple(device for device in devices if node.devices[device] == MILLI)
        where = Assignment(node, gpus[: ask.demand.whole], (), grants)
        allocations = self._begin(ask, [ask.executors[0]], [where], attempt_id)
        self._accounts.adopt(ask, allocations, counted=False)
        _charge(ask, allocations)

    def adopt(self, ask: Ask, executors: list[Executor]) -> None:
        """Takes up the attempts that were live when the state was stored."""
        if not executors:
            return
        allocations, ensure = [], self._cluster.table.ensure
        for executor in executors:
            attempt = executor.attempts[-1]
            allocations.append(Allocation(ask, executor, attempt, ensure(attempt.node)))
        # No offer is known that could have left them out.
        self._accounts.adopt(ask, allocations, counted=True)
        followed = None  # A charge that is right for this ask. Most of the others are the same.
        for allocation in allocations:
            if (charge := allocation.attempt.charge) is None or charge != followed:
                self.follow_charge(allocation)
                followed = allocation.attempt.charge
            self._limit_runtime(allocation)

    def hand_over(self, allocation: Allocation, ask: Ask, executor: Executor) -> None:
        """Has an attempt go on as that of another ask. What it has used stays with its old run."""
        attempt, node = allocation.attempt, allocation.node
        counted, unreachable = attempt.id not in node.uncounted, attempt.unreachable
        self.set_unreachable(allocation, False)
        self._accounts.release(allocation.ask, [allocation])
        self._accounts.adopt(ask, [successor := Allocation(ask, executor, attempt, node)], counted)
        if ask.run is not allocation.ask.run:
            self._settle(allocation)
        self.follow_charge(successor)
        self.set_unreachable(successor, unreachable)
        if ("start", attempt.id) in self._clock.timers:
            self.limit_start(successor, attempt.reason)

    def _settle(self, allocation: Allocation) -> None:
        """Meters what a live attempt has used so far."""
        self._outbox.meter.add(allocation.ask.run.record, allocation.attempt, self._clock.now)
        allocation.attempt.charged_since = self._clock.now

    def follow_charge(self, allocation: Allocation) -> None:
        """From now on, charges an attempt what its queue counts for it now."""
        old, counted = allocation.attempt.charge, allocation.ask.charge
        if old is None or (old.cpu, old.gpu) != (counted.get(CPU, 0), counted.get(GPU, 0)):
            if old:  # One from an older snapshot has none.
                self._settle(allocation)
            _charge(allocation.ask, [allocation])
            self._outbox.record(allocation.executor)

    def learn_models(self, node: NodeState) -> None:
        """Names the GPUs of the attempts that were on a node before its model was known."""
        for allocation in node.allocations.values():
            attempt = allocation.attempt
            if (old := attempt.charge) and any(not model for model, _ in old.gpus):
                attempt.charge = charge_of({CPU: old.cpu, GPU: old.gpu}, node.node, attempt.grants)
                self._outbox.record(allocation.executor)

    def set_unreachable(self, allocation: Allocation, unreachable: bool) -> None:
        if allocation.attempt.unreachable != unreachable:
            allocation.attempt.unreachable, record = unreachable, allocation.ask.run.record
            record.unreachable += 1 if unreachable else -1
            self._outbox.record(allocation.executor)
            self._outbox.record(record)

    def limit_start(self, allocation: Allocation, cause: str | None) -> None:
        """Has an attempt fail if this cause still keeps it from starting at its deadline."""
        attempt, workload = allocation.attempt, allocation.ask.workload
        if (
            cause is None
            or attempt.state is not STARTING
            or (workload and not workload.placed_by_us)
        ):
            self._clock.timers.cancel(("start", attempt.id))
            return
        if attempt.stuck_since is None:
            attempt.stuck_since = self._clock.now
            self._outbox.record(allocation.executor)
        due = attempt.stuck_since + self._cluster.settings.failures.start_timeout
        stop = partial(self.stop, allocation, ExecutorState.FAILED, f"it could not start: {cause}")
        self._clock.timers.set(("start", attempt.id), due, stop)

    def progress(self, allocation: Allocation, state: ExecutorState, reason: str | None) -> None:
        """Follows a status that says `starting` or `running`."""
        attempt = allocation.attempt
        if attempt.stop:
            self.kill(allocation)  # The kill may have overtaken its launch.
        if attempt.state is STARTING and (state is not STARTING or reason != attempt.reason):
            attempt.reason = reason
            self._outbox.record(allocation.executor)
            if state is RUNNING:
                self.start_all(allocation.ask, [allocation])
                return
        if allocation.ask.max_hold_time is not None and not attempt.stop:
            self._limit_runtime(allocation)

    def start_all(self, ask: Ask, allocations: list[Allocation]) -> None:
        """Has attempts of one ask go from `starting` to `running`."""
        executors, attempts = [], []
        for allocation in allocations:
            executors.append(allocation.executor)
            attempts.append(attempt := allocation.attempt)
            attempt.state = RUNNING
        move_all(executors, RUNNING)
        self._outbox.record_all(executors)
        self._contact.confirm(attempts)
        self._accounts.mark_running(ask, allocations, self._clock.now)
        for allocation in allocations if ask.max_hold_time is not None else ():
            if not allocation.attempt.stop:
                self._limit_runtime(allocation)

    def _limit_runtime(self, allocation: Allocation) -> None:
        limit, since = allocation.ask.group.max_runtime, allocation.attempt.running_since
        # An external workload's limit is its own cluster's to enforce.
        if limit is not None and since is not None and not allocation.ask.workload:
            overrun = partial(self._overrun, allocation)
            self._clock.timers.set(("runtime", allocation.attempt.id), since + limit, overrun)

    def _overrun(self, allocation: Allocation) -> None:
        """One that may have finished in time is left to its next status, which sets this again."""
        if not self._contact.is_stale(allocation.attempt.id):
            self.stop(allocation, ExecutorState.FAILED, "passed max_runtime", overran=True)

    def stop(
        self,
        allocation: Allocation,
        state: ExecutorState,
        reason: str,
        preemptor: str | None = None,
        overran: bool = False,
    ) -> None:
        """Has an attempt killed. It keeps its room until the backend says that it has ended."""
        if allocation.attempt.stop is None:
            self._accounts.mark_stopping(
                allocation, Stop(state, reason, self._clock.now, preemptor, overran)
            )
            self._outbox.record(allocation.executor)
            self.kill(allocation)

    def preempt(
        self, allocation: Allocation, cause: Cause, reason: str, preemptor: Run | None = None
    ) -> None:
        """Stops an attempt for no fault of its own, and enters that in the journal."""
        if allocation.attempt.stop is None:
            victim, node = allocation.ask.run.record, allocation.node.name
            self._outbox.journal.add_preemption(victim, node, self._clock.now, cause, preemptor)
            preemptor_id = preemptor.id if preemptor else None
            self.stop(allocation, ExecutorState.PREEMPTED, reason, preemptor_id)

    def kill(self, allocation: Allocation) -> None:
        """Sends a kill, which is safe to repeat."""
        if self._contact.connected:
            stop, grace = allocation.attempt.stop, allocation.ask.group.grace_period
            why = stop.reason if stop and stop.state is ExecutorState.PREEMPTED else None
            self._outbox.commands.append(Kill(allocation.attempt.id, grace, why, why == DRAINED))

    def end(self, allocation: Allocation, state: ExecutorState, reason: str | None) -> None:
        """Ends an attempt, frees its room, and leaves its executor in the state of that end."""
        attempt, run, now = allocation.attempt, allocation.ask.run.record, self._clock.now
        if attempt.stop and not self._finished_first(attempt.stop, state):
            # How a process answers SIGTERM says nothing about why it was stopped.
            state, reason = attempt.stop.state, attempt.stop.reason
        elif state is ExecutorState.PREEMPTED:  # As when a disruption budget lets a drain go on.
            cause = self.draining.get(attempt.node, Cause.CLUSTER)
            said = reason if cause is Cause.CLUSTER else None
            self._outbox.journal.add_preemption(run, attempt.node, now, cause, reason=said)
        attempt.reason = reason
        if attempt.stuck_since is not None:
            self._clock.timers.cancel(("start", attempt.id))
        self.set_unreachable(allocation, False)
        self.end_all(allocation.ask, [allocation], state)

    def end_all(self, ask: Ask, allocations: list[Allocation], state: ExecutorState) -> None:
        """Ends attempts of one ask that are neither stuck nor unreachable, just as stated."""
        now, executors, attempts = self._clock.now, [], []
        for allocation in allocations:
            executors.append(allocation.executor)
            attempts.append(attempt := allocation.attempt)
            attempt.state, attempt.end = state, now
        self._outbox.meter.add_all(ask.run.record, attempts, now)
        move_all(executors, state)
        self._contact.confirm(attempts)
        for attempt in attempts if ask.group.max_runtime is not None else ():
            self._clock.timers.cancel(("runtime", attempt.id))
        for allocation in allocations if self._cluster.capabilities.exclusive_offers else ():
            self.foreign_use.note_end(allocation.node, now)
        self._accounts.release(ask, allocations)
        self._outbox.record_all(executors)

    def _finished_first(self, stop: Stop, state: ExecutorState) -> bool:
        """Whether it is a victim that had done its work before the kill came."""
        finished = state is ExecutorState.FINISHED and self._cluster.capabilities.tells_finishes
        return finished and stop.state is ExecutorState.PREEMPTED


def _charge(ask: Ask, allocations: list[Allocation]) -> None:
    """Keeps in attempts what their queue counts for them, which then outlasts their node."""
    models, charge = None, None  # Without grants, it is the same on all nodes of these models.
    for allocation in allocations:
        attempt, node = allocation.attempt, allocation.node.node
        if attempt.grants:
            attempt.charge = charge_of(ask.charge, node, attempt.grants)
            continue
        if node.gpu_names != models:
            models, charge = node.gpu_names, charge_of(ask.charge, node)
        attempt.charge = charge
