"""What follows when an attempt of a submitted application ends: a finish, a retry or a restart."""

from offerkit.core.lifecycle.attempts import Attempts
from offerkit.core.lifecycle.runs import Runs
from offerkit.core.lifecycle.transitions import FINISHED, PENDING, move
from offerkit.core.state.asks import Allocation, LiveRun
from offerkit.core.state.cluster import ClusterState
from offerkit.model.applications import OnFailure
from offerkit.model.runs import Executor, ExecutorState, Run, RunState


class Retries:
    def __init__(self, cluster: ClusterState, runs: Runs, attempts: Attempts) -> None:
        self._cluster = cluster
        self._runs = runs
        self._attempts = attempts

    def attempt_ended(self, allocation: Allocation) -> None:
        ask, executor, state = allocation.ask, allocation.executor, allocation.attempt.state
        run = ask.run
        if run.record.ended is not None:
            self._runs.drop_if_stopped(run)
            return
        if executor.removed:
            pass
        elif run.record.restarting:
            self._requeue(allocation, None)
        elif state is FINISHED:
            ask.finished += 1
            ask.follow()
            self._runs.finish_if_done(run)
        elif state is ExecutorState.FAILED and run.record.application.on_failure is OnFailure.FAIL:
            self._fail(allocation)
        elif self._needs_restart(allocation):
            self._restart(allocation)
        elif state is not ExecutorState.FAILED:
            self.retry_free(allocation)
        elif executor.failures < ask.group.retries:
            executor.failures += 1
            self._requeue(allocation, self._after(executor.failures))
        elif ask in run.deciding or (run.gang and run.gang.is_forming()):
            self._fail(allocation)
        self._finish_restart(run)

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
        if ask.active + ask.finished >= ask.group.min:
            return False
        # Whatever the policy, a gang that was launched only in part is rolled back.
        return policy is not OnFailure.RESTART_EXECUTOR or self._left_others_waiting(allocation)

    def _left_others_waiting(self, allocation: Allocation) -> bool:
        attempt = allocation.attempt
        if attempt.running_since is not None:
            return False
        others = self._attempts.of(allocation.ask.run.asks.values())
        return any(other.attempt.start == attempt.start for other in others)

    def _fail(self, allocation: Allocation) -> None:
        executor, attempt = allocation.executor, allocation.attempt
        cause = attempt.reason or f"exit code {attempt.exit_code}"
        self._runs.end(
            allocation.ask.run,
            RunState.FAILED,
            f"{executor.group}/{executor.index} failed: {cause}",
        )

    def retry_free(self, allocation: Allocation) -> None:
        """Requeues an executor without using a retry. The pause only stops a tight loop."""
        self._requeue(allocation, self._after(_false_starts(allocation.executor, allocation) - 1))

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
        if allocation.attempt.state is not ExecutorState.FAILED:
            record.not_before = self._after(_false_starts(record, allocation) - 1)
        elif record.failures < allocation.ask.group.retries:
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
            ended = [e for e in ask.executors if e.state is FINISHED and not e.removed]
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


def _false_starts(counted: Executor | Run, allocation: Allocation) -> int:
    """Counts this attempt into those in a row that never ran, and returns their number."""
    counted.false_starts = (
        counted.false_starts + 1 if allocation.attempt.running_since is None else 0
    )
    return counted.false_starts
