"""Which executors keep crashing."""

from itertools import takewhile

from offerkit.model.runs import ON_NODE, Attempt, Executor, ExecutorState, Run
from offerkit.service.database import Dialect

_CRASHES = 2  # In a row.
_LONGEST_CRASH = 3600.0  # Seconds. What fails later than this has been doing its work.
_ENDED_ITSELF = (ExecutorState.FAILED, ExecutorState.FINISHED)


def suspects_of_run(dialect: Dialect) -> str:
    """The records of a live run's executors that may be unhealthy, as one row of JSON."""
    return f"""SELECT '[' || coalesce({dialect.joined("record")}, '') || ']' FROM executors
        WHERE runs.ended IS NULL AND run = id AND state IN ('pending', 'starting', 'running')
        AND {dialect.number_at("attempts", _CRASHES - 1, "start")} IS NOT NULL"""


def is_unhealthy(run: Run, executor: Executor, now: float, healthy_after: float) -> bool:
    """Whether it has crashed twice, and no attempt since has outlasted those by `healthy_after`."""
    is_live = executor.state in ON_NODE or executor.state is ExecutorState.PENDING
    if len(executor.attempts) < _CRASHES or not is_live or run.ended is not None:
        return False
    is_service = any(g.is_service and g.name == executor.group for g in run.application.groups)

    def ran(attempt: Attempt) -> float:
        since = attempt.running_since
        return 0 if since is None else (now if attempt.end is None else attempt.end) - since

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
