"""When an executor is said to keep crashing. `healthy_after` is a minute."""

import pytest

from offerkit.model.runs import Attempt, Executor, ExecutorState, Stop, new_run
from offerkit.service.health import is_unhealthy
from offerkit.service.status import Statuses
from offerkit.service.store import RecordStore
from tests.support.world import app

SERVICE = {"restart": "always"}


def having(history):
    """An executor whose attempts each ran so many seconds, as in `failed 5, running 20`."""
    attempts, now = [], 0.0
    for number, (state, seconds) in enumerate(map(str.split, history.split(", "))):
        stop = Stop(ExecutorState.FAILED, "", now, overran=True) if state == "overran" else None
        state = ExecutorState.FAILED if stop else ExecutorState(state)
        start, now = now, now + float(seconds)
        end = None if state is ExecutorState.RUNNING else now
        attempts.append(Attempt("id", number, "n", "", (), (), start, state, start, end, stop=stop))
    state = ExecutorState.PENDING if end else ExecutorState.RUNNING
    return Executor("id", "w", 0, state, tuple(attempts)), now


@pytest.mark.parametrize(
    ("fields", "history", "expected"),
    [
        ({}, "failed 5, running 1", False),
        ({}, "failed 5, failed 5", True),
        ({}, "failed 5, failed 5, running 64", True),
        ({}, "failed 5, failed 5, running 65", False),
        ({}, "failed 600, failed 900, running 959", True),
        ({}, "failed 600, failed 900, running 960", False),
        ({}, "failed 3600, failed 3600", False),
        ({}, "overran 10, overran 10", False),
        ({}, "preempted 5, lost 5, failed 5", False),
        ({}, "failed 5, preempted 5, failed 5", True),
        ({}, "failed 5, preempted 500, failed 5", False),
        (SERVICE, "finished 59, finished 59", True),
        (SERVICE, "finished 60, finished 60", False),
        (SERVICE, "failed 120, failed 120, running 100", True),
        (SERVICE, "failed 5, failed 5, failed 86400, failed 5", False),
    ],
)
def test_two_crashes_count_until_an_attempt_outlasts_them(fields, history, expected):
    executor, now = having(history)
    assert (
        is_unhealthy(new_run("id", app("a", cpu=1, **fields), 1, 0), executor, now, 60) is expected
    )


def test_a_gang_is_unhealthy_though_another_member_fails_each_time():
    run = new_run("id", app("a", cpu=1, count=2, min=2), 1, 0)
    executor, now = having("failed 5, killed 5, running 1")
    assert not is_unhealthy(run, executor, now, 60)
    run.failures = 2
    assert is_unhealthy(run, executor, now, 60)


def test_a_status_goes_by_the_setting(database):
    executor, now = having("failed 5, failed 5, running 100")
    RecordStore(database).save([new_run("id", app("a", cpu=1), 1, 0), executor], [], 0)
    for healthy_after, count in ((60, 0), (300, 1)):
        statuses = Statuses(database, lambda after=healthy_after: after)
        status = statuses.full("a", None, now, None)
        assert (status["unhealthy"], status["executors"][0]["unhealthy"]) == (count, bool(count))
        assert statuses.unhealthy(now) == set([1] * count)
