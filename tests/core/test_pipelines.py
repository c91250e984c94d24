import pytest

from offerkit.model.errors import ConflictError, InputError
from offerkit.model.pipelines import in_order
from offerkit.model.runs import ExecutorState
from tests.support.supervised import Supervised
from tests.support.world import World, app, nodes

FAILS = {"retries": 0, "fake": {"exit_code": 1}}


def when(application, condition):
    return [{"application": application, "when": condition}]


@pytest.mark.parametrize("beforehand", [False, True])
@pytest.mark.parametrize(
    ("end", "met"),
    [("finished", {"finished", "ended"}), ("failed", {"failed", "ended"}), ("killed", {"ended"})],
)
def test_each_condition_is_met_by_its_ends_alone(end, met, beforehand):
    world = World(nodes("n", cpu=4))
    world.submit(app("first", cpu=1, runs_for=10, **FAILS if end == "failed" else {}))
    conditions = ("finished", "failed", "ended")
    followers = [app(each, cpu=1, runs_for=1, after=when("first", each)) for each in conditions]
    world.submit(*[] if beforehand else followers)
    world.kill("first") if end == "killed" else world.wait(10)
    world.submit(*followers if beforehand else [])
    world.settle()
    for each in conditions:
        assert world.run(each).state == ("finished" if each in met else "failed")
        assert world.starts(each) == [world.run("first").ended] * (each in met)


def test_it_waits_for_all_holds_nothing_and_says_for_whom(exclusive):
    world = World(nodes("n", count=2, gpu=8), exclusive=exclusive)
    world.submit(app("a", gpu=1, runs_for=100), app("b", gpu=1, runs_for=200))
    world.submit(app("c", gpu=8, count=2, min=2, priority=9, after=["a", "b"]))
    world.wait(90)
    assert (world.reserved(), len(world.cluster.tasks)) == ({}, 2)
    assert world.run("c").reason == world.why("c") == "it waits for a to finish, b to finish"
    world.wait(20)
    assert (
        world.explain("c").text == "c is pending.\nIt waits for b to finish. That (b-2) is running."
    )
    world.settle()
    assert world.starts("c") == pytest.approx([200, 200], abs=2 * exclusive)
    assert world.run("c").reason is None


def test_a_failure_runs_down_a_long_chain_and_starts_its_handler():
    world = World(nodes("n", cpu=1))
    chain = [app(f"s{n}", cpu=1, after=[f"s{n - 1}"]) for n in range(1, 1500)]
    world.submit(app("s0", cpu=1, runs_for=5, **FAILS), *chain)
    world.submit(app("alarm", cpu=1, after=when("s1499", "failed")))
    world.wait(5)
    assert world.run("s1499").reason == "it needs s1498 to finish, but that failed"
    assert world.starts("alarm") == [5]


def test_it_keeps_to_the_run_that_it_was_bound_to():
    world = World(nodes("n", cpu=4))
    world.submit(app("a", cpu=1, runs_for=10), app("slow", cpu=1, runs_for=50))
    world.submit(app("c", cpu=1, after=["a", "slow"]))
    world.wait(20)
    world.submit(app("a", cpu=1, runs_for=1, **FAILS))
    world.settle()
    assert world.starts("c") == [50]


def test_it_outlives_a_restart_and_the_pruning_of_what_it_waited_for(tmp_path):
    world = World(nodes("n", cpu=4))
    core = Supervised(world, tmp_path)
    world.submit(app("a", cpu=1, runs_for=10), app("b", cpu=1, runs_for=100))
    world.submit(app("c", cpu=1, after=["a", "b"]))
    world.wait(50)
    core.store.prune(world.now, world.now)
    assert core.store.history.find("a") is None
    core.restart()
    world.settle()
    assert world.starts("c") == [100]


def test_the_wait_for_others_earns_nothing_in_a_short_first_queue():
    """At 1,100, `late` has waited 100 s of 1,000 and `plain` 500 s of 2,000."""
    queues = [{"name": "default", "order": "short-first"}]
    world = World(
        nodes("n", gpu=1), nodes("m", cpu=1), queues=queues, reservations={"enabled": False}
    )
    world.submit(app("busy", gpu=1, runs_for=1100), app("prepare", cpu=1, runs_for=1000))
    world.submit(app("late", gpu=1, max_runtime=1000, runs_for=5, after=["prepare"]))
    world.wait(600)
    world.submit(app("plain", gpu=1, max_runtime=2000, runs_for=5))
    world.settle()
    assert (world.starts("plain"), world.starts("late")) == ([1100], [1105])


