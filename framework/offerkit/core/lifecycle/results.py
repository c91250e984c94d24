"""When a submitted run is done, and what came of it."""

from offerkit.core.state.asks import Ask, LiveRun
from offerkit.model.applications import OnFailure
from offerkit.model.explanations import counted
from offerkit.model.runs import Executor, ExecutorState, RunState


def count_end(ask: Ask, executor: Executor, sign: int) -> None:
    """Counts an executor that gets no further attempt in or out of those that are done."""
    if executor.state is ExecutorState.FINISHED:
        ask.finished += sign
    elif executor.state is ExecutorState.FAILED:
        ask.failed += sign * (ask.run.record.application.on_failure is OnFailure.CONTINUE)


def result_of(run: LiveRun) -> tuple[RunState, str | None] | None:
    """Its state and reason, once its deciding groups are done. One scaled to nothing is not."""
    for ask in run.deciding:
        if ask.done != ask.count:
            return None
    if not any(ask.done for ask in run.deciding):
        return None
    asks = run.asks.values()
    if not (failed := sum(ask.failed for ask in asks)):
        return RunState.FINISHED, None
    executors = (ask.executors[index] for ask in asks for index in sorted(ask.executors))
    first = next(e for e in executors if e.state is ExecutorState.FAILED and not e.removed)
    total = counted(sum(ask.count for ask in asks), "executor")
    return RunState.FAILED, f"{failed:,} of {total} failed; {say_failure(first)}"


def say_failure(executor: Executor) -> str:
    attempt = executor.attempts[-1]
    cause = attempt.reason or f"exit code {attempt.exit_code}"
    return f"{executor.group}/{executor.index} failed: {cause}"
