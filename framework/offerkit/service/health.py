"""Which executors keep crashing."""

from functools import partial
from itertools import takewhile

from offerkit.model.runs import ON_NODE, Attempt, Executor, ExecutorState, Restarts, Run
from offerkit.service.database import Dialect

_CRASHES = 2  # In a row.
_LONGEST_CRASH = 3600.0  # Seconds. What fails later than this has been doing its work.
_LONGEST_BACKOFF = 600.0  # A Job replaces a pod within six minutes.
_ENDED_ITSELF = (ExecutorState.FAILED, ExecutorState.FINISHED)


def suspects_of_run(dialect: Dialect) -> str:
    """The records of a live run's executors that may be unhealthy, as one row of JSON."""
    at = dialect.number_at
    return f"""SELECT '[' || coalesce({dialect.joined("record")}, '') || ']' FROM executors
        WHERE runs.ended IS NULL AND run = id AND (
            state IN ('pending', 'starting', 'running') AND coalesce(
                {at("attempts", _CRASHES - 1, "start")}, {at("follows", _CRASHES - 1)},
                {at("attempts", -1, "restarts", 0, "ends")}) IS NOT NULL
            OR state = 'failed' AND {at("follows", 0)} IS NOT NULL)"""


def is_unhealthy(run: Run, executor: Executor, now: float, healthy_after: float) -> bool:
    """Whether it has crashed twice, and nothing since has outlasted those by `healthy_after`."""
    if run.ended is not None:
        return False
    if executor.state is ExecutorState.FAILED:
        return _awaits_replacement(run, executor, now)
    if executor.state is ExecutorState.PENDING:
        up, restarts = 0.0, tuple[Restarts, ...]()
    elif executor.state in ON_NODE:
        up, restarts = executor.attempts[-1].ran_for(now), executor.attempts[-1].restarts
    else:
        return False
    return (
        _attempts_crash(run, executor, now, healthy_after)
        or any(_crashes_in_place(each, now, healthy_after) for each in restarts)
        or (_are_crashes(executor.follows) and up < max(executor.follows) + healthy_after)
    )


def _are_crashes(lives: tuple[float, ...]) -> bool:
    return len(lives) >= _CRASHES and max(lives) < _LONGEST_CRASH


def _awaits_replacement(run: Run, executor: Executor, now: float) -> bool:
    """Whether it is the last of outside workloads that keep crashing, while their maker pauses."""
    place = (executor.group, executor.index)
    lives = next((each.lives for each in run.vacancies if (each.group, each.index) == place), ())
    return _are_crashes(lives) and now < (executor.attempts[-1].end or 0) + _LONGEST_BACKOFF


def _crashes_in_place(restarts: Restarts, now: float, healthy_after: float) -> bool:
    crashed = restarts.lasted < (_LONGEST_CRASH if restarts.exit_code else healthy_after)
    up = 0 if restarts.up_since is None else now - restarts.up_since
    return restarts.ends >= _CRASHES and crashed and up < restarts.lasted + healthy_after


def _attempts_crash(run: Run, executor: Executor, now: float, healthy_after: float) -> bool:
    if len(executor.attempts) < _CRASHES:
        return False
    is_service = any(g.is_service and g.name == executor.group for g in run.application.groups)
    ran = partial(Attempt.ran_for, now=now)

    def crashed(attempt: Attempt) -> bool:
        if is_service and attempt.state in _ENDED_ITSELF and ran(attempt) < healthy_after:
            return True
        failed = attempt.state is ExecutorState.FAILED and not attempt.stop
        return failed and ran(attempt) < _LONGEST_CRASH

    latest = list(filter(crashed, executor.attempts))[-_CRASHES:]
    steady = max(map(ran, latest), default=0) + healthy_after
    brief = takewhile(lambda attempt: ran(attempt) < steady, reversed(executor.attempts))
    # A gang may be brought down by another of its members each time.
    restarts = max(run.failures, run.false_starts)
    return sum(map(crashed, brief)) >= (1 if restarts >= _CRASHES else _CRASHES)
