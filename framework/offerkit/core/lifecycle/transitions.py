"""The states of an executor, and the only way to change one."""

from collections.abc import Iterable

from offerkit.model.runs import Executor, ExecutorState

PENDING, STARTING, RUNNING = ExecutorState.PENDING, ExecutorState.STARTING, ExecutorState.RUNNING
FINISHED = ExecutorState.FINISHED
ENDED = frozenset(ExecutorState) - {PENDING, STARTING, RUNNING}

TRANSITIONS: dict[ExecutorState, frozenset[ExecutorState]] = {
    # It is placed, or withdrawn before that.
    PENDING: frozenset({STARTING, ExecutorState.KILLED}),
    STARTING: ENDED | {RUNNING},
    RUNNING: ENDED,
    # A retry, a gang's restart, or a scale-up that takes its index again.
    **dict.fromkeys(ENDED, frozenset({PENDING})),
}


class TransitionError(Exception):
    """A fault of the core, never of its input."""


def move(executor: Executor, state: ExecutorState) -> None:
    move_all((executor,), state)


def move_all(executors: Iterable[Executor], state: ExecutorState) -> None:
    for executor in executors:
        if state not in TRANSITIONS[executor.state]:
            name = f"{executor.run}/{executor.group}/{executor.index}"
            raise TransitionError(f"{name} cannot go from {executor.state} to {state}")
        executor.state = state
