"""What follows when an attempt of a submitted application ends: a finish, a retry or a restart."""

from offerkit.core.asks import LiveRun, Placed
from offerkit.core.attempts import Attempts
from offerkit.core.journal import Journal
from offerkit.core.runs import Runs
from offerkit.model.applications import OnFailure
from offerkit.model.runs import Executor, ExecutorState, Run, RunState


class Endings:
    def __init__(self, journal: Journal, runs: Runs, attempts: Attempts) -> None:
        self._journal = journal
        self._runs = runs
        self._attempts = attempts

    def attempt_ended(self, placed: Placed) -> None:
        ask, executor, state = placed.ask, placed.executor, placed.attempt.state
        run = ask.run
        executor.state = state
        if run.record.ended is not None:
            self._runs.drop_if_stopped(run)
            return
        if executor.removed:
            pass
        elif run.record.restarting:
            self._requeue(placed, None)
        elif state is ExecutorState.FINISHED:
            ask.finished += 1
            self._runs.finish_if_done(run)
        elif state is ExecutorState.FAILED and run.record.application.on_failure is OnFailure.FAIL:
            self._fail(placed)
        elif self._needs_restart(placed):
            self._restart(placed)
        elif state is not ExecutorState.FAILED:
            self.retry_free(placed)
        elif executor.failures < ask.group.retries:
            executor.failures += 1
            self._requeue(placed, self._after(executor.failures))
        elif ask in run.deciding or (run.gang and run.gang.needs()):
            self._fail(placed)
        self._finish_restart(run)

    def _needs_restart(self, placed: Placed) -> bool:
        ask, gang = placed.ask, placed.ask.run.gang
        policy = ask.run.record.application.on_failure
        if gang is None:
            return False
        if policy is OnFailure.RESTART_GANG:
            # One that was only scaled away and back is no reason.
            return placed.attempt.state is not ExecutorState.KILLED or not placed.attempt.stop
        if ask.up + ask.finished >= ask.group.min:
            return False
        # Whatever the policy, a gang that was launched only in part is rolled back.
        return policy is not OnFailure.RESTART_EXECUTOR or self._left_others_waiting(placed)

    def _left_others_waiting(self, placed: Placed) -> bool:
        attempt, others = placed.attempt, self._attempts.of(placed.ask.run.asks.values())
        together = any(other.attempt.start == attempt.start for other in others)
        return together and attempt.running_since is None

    def _fail(self, placed: Placed) -> None:
        executor, attempt = placed.executor, placed.attempt
        cause = attempt.reason or f"exit code {attempt.exit_code}"
        self._runs.end(
            placed.ask.run, RunState.FAILED, f"{executor.group}/{executor.index} failed: {cause}"
        )

    def retry_free(self, placed: Placed) -> None:
        """Not its own fault, so it uses no retry. The pause only stops a tight loop."""
        self._requeue(placed, self._after(_false_starts(placed.executor, placed) - 1))

    def _after(self, setbacks: int) -> float:
        settings = self._runs.settings.failures
        pause = settings.backoff * 2 ** min(setbacks - 1, 60) if setbacks > 0 else 0.0
        return self._journal.now + float(min(pause, settings.max_backoff))

    def _requeue(self, placed: Placed, not_before: float | None) -> None:
        placed.executor.state, placed.executor.not_before = ExecutorState.PENDING, not_before
        self._runs.queue(placed.ask, [placed.executor])

    def _restart(self, placed: Placed) -> None:
        """The run keeps its place in line, and counts one retry for all its members."""
        run, record = placed.ask.run, placed.ask.run.record
        if placed.attempt.state is not ExecutorState.FAILED:
            record.not_before = self._after(_false_starts(record, placed) - 1)
        elif record.failures < placed.ask.group.retries:
            record.failures += 1
            record.not_before = self._after(record.failures)
        else:
            self._fail(placed)
            return
        record.restarting = True
        self._journal.record(record)
        self._requeue(placed, None)
        reason = f"the gang restarts after {placed.executor.group}/{placed.executor.index} ended"
        for other in self._attempts.of(run.asks.values()):
            self._attempts.stop(other, ExecutorState.KILLED, reason)
        for ask in run.asks.values():
            # Those of the gang that had finished are needed again by the rest.
            ended = [
                e for e in ask.executors if e.state is ExecutorState.FINISHED and not e.removed
            ]
            for executor in ended if ask.group.min else ():
                executor.state, executor.not_before = ExecutorState.PENDING, None
                self._journal.record(executor)
                ask.finished -= 1
                self._runs.queue(ask, [executor])

    def _finish_restart(self, run: LiveRun) -> None:
        asks = run.asks.values()
        if run.record.restarting and run.record.ended is None and not any(a.per_node for a in asks):
            run.record.restarting = False
            self._journal.record(run.record)
            self._runs.wake_after_backoff(run)
            self._runs.gang_changed(next(iter(asks)))


def _false_starts(counted: Executor | Run, placed: Placed) -> int:
    counted.false_starts = counted.false_starts + 1 if placed.attempt.running_since is None else 0
    return counted.false_starts
