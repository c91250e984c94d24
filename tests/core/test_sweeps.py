"""`parallelism`, `on_failure: continue`, `on_timeout` and retrying an ended run."""

import tracemalloc

import pytest

from offerkit.core.scheduler import Core
from offerkit.model.commands import Kill
from offerkit.model.errors import ConflictError, InputError
from offerkit.model.events import Connected, ExecutorChanged
from offerkit.model.requests import Scale
from offerkit.model.runs import ExecutorState
from tests.support.supervised import Supervised
from tests.support.world import World, app, group, nodes


def bad(*indexes):
    return {"fake": {"exit_code": 3, "indexes": list(indexes)}}


def timeline(world, name):
    """Each attempt's index and start."""
    placements = world.history.placements.values()
    return [(p.index, p.attempt.start) for p in placements if p.run.application.name == name]


def test_a_sweep_runs_so_many_at_once_and_outlives_its_bad_trial():
    world = World(nodes("n", cpu=64))
    keys = {"count": 20, "parallelism": 4, "retries": 0, "on_failure": "continue"}
    world.submit(app("a", cpu=1, runs_for=10, **keys, **bad(7)))
    assert world.explain("a").held_back == 16
    world.settle()
    assert timeline(world, "a") == [(index, index // 4 * 10) for index in range(20)]
    run = world.run("a")
    assert (run.state, run.ended) == ("failed", 50)
    assert run.reason == "1 of 20 executors failed; w/7 failed: exit code 3"


def test_one_that_backs_off_gives_up_its_turn_and_then_goes_first():
    world = World(nodes("n", cpu=8))
    keys = {"count": 4, "parallelism": 1, "retries": 1, "on_failure": "continue"}
    world.submit(app("a", cpu=1, runs_for=10, **keys, **bad(0)))
    world.settle()
    assert timeline(world, "a") == [(0, 0), (1, 10), (0, 20), (2, 30), (3, 40)]


def test_one_that_is_being_stopped_keeps_its_turn():
    world = World(nodes("n", cpu=8))
    world.submit(app("a", cpu=1, count=3, parallelism=2))
    step = world.driver.step([Scale("a", "w", 2, remove=(0,))])
    assert [type(command) for command in step.commands] == [Kill]
    world.wait(0)
    assert [attempt.id for attempt in world.live("a")] == ["a-1.w.1.0", "a-1.w.2.0"]


def test_only_those_with_a_turn_preempt_and_count_as_waiting():
    world = World(nodes("n", gpu=8))
    world.submit(app("low", gpu=1, count=8))
    world.submit(app("sweep", gpu=1, count=100, parallelism=3, priority=1))
    assert [wait.count for wait in world.waits()] == [3]
    world.wait(200)
    assert (len(world.live("low")), len(world.live("sweep"))) == (5, 3)


def test_a_sweep_of_100_000_has_records_and_memory_only_for_what_has_run(tmp_path):
    world = World(nodes("n", cpu=64))
    core, sweep = Supervised(world, tmp_path), app("a", cpu=1, count=100_000, parallelism=8)
    tracemalloc.start()
    world.submit(sweep)
    core.restart()
    world.kill("a")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(core.store.history.with_executors(world.run("a"))[1]) == 8
    assert peak < 100_000 * 8  # A pointer for each.


def test_a_long_sweep_does_not_drown_the_other_shapes_for_usable_gpu():
    world = World(nodes("n", gpu=8))
    world.submit(app("a", gpu=0.1, count=100_000, parallelism=2), app("b", gpu=2, count=3))
    assert [count for _, count in world.state().mix] == [2, 3]


def test_scaling_a_sweep_drops_what_has_not_started_and_adds_to_its_end():
    world = World(nodes("n", cpu=8))
    world.submit(app("a", cpu=1, count=10, parallelism=2, runs_for=10))
    world.scale("a", 3)
    world.wait(5)
    world.scale("a", 5)
    world.settle()
    assert timeline(world, "a") == [(0, 0), (1, 0), (2, 10), (3, 10), (4, 20)]
    assert world.run("a").state == "finished"


def test_a_gang_that_continues_is_not_restarted_for_a_member_that_failed():
    world = World(nodes("n", cpu=3))
    workers = group(cpu=1, count=3, min=3, retries=0)
    world.submit(app("a", workers, group("late", cpu=1, runs_for=5), on_failure="continue"))
    world.cluster.end("a-1.w.1.0", ExecutorState.FAILED, 1)
    world.wait(60)
    assert [a.state for a in world.attempts("a")] == ["running", "failed", "running", "finished"]


def test_a_leader_ends_a_run_that_continues_and_a_workers_failure_fails_it():
    world = World(nodes("n", cpu=8))
    workers = group(cpu=1, count=2, retries=0, runs_for=5, **bad(1))
    world.submit(
        app("a", group("l", cpu=1, leader=True, runs_for=9), workers, on_failure="continue")
    )
    world.settle()
    assert (world.run("a").state, world.run("a").ended) == ("failed", 9)


@pytest.mark.parametrize("keys", [{}, {"min": 1}, {"on_failure": "continue"}], ids=str)
@pytest.mark.parametrize(("on_timeout", "attempts"), [("retry", 4), ("fail", 1)])
def test_passing_max_runtime_can_be_final(keys, on_timeout, attempts):
    world = World(nodes("n", cpu=1))
    world.submit(app("a", cpu=1, max_runtime="2h", on_timeout=on_timeout, **keys))
    world.settle()
    assert len(world.attempts("a")) == attempts
    assert world.run("a").reason.endswith("w/0 failed: passed max_runtime")


@pytest.mark.parametrize(("state", "end"), [("finished", "finished"), ("running", "failed")])
def test_after_an_outage_a_time_limit_waits_for_the_clusters_word(state, end):
    world = World(nodes("n", cpu=1))
    world.submit(app("a", cpu=1, max_runtime=15, on_timeout="fail"))
    stored, core = world.state(), Core(world.settings, world.cluster.capabilities)
    core.restore(stored)
    steps = [core.step([], 100), core.step([Connected()], 101)]
    steps.append(core.step([ExecutorChanged("a-1.w.0.0", ExecutorState(state))], 102))
    kills = [sum(isinstance(each, Kill) for each in step.commands) for step in steps]
    assert kills == [0, 0, state == "running"]
    core.step([ExecutorChanged("a-1.w.0.0", ExecutorState.FINISHED)], 103)
    assert stored.runs[0].state == end


def test_other_failures_are_still_retried_where_a_timeout_is_final():
    world = World(nodes("n", cpu=1))
    world.submit(app("a", cpu=1, max_runtime=20, on_timeout="fail", runs_for=5, **bad(0)))
    world.settle()
    assert len(world.attempts("a")) == 4


@pytest.fixture
def stored(tmp_path, exclusive):
    world = World(nodes("n", cpu=4), exclusive=exclusive)
    return world, Supervised(world, tmp_path)


def started_again(world, core, name):
    known = set(world.history.placements)
    core.retry(name)
    core.restart()
    world.wait(2)
    return sorted(key.split(".", 1)[1] for key in world.history.placements.keys() - known)


def test_a_retry_runs_only_what_failed_with_new_retries(stored):
    world, core = stored
    keys = {"count": 6, "parallelism": 2, "retries": 1, "on_failure": "continue"}
    world.submit(app("a", cpu=1, runs_for=10, **keys, **bad(4)))
    world.settle()
    assert started_again(world, core, "a") == ["w.4.2"]
    world.wait(10)  # It fails once more, and has a retry again.
    world.cluster.end("a-1.w.4.3", ExecutorState.FINISHED, 0)
    world.wait(0)
    run = core.store.history.find("a")
    assert (run.id, run.state, run.reason) == ("a-1", "finished", None)
    with pytest.raises(InputError, match="nothing to run again"):
        core.retry("a")


def test_a_retry_takes_up_what_a_kill_cut_short_but_not_what_was_scaled_away(stored):
    world, core = stored
    world.submit(app("a", cpu=2, count=7, runs_for=10))
    world.scale("a", 6, remove=[3])
    world.wait(15)
    world.kill("a")
    assert started_again(world, core, "a") == ["w.2.1", "w.4.1"]
    world.settle()
    assert [index for index, _ in timeline(world, "a")][-2:] == [5, 6]
    assert core.store.history.find("a").state == "finished"


def test_a_retry_starts_a_gang_whole(stored):
    world, core = stored
    world.submit(app("a", cpu=1, count=3, min=3, retries=0))
    world.wait(1)
    world.cluster.end("a-1.w.0.0", ExecutorState.FINISHED, 0)
    world.cluster.end("a-1.w.1.0", ExecutorState.FAILED, 1)
    world.wait(1)
    assert started_again(world, core, "a") == ["w.0.1", "w.1.1", "w.2.1"]


def test_a_retry_goes_to_the_end_of_the_line(stored):
    world, core = stored
    world.submit(app("a", cpu=4))
    world.kill("a")
    world.submit(app("b", cpu=4, runs_for=100), app("c", cpu=4, runs_for=100))
    world.wait(5)
    core.retry("a")
    world.wait(300)
    assert world.starts("b")[0] < world.starts("c")[0] < world.starts("a")[1]


def test_a_retry_is_refused_while_the_name_is_live(stored):
    world, core = stored
    world.submit(app("a", cpu=1))
    world.kill("a")
    world.submit(app("a", cpu=1))
    with pytest.raises(ConflictError, match="a newer run of 'a' is live"):
        core.retry("a-1")


@pytest.mark.parametrize("nested", [False, True])
def test_a_job_that_waits_for_a_sweeps_seat_keeps_no_place_from_it(exclusive, nested):
    seats, most = {"max_applications": 1}, {"max": {"gpu": 4}}
    queue = {"name": "q", **most, **({"queues": [{"name": "in", **seats}]} if nested else seats)}
    world, path = (
        World(nodes("n", gpu=8), queues=[queue], exclusive=exclusive),
        "q" + ".in" * nested,
    )
    world.submit(app("sweep", gpu=1, count=3, parallelism=1, runs_for=600, queue=path))
    world.wait(60)
    world.submit(app("big", gpu=4, queue=path), app("small", gpu=1, queue=path))
    world.wait(1800)
    assert world.starts("sweep") == pytest.approx([0, 600, 1200], abs=5 * exclusive)
    assert world.starts("big") == pytest.approx([1800], abs=5 * exclusive)


def test_scaling_a_sweep_hides_no_result_unless_it_is_named():
    world = World(nodes("n", cpu=8))
    keys = {"count": 10, "parallelism": 2, "retries": 0, "on_failure": "continue"}
    world.submit(app("a", cpu=1, runs_for=10, **keys, **bad(2, 3)))
    world.wait(25)
    with pytest.raises(InputError, match="the count includes the 4 that are done"):
        world.scale("a", 2)
    world.scale("a", 4, remove=[3])
    world.settle()
    assert world.run("a").reason == "1 of 4 executors failed; w/2 failed: exit code 3"
    assert [index for index, _ in timeline(world, "a")] == list(range(6))