def test_a_step_is_retried_after_the_one_that_stopped_it(tmp_path):
    world = World(nodes("n", cpu=4))
    core = Supervised(world, tmp_path)
    world.submit(app("a", cpu=1, retries=0), app("b", cpu=1, after=["a"]))
    world.cluster.end("a-1.w.0.0", ExecutorState.FAILED, 1)
    world.wait(5)
    with pytest.raises(ConflictError, match="it needs a to finish, but that failed; retry that"):
        core.retry("b")
    core.retry("a")
    core.retry("b")
    world.wait(5)
    world.cluster.end("a-1.w.0.1", ExecutorState.FINISHED, 0)
    world.wait(0)
    assert world.starts("b") == [10]


def test_a_gang_in_a_rack_under_a_max_preempts_a_sweep_once_released_across_restarts(
    tmp_path, exclusive
):
    """`train` is released at 100, and may preempt 30 s later. The service rules rack r0 out."""
    racks = [nodes(rack, count=2, gpu=4, labels={"rack": rack}) for rack in ("r0", "r1")]
    team = {"name": "team", "guaranteed": {"gpu": 8}, "max": {"gpu": 8}}
    world = World(
        *racks, nodes("c", cpu=1), queues=[team, {"name": "default"}], exclusive=exclusive
    )
    core = Supervised(world, tmp_path)
    world.fill("r0-0", "service", gpu=4, restart="always", preemptible=False)
    world.submit(app("sweep", gpu=2, count=50, parallelism=6, runs_for=1000, on_failure="continue"))
    world.submit(app("prepare", cpu=1, queue="team", runs_for=100))
    gang = {"count": 2, "min": 2, "topology": {"required": "rack"}, "runs_for": 60}
    world.submit(app("train", gpu=4, queue="team", after=["prepare"], **gang))
    for seconds in (90, 25):
        world.wait(seconds)
        core.restart()
        assert (len(world.live("sweep")), world.starts("train")) == (6, [])
    world.wait(30)
    assert world.starts("train") == pytest.approx([130, 130], abs=5 * exclusive)
    assert (world.where("train"), world.where("sweep")) == (["r1-0", "r1-1"], ["r0-1"] * 2)
    world.wait(60)
    indexes = sorted(int(attempt.id.split(".")[2]) for attempt in world.live("sweep"))
    assert indexes == list(range(6))  # The victims come back, and no later trial goes before them.


def test_a_dry_run_binds_within_itself_and_to_ended_runs():
    world = World(nodes("n", cpu=4))
    world.submit(app("old", cpu=1, runs_for=1, **FAILS))
    world.settle()
    applications = [app("b", cpu=1, after=["a"]), app("a", cpu=1), app("c", cpu=1, after=["old"])]
    b, a, c = world.question().dry_run(applications, {"old": world.run("old")})
    assert [len(each.placements) for each in (a, b, c)] == [1, 0, 0]
    assert b.after == ["It waits for a to finish. That (a-2) is running."]
    assert c.after == ["It can never start: it needs old to finish, but that failed."]


def test_a_file_keeps_its_order_but_for_what_must_wait():
    after = {"c": ["b"], "x": [], "b": ["a", "elsewhere"], "a": [], "y": []}
    ordered = in_order([app(name, cpu=1, after=names) for name, names in after.items()])
    assert [each.name for each in ordered] == ["x", "a", "b", "c", "y"]


@pytest.mark.parametrize("ring", ["a", "ab", "abc"])
def test_a_cycle_is_refused_and_named(ring):
    following = dict(zip(ring, ring[1:] + ring[0], strict=True))
    with pytest.raises(InputError, match="wait for each other") as refusal:
        in_order([app(name, cpu=1, after=[following[name]]) for name in ring])
    named = str(refusal.value).split(": ")[1].split(" after ")
    assert [following[name] for name in named[:-1]] == named[1:]
    assert len(named) == len(ring) + 1
