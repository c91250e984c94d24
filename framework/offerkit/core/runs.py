"""An application's life: what follows when it is submitted or killed, or an attempt ends."""

import heapq
from collections.abc import Iterable
from functools import partial

from offerkit.core.asks import Ask, LiveRun, Placed
from offerkit.core.attempts import Attempts
from offerkit.core.journal import Journal
from offerkit.core.lines import Lines
from offerkit.core.planner import Spot
from offerkit.core.reservations import Reservations
from offerkit.model.applications import OnFailure
from offerkit.model.errors import NotFoundError, quote
from offerkit.model.runs import ON_NODE, Executor, ExecutorState, Run, RunState
from offerkit.model.settings import FailureSettings


class Runs:
    def __init__(
        self,
        journal: Journal,
        lines: Lines,
        reservations: Reservations,
        attempts: Attempts,
        settings: FailureSettings,
    ) -> None:
        self._journal = journal
        self._lines = lines
        self._reservations = reservations
        self._attempts = attempts
        self._settings = settings
        self.by_id: dict[str, LiveRun] = {}
        self.by_name: dict[str, LiveRun] = {}  # Only those that have not ended.
        self.sequence = 0  # The highest that any run has had.
        self.executors = 0  # Of all the runs in `by_id`.

    def next_sequence(self) -> int:
        self.sequence += 1
        return self.sequence

    def find(self, name: str) -> LiveRun:
        if name not in self.by_name:
            raise NotFoundError(f"no live application is named {quote(name)}")
        return self.by_name[name]

    def add(self, record: Run, stored: Iterable[Executor] = ()) -> LiveRun:
        """Takes up a new run, or a stored one with the executors that have a record."""
        run = self.by_id[record.id] = LiveRun(record)
        self.sequence = max(self.sequence, record.sequence)
        self.executors += sum(record.sizes[name] for name in run.asks)
        if record.ended is None:
            self.by_name[record.application.name] = run
        for name, ask in run.asks.items():
            ask.executors = [
                Executor(record.id, name, index) for index in range(record.sizes[name])
            ]
        for executor in stored:
            run.asks[executor.group].executors[executor.index] = executor
        for ask in run.asks.values():
            kept = [executor for executor in ask.executors if not executor.removed]
            ask.count = len(kept)
            ask.finished = sum(executor.state is ExecutorState.FINISHED for executor in kept)
            for executor in ask.executors:
                if executor.state in ON_NODE:
                    self._attempts.adopt(ask, executor)
            self.queue(ask, [e for e in kept if e.state is ExecutorState.PENDING])
        return run

    def queue(self, ask: Ask, executors: Iterable[Executor]) -> None:
        """Has pending executors wait for a place, each after its backoff."""
        if not ask.indexes:
            self._reservations.start_waiting(ask)
        for executor in executors:
            if executor.not_before is not None and executor.not_before > self._journal.now:
                resume = partial(self.queue, ask, [executor])
                self._journal.timers.set(_backoff_key(ask, executor), executor.not_before, resume)
            else:
                heapq.heappush(ask.indexes, ask.slot(executor))
        self._lines.update(ask)

    def launch(self, ask: Ask, spots: list[Spot]) -> None:
        self._attempts.launch(ask, spots)
        self._reservations.end(ask, "started")
        self._lines.update(ask)
        self.mark_running(ask.run)

    def mark_running(self, run: LiveRun) -> None:
        record = run.record
        if record.state is RunState.PENDING:
            record.state = RunState.RUNNING
            self._journal.record(record)

    def withdraw(self, ask: Ask, executors: Iterable[Executor], reason: str) -> None:
        """Stops the executors that are on a node, and takes the pending ones out of line."""
        for executor in executors:
            if executor.state in ON_NODE:
                placed = self._attempts.live[executor.attempts[-1].id]
                self._attempts.stop(placed, ExecutorState.KILLED, reason)
            elif executor.state is ExecutorState.PENDING:
                executor.state = ExecutorState.KILLED
                self._journal.timers.cancel(_backoff_key(ask, executor))
                self._journal.record(executor)
        pending = ExecutorState.PENDING
        ask.indexes = [i for i in sorted(ask.indexes) if ask.executors[i].state is pending]
        if not ask.indexes:
            self._reservations.end(ask, "withdrawn")
            self._lines.update(ask)

    def unqueue(self, ask: Ask) -> None:
        """Takes an ask out of line, and leaves its executors pending."""
        for executor in ask.executors:
            self._journal.timers.cancel(_backoff_key(ask, executor))
        ask.indexes = []
        self.withdraw(ask, (), "")

    def end(self, run: LiveRun, state: RunState, reason: str | None) -> None:
        record = run.record
        record.state, record.reason, record.ended = state, reason, self._journal.now
        self._journal.record(record)
        del self.by_name[record.application.name]
        for ask in run.asks.values():
            self.withdraw(ask, ask.executors, f"the application {_ENDINGS[state]}")
        self.drop_if_stopped(run)

    def drop_if_stopped(self, run: LiveRun) -> None:
        if not any(ask.per_node for ask in run.asks.values()):
            del self.by_id[run.record.id]
            self.executors -= sum(len(ask.executors) for ask in run.asks.values())

    def finish_if_done(self, run: LiveRun) -> None:
        """A run that is scaled to nothing has not finished: it waits to be scaled up."""
        done = all(ask.finished == ask.count for ask in run.deciding)
        if done and any(ask.finished for ask in run.deciding):
            self.end(run, RunState.FINISHED, None)

    def attempt_ended(self, placed: Placed) -> None:
        ask, executor, attempt = placed.ask, placed.executor, placed.attempt
        executor.state = attempt.state
        if ask.run.record.ended is not None:
            self.drop_if_stopped(ask.run)
        elif executor.removed:
            return
        elif attempt.state is ExecutorState.FINISHED:
            ask.finished += 1
            self.finish_if_done(ask.run)
        elif attempt.state is ExecutorState.FAILED:
            self._failed(placed)
        else:
            self.retry_free(placed)

    def retry_free(self, placed: Placed) -> None:
        """Not its own fault, so it uses no retry. The pause only stops a tight loop."""
        executor = placed.executor
        never_ran = placed.attempt.running_since is None
        executor.false_starts = executor.false_starts + 1 if never_ran else 0
        self._retry(placed.ask, executor, executor.false_starts - 1)

    def _failed(self, placed: Placed) -> None:
        ask, executor, attempt = placed.ask, placed.executor, placed.attempt
        fatal = ask.run.record.application.on_failure is OnFailure.FAIL
        if not fatal and executor.failures < ask.group.retries:
            executor.failures += 1
            self._retry(ask, executor, executor.failures)
        elif fatal or ask in ask.run.deciding:
            cause = attempt.reason or f"exit code {attempt.exit_code}"
            self.end(ask.run, RunState.FAILED, f"{executor.group}/{executor.index} failed: {cause}")

    def _retry(self, ask: Ask, executor: Executor, setbacks: int) -> None:
        settings = self._settings
        pause = settings.backoff * 2 ** min(setbacks - 1, 60) if setbacks > 0 else 0.0
        executor.state = ExecutorState.PENDING
        executor.not_before = self._journal.now + min(pause, settings.max_backoff)
        self.queue(ask, [executor])


_ENDINGS = {
    RunState.FINISHED: "finished",
    RunState.FAILED: "failed",
    RunState.KILLED: "was killed",
}


def _backoff_key(ask: Ask, executor: Executor) -> tuple[str, str]:
    return ("backoff", f"{ask.id}.{executor.index}")
