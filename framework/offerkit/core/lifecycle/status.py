"""Following the backend's status updates, and chasing those that do not come."""

import math
from collections.abc import Iterable
from functools import partial

from offerkit.core.lifecycle.attempts import Attempts
from offerkit.core.lifecycle.contact import Contact
from offerkit.core.lifecycle.external import External
from offerkit.core.lifecycle.failing_nodes import FailingNodes
from offerkit.core.lifecycle.retries import Retries, finish_is_final
from offerkit.core.lifecycle.transitions import FINISHED, RUNNING
from offerkit.core.state.asks import Allocation
from offerkit.core.state.cluster import ClusterState
from offerkit.model.commands import Acknowledge, Kill, Reconcile
from offerkit.model.events import ExecutorChanged
from offerkit.model.nodes import UNREACHABLE
from offerkit.model.runs import ON_NODE, ExecutorState, WrittenOff
from offerkit.model.state import State

WRITTEN_OFF_FOR = 14 * 86400.0  # As long as a Mesos master remembers an unreachable agent.
_ASK_AGAIN_AFTER = 3.0
_NO_NEWS = "no news from the cluster"
_CHASE = ("chase", "")


class StatusUpdates:
    def __init__(
        self,
        cluster: ClusterState,
        contact: Contact,
        attempts: Attempts,
        retries: Retries,
        external: External,
        failing_nodes: FailingNodes,
    ) -> None:
        self._cluster = cluster
        self._clock = cluster.clock
        self._outbox = cluster.outbox
        self._allocations = cluster.accounts.allocations
        self._contact = contact
        self._attempts = attempts
        self._retries = retries
        self._external = external
        self._failing_nodes = failing_nodes
        self._written_off: dict[str, WrittenOff] = {}
        self._question: Reconcile | None = None  # What `connect` has asked in this step.
        self.unsure: list[str] | None = None  # In a copy: the only attempts that need a status.
        self.strays: set[str] = set()  # Ours by their labels, but unknown. Never killed unasked.

    def dump(self, state: State) -> None:
        state.written_off = list(self._written_off.values())

    def load(self, state: State) -> None:
        for record in state.written_off:
            self._remember(record)

    def connect(self) -> None:
        """Asks for the status of every attempt that may be running."""
        unsure = self._allocations if self.unsure is None else self.unsure
        self._contact.connect(unsure, self._clock.now)
        self._clock.timers.cancel(_CHASE)
        self._question = self._reconcile((*unsure, *self._written_off))

    def drop_answered(self) -> None:
        """Does not ask about attempts that were confirmed in the same step as the connection.

        A warm standby's backend tells of them all at once, and would otherwise do so twice.
        """
        question, self._question = self._question, None
        if question is None:
            return
        commands, in_doubt = self._outbox.commands, self._contact.in_doubt
        left = tuple(a for a in question.attempts if a in in_doubt or a not in self._allocations)
        place = next(at for at, command in enumerate(commands) if command is question)
        commands[place : place + 1] = [Reconcile(left)] if left else []

    def _reconcile(self, attempts: tuple[str, ...] = ()) -> Reconcile | None:
        """Asks, and soon asks again: a Mesos master that has just started ignores some."""
        attempts = attempts or tuple(sorted(self._contact.unreconciled))
        if not (attempts and self._contact.connected):
            return None
        self._outbox.commands.append(question := Reconcile(attempts))
        again = self._clock.now + _ASK_AGAIN_AFTER
        self._clock.renewals.set(("reconcile", ""), again, self._reconcile)
        return question

    def update(self, statuses: Iterable[ExecutorChanged]) -> None:
        """Follows them in order. Routine ones in a row, of one ask and state, go as one batch."""
        batch: list[Allocation] = []
        ask, state, find = None, RUNNING, self._allocations.get
        for status in statuses:
            allocation = find(status.attempt)
            alike = allocation and allocation.ask is ask and status.state is state
            if not (alike and allocation and _take_routine(allocation, status)):
                if batch:
                    self._follow_batch(state, batch)
                    batch, allocation = [], find(status.attempt)
                if not (allocation and _begins_batch(allocation, status)):
                    ask = None
                    self._update(status)
                    continue
                ask, state = allocation.ask, status.state
            batch.append(allocation)
            if status.receipt is not None:
                self._outbox.commands.append(Acknowledge(status.receipt))
        if batch:
            self._follow_batch(state, batch)

    def _follow_batch(self, state: ExecutorState, batch: list[Allocation]) -> None:
        ask = batch[0].ask
        if state is RUNNING:
            self._attempts.start_all(ask, batch)
        else:
            self._failing_nodes.forgive(batch)
            self._attempts.end_all(ask, batch, state)
            self._retries.all_finished(ask, len(batch))

    def _update(self, status: ExecutorChanged) -> None:
        if status.receipt is not None:
            self._outbox.commands.append(Acknowledge(status.receipt))
        allocation = self._allocations.get(status.attempt)
        if allocation is None:
            self._update_unknown(status)
            return
        attempt = allocation.attempt
        if status.unreachable or (status.unlisted and _may_run_unseen(allocation)):
            self._contact.doubt(attempt.id, self._clock.now)
            self._attempts.set_unreachable(allocation, True)
            return
        if status.backend_id and status.backend_id != attempt.backend_id:
            attempt.backend_id = status.backend_id
            self._outbox.record(allocation.executor)
        if status.state in ON_NODE:
            self._contact.confirm([attempt])
            self._attempts.set_unreachable(allocation, allocation.node.node.trouble == UNREACHABLE)
            self._attempts.progress(allocation, status.state, status.reason)
            if status.restarts != attempt.restarts:
                attempt.restarts, attempt.reason = status.restarts, status.reason
                self._outbox.record(allocation.executor)
            if status.cannot_start or attempt.stuck_since is not None:
                self._attempts.limit_start(
                    allocation, status.reason if status.cannot_start else None
                )
            return
        attempt.exit_code = status.exit_code
        self._failing_nodes.judge(allocation, status)
        if status.may_return:
            self._write_off(allocation, status.reason)
        else:
            self.end(allocation, status.state, status.reason)

    def _update_unknown(self, status: ExecutorChanged) -> None:
        if status.state not in ON_NODE or status.unreachable:
            self.strays.discard(status.attempt)
        elif status.attempt in self._written_off:
            self._outbox.commands.append(Kill(status.attempt, 0.0))
        else:
            self.strays.add(status.attempt)

    def end(self, allocation: Allocation, state: ExecutorState, reason: str | None) -> None:
        """Ends an attempt, and has its kind of run decide what follows."""
        self._attempts.end(allocation, state, reason)
        (self._external if allocation.ask.workload else self._retries).attempt_ended(allocation)

    def lose_with_node(self, allocation: Allocation) -> None:
        """Writes off an attempt whose node is gone, and kills it in case the node comes back."""
        if not allocation.ask.workload:
            self._attempts.kill(allocation)
        self._write_off(allocation, "node lost")

    def _write_off(self, allocation: Allocation, reason: str | None) -> None:
        # An external workload is never replaced, so one that turns up is no duplicate.
        if not allocation.ask.workload:
            record = WrittenOff(allocation.attempt.id, self._clock.now + WRITTEN_OFF_FOR)
            self._outbox.record(record)
            self._remember(record)
        self.end(allocation, ExecutorState.LOST, reason)

    def is_written_off(self, attempt: str) -> bool:
        return attempt in self._written_off

    def _remember(self, record: WrittenOff) -> None:
        self._written_off[record.attempt] = record
        forget = partial(self._written_off.pop, record.attempt)
        self._clock.renewals.set(("written off", record.attempt), record.until, forget)

    def set_deadline(self) -> None:
        """Keeps the one timer that serves all launches and stops that await an answer."""
        timers, contact = self._clock.timers, self._contact
        if not (contact.connected and (contact.in_doubt or self._cluster.accounts.stopping)):
            timers.cancel(_CHASE)
        elif _CHASE not in timers:
            now, settings = self._clock.now, self._cluster.settings.failures
            oldest = next(iter(contact.in_doubt.values()), math.inf)
            due = min(now + settings.confirm_timeout, max(oldest + settings.lost_after, now))
            timers.set(_CHASE, due, partial(self._chase, due))

    def _chase(self, due: float) -> None:
        """Reconciles the launches in doubt, which are never sent again, and repeats the kills."""
        if not self._contact.connected:
            return
        now, settings = self._clock.now, self._cluster.settings.failures
        # If the scheduler itself stood still, that says nothing about the cluster.
        self._contact.stop_waiting(now - due if now - due > settings.confirm_timeout else 0)
        overdue = []
        for attempt, since in list(self._contact.in_doubt.items()):
            if since + settings.lost_after <= now:
                allocation = self._allocations[attempt]
                away = allocation.node.node.trouble
                self._write_off(allocation, f"its node is {away}" if away else _NO_NEWS)
            elif since + settings.confirm_timeout <= now:
                overdue.append(attempt)
        if overdue:
            self._outbox.commands.append(Reconcile(tuple(overdue)))
        for allocation in self._cluster.accounts.stopping.values():
            stop = allocation.attempt.stop
            if stop and stop.asked + allocation.ask.group.grace_period <= now:
                self._attempts.kill(allocation)


def _begins_batch(allocation: Allocation, status: ExecutorChanged) -> bool:
    expected = status.state is RUNNING or (
        status.state is FINISHED and finish_is_final(allocation.ask)
    )
    return expected and _take_routine(allocation, status)


def _take_routine(allocation: Allocation, status: ExecutorChanged) -> bool:
    """Copies a start or a finish into its attempt, if that is new and all that has happened."""
    attempt, state = allocation.attempt, status.state
    if status.unreachable or status.unlisted or status.may_return or status.cannot_start:
        return False
    if status.restarts or attempt.restarts or attempt.stop or attempt.unreachable:
        return False
    if attempt.state is state or attempt.stuck_since is not None:
        return False
    if allocation.node.node.trouble if state is RUNNING else allocation.executor.removed:
        return False
    attempt.state, attempt.reason = state, status.reason
    if status.backend_id:
        attempt.backend_id = status.backend_id
    if state is FINISHED:
        attempt.exit_code = status.exit_code
    return True


def _may_run_unseen(allocation: Allocation) -> bool:
    """Whether it is known to have reached its node, or that node is out of touch."""
    node = allocation.node.node
    away = not node.resources or not (node.schedulable or node.closed)
    return away or allocation.attempt.running_since is not None
