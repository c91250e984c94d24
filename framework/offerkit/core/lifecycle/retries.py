"""What follows when an attempt of a submitted application ends: a finish, a retry or a restart."""

from offerkit.core.lifecycle.attempts import Attempts
from offerkit.core.lifecycle.results import count_end, say_failure
from offerkit.core.lifecycle.runs import Runs
from offerkit.core.lifecycle.transitions import FINISHED, PENDING, move
from offerkit.core.state.asks import Allocation, Ask, LiveRun
from offerkit.core.state.cluster import ClusterState
from offerkit.model.applications import OnFailure, OnTimeout
from offerkit.model.runs import Executor, ExecutorState, Run, RunState


class Retries:
    def __init__(self, cluster: ClusterState, runs: Runs, attempts: Attempts) -> None:
        self._cluster = cluster
        self._runs = runs
        self._attempts = attempts

    def attempt_ended(self, allocation: Allocation) -> None:
        ask, run = allocation.ask, allocation.ask.run
        if run.record.ended is not None:
            self._runs.drop_if_stopped(run)
            return
        if not allocation.executor.removed:
            self._follow(allocation)
        if ask.held_back:
            self._runs.enqueue(ask, ())  # Its turn goes to the next.
        self._finish_restart(run)

    def all_finished(self, ask: Ask, count: int) -> None:
        """As `attempt_ended` for so many where `finish_is_final`."""
        ask.finished += count
        ask.follow()
        self._runs.finish_if_done(ask.run)
        if ask.held_back:
            self._runs.enqueue(ask, ())

    def _follow(self, allocation: Allocation) -> None:
        ask, executor, state = allocation.ask, allocation.executor, allocation.attempt.state
        run, policy = ask.run, ask.run.record.application.on_failure
        if run.record.restarting:
            self._requeue(allocation, None)
        elif ask.group.is_service:
            self._bring_back(allocation)
        elif state is FINISHED:
            self._settle(allocation)
        elif state is ExecutorState.FAILED and policy is OnFailure.FAIL:
            self._fail(allocation)
        elif self._needs_restart(allocation):
            self._restart(allocation)
        elif state is not ExecutorState.FAILED:
            self.retry_free(allocation)
        elif _may_retry(executor, allocation):
            executor.failures += 1
            self._requeue(allocation, self._after(executor.failures))
        elif policy is OnFailure.CONTINUE:
            self._settle(allocation)
        elif ask in run.deciding or (run.gang and run.gang.is_forming()):
            self._fail(allocation)

    def _settle(self, allocation: Allocation) -> None:
        """Counts an executor as done."""
        count_end(allocation.ask, allocation.executor, 1)
        allocation.ask.follow()
        self._runs.finish_if_done(allocation.ask.run)

    def _bring_back(self, allocation: Allocation) -> None:
        """Starts an executor of a service again, however it ended."""
        # One beside a gang uses no retry, and so could keep that from ever finishing.
        if allocation.ask.group.min and self._needs_restart(allocation):
            self._restart(allocation)
        else:
            self.retry_free(allocation)

    def _needs_restart(self, allocation: Allocation) -> bool:
        ask, gang = allocation.ask, allocation.ask.run.gang
        policy = ask.run.record.application.on_failure
        if gang is None:
            return False
        if policy is OnFailure.RESTART_GANG:
            # One that was only scaled away and back is no reason.
            return (
                allocation.attempt.state is not ExecutorState.KILLED or not allocation.attempt.stop
            )
        if ask.active + ask.done >= ask.group.min:
            return False
        # Whatever the policy, a gang that was launched only in part is rolled back.
        alone = policy in (OnFailure.RESTART_EXECUTOR, OnFailure.CONTINUE)
        return not alone or self._left_others_waiting(allocation)

    def _left_others_waiting(self, allocation: Allocation) -> bool:
        attempt = allocation.attempt
        if attempt.running_since is not None:
            return False
        others = self._attempts.of(allocation.ask.run.asks.values())
        return any(other.attempt.start == attempt.start for other in others)

    def _fail(self, allocation: Allocation) -> None:
        self._runs.end(allocation.ask.run, RunState.FAILED, say_failure(allocation.executor))

    def retry_free(self, allocation: Allocation) -> None:
        """Requeues an executor without using a retry."""
        self._requeue(allocation, self._after(self._setbacks(allocation.executor, allocation)))

    def _setbacks(self, counted: Executor | Run, allocation: Allocation) -> int:
        """Counts an end that uses no retry, and returns the setbacks to back off for."""
        attempt, since = allocation.attempt, allocation.attempt.running_since
        if allocation.ask.group.is_service and attempt.state in (FINISHED, ExecutorState.FAILED):
            spell = 0 if since is None else self._cluster.clock.now - since
            healthy = spell >= self._cluster.settings.failures.healthy_after
            counted.false_starts = 1 if healthy else counted.false_starts + 1
            return counted.false_starts
        counted.false_starts = counted.false_starts + 1 if since is None else 0
        return counted.false_starts - 1  # This pause only stops a tight loop.

    def _after(self, setbacks: int) -> float:
        """When the backoff after so many setbacks in a row ends."""
        settings = self._cluster.settings.failures
        pause = settings.backoff * 2 ** min(setbacks - 1, 60) if setbacks > 0 else 0.0
        return self._cluster.clock.now + float(min(pause, settings.max_backoff))

    def _requeue(self, allocation: Allocation, not_before: float | None) -> None:
        move(allocation.executor, PENDING)
        allocation.executor.not_before = not_before
        self._runs.enqueue(allocation.ask, [allocation.executor])

    def _restart(self, allocation: Allocation) -> None:
        """Stops a gang to start it again. It keeps its place, and uses one retry for all."""
        run, record = allocation.ask.run, allocation.ask.run.record
        if allocation.attempt.state is not ExecutorState.FAILED or allocation.ask.group.is_service:
            record.not_before = self._after(self._setbacks(record, allocation))
        elif _may_retry(record, allocation):
            record.failures += 1
            record.not_before = self._after(record.failures)
        else:
            self._fail(allocation)
            return
        record.restarting = True
        self._cluster.outbox.record(record)
        self._requeue(allocation, None)
        reason = (
            f"the gang restarts after {allocation.executor.group}/{allocation.executor.index} ended"
        )
        for other in self._attempts.of(run.asks.values()):
            self._attempts.stop(other, ExecutorState.KILLED, reason)
        for ask in run.asks.values():
            # Those of the gang that had finished are needed again by the rest.
            ended = [e for e in ask.executors.values() if e.state is FINISHED and not e.removed]
            for executor in ended if ask.group.min else ():
                move(executor, PENDING)
                executor.not_before = None
                self._cluster.outbox.record(executor)
                ask.finished -= 1
                self._runs.enqueue(ask, [executor])

    def _finish_restart(self, run: LiveRun) -> None:
        if run.record.restarting and run.record.ended is None and not run.on_nodes:
            run.record.restarting = False
            self._cluster.outbox.record(run.record)
            self._runs.activate_after_backoff(run)
            self._runs.gang_changed(next(iter(run.asks.values())))


def finish_is_final(ask: Ask) -> bool:
    """Whether an executor of it that finishes is simply done."""
    record = ask.run.record
    return not (ask.workload or ask.group.is_service or record.restarting) and record.ended is None


def _may_retry(counted: Executor | Run, allocation: Allocation) -> bool:
    group, stop = allocation.ask.group, allocation.attempt.stop
    is_final = stop is not None and stop.overran and group.on_timeout is OnTimeout.FAIL
    return counted.failures < group.retries and not is_final
