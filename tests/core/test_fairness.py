import pytest

from offerkit.files.validation import validate
from offerkit.model.requests import Reload
from offerkit.model.settings import Settings
from tests.support.racks import gang, racks
from tests.support.shares import shares_of_gpu_hours
from tests.support.supervised import Supervised
from tests.support.world import World, app

HOUR, DAY = 3600, 86400
TWO = [{"name": "a"}, {"name": "b"}]


def recent(world):
    return {queue.path: queue.recent_share for queue in world.core.view.queues()}


@pytest.mark.parametrize("spread", [0, 0.5], ids=["equal times", "random times"])
@pytest.mark.parametrize(
    ("nodes", "jobs"),
    [
        (4, [(8, 6), (8, 6), (8, 6)]),
        (8, [(2, 6), (4, 6), (8, 6)]),
        (8, [(8, 12), (4, 6), (2, 6)]),
        (8, [(16, 6), (8, 6), (2, 6)]),
        (8, [(2, 6), (8, 6), (16, 6)]),
        (8, [(4, 24), (4, 24), (16, 2)]),
    ],
    ids=str,
)
def test_queues_that_always_have_work_get_gpu_hours_by_their_weights(nodes, jobs, spread):
    assert shares_of_gpu_hours(nodes, (1, 2, 7), jobs, spread) == pytest.approx([10, 20, 70], abs=5)


def test_use_is_charged_as_it_ran_fades_by_half_and_outlasts_a_restart(tmp_path):
    """A day on half the cluster makes a mean of a quarter, whatever the limit was."""
    world = World(racks(n=2), queues=TWO)
    core = Supervised(world, tmp_path)
    world.submit(app("job", gpu=8, queue="a", runs_for=DAY, max_runtime=9 * DAY))
    world.wait(DAY / 2)
    core.restart()
    world.wait(DAY / 2)
    assert recent(world) == {"a": pytest.approx(0.93 * 0.25), "b": 0}
    world.wait(DAY)
    core.restart()
    assert recent(world) == {"a": pytest.approx(0.93 * 0.125), "b": 0}


@pytest.mark.parametrize(("half_life", "first"), [("1d", "of-b"), (0, "of-a")])
def test_the_queue_that_used_less_goes_first_after_a_restart(exclusive, tmp_path, half_life, first):
    world = World(racks(n=1), exclusive=exclusive, queues=TWO, fairness={"half_life": half_life})
    core = Supervised(world, tmp_path)
    world.submit(app("earlier", gpu=8, queue="a", runs_for=HOUR))
    world.settle()
    core.restart()
    world.submit(app("of-a", gpu=8, queue="a"), app("of-b", gpu=8, queue="b"))
    world.wait(2)
    assert [name for name in ("of-a", "of-b") if world.live(name)] == [first]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_queue_that_waited_long_is_paid_back_beyond_what_fades(tmp_path, restarts):
    """Fading alone evens them out after a day. The two leads of a quarter last 0.72 days more."""
    world = World(racks(n=1), queues=TWO)
    core = Supervised(world, tmp_path)
    world.submit(app("long", gpu=8, queue="a", runs_for=10 * DAY))
    world.submit(*(app(f"of-{q}", gpu=8, count=99, queue=q, runs_for=HOUR) for q in "ab"))
    world.wait(10 * DAY + 60)
    hours = 0
    while world.live("of-b"):
        if restarts and hours % 12 == 0:
            core.restart()
        world.wait(HOUR)
        hours += 1
    assert hours == pytest.approx(1.72 * 24, abs=1.5)


def test_explain_names_the_queues_that_go_first():
    world = World(racks(n=1), queues=TWO)
    world.submit(app("running", gpu=8, queue="a"))
    world.submit(app("of-a", gpu=8, queue="a"), app("of-b", gpu=8, queue="b"))
    assert "number 1 of 1 in queue a, whose turn comes after b\n" in world.explain("of-a").text
    assert "number 1 of 1 in queue b\n" in world.explain("of-b").text


def test_a_reload_keeps_what_a_queue_has_used():
    world = World(racks(n=1), queues=TWO)
    world.submit(app("job", gpu=8, queue="a", runs_for=DAY))
    world.settle()
    world.request(Reload(validate(Settings, {"queues": [{"name": "a", "weight": 3}]})))
    assert recent(world) == {"a": pytest.approx(0.93 * 0.5)}
    assert list(world.state().use) == ["a"]


def test_a_guarantee_goes_before_remembered_use():
    world = World(racks(n=1), queues=[{"name": "a", "guaranteed": {"gpu": 8}}, {"name": "b"}])
    world.submit(app("earlier", gpu=8, queue="a", runs_for=DAY))
    world.settle()
    world.submit(app("of-b", gpu=8, queue="b"), app("of-a", gpu=8, queue="a"))
    assert (world.where("of-a"), world.where("of-b")) == (["n-0"], [])


def test_a_queue_whose_ask_is_stuck_does_not_keep_another_s_gang_from_reserving():
    """Queue b uses nothing and always goes first, but the stream of c has passed the gang."""
    world = World(racks(n=3, s=1), queues=[*TWO, {"name": "c"}])
    world.fill("s-0", gpu=8, queue="a")
    world.submit(app("stuck", gpu=8, queue="b", node_selector={"rack": "s"}))
    for n in range(24):
        world.submit(app(f"first-{n}", gpu=1, queue="c", runs_for=600))
        world.wait(20)
    world.submit(app("stream", gpu=1, count=2000, queue="c", runs_for=600), gang("g", 2, queue="a"))
    world.wait(3 * HOUR)
    assert len(world.live("g")) == 2


@pytest.mark.parametrize("restarts", [False, True])
def test_a_large_ask_of_a_queue_that_is_behind_outlasts_slow_small_jobs(tmp_path, restarts):
    """One ends every three hours, which is more than a timeout. The last began at hour 9."""
    world = World(racks(n=1), queues=TWO)
    core = Supervised(world, tmp_path)
    for n in range(4):
        world.submit(app(f"small-{n}", gpu=2, queue="a", runs_for=12 * HOUR))
        world.wait(3 * HOUR if n < 3 else 0)
    world.submit(app("more", gpu=2, count=99, queue="a", runs_for=12 * HOUR))
    world.submit(app("large", gpu=8, queue="b"))
    for _ in range(12):
        world.wait(HOUR + 1)
        if restarts:
            core.restart()
    assert world.where("large") == ["n-0"]


def test_a_large_ask_of_a_queue_that_is_behind_idles_no_node_for_good():
    """The timeout at hour 10 sees the last gain."""
    world = World(racks(n=1), queues=TWO)
    world.submit(app("service", gpu=4, queue="a"), app("job", gpu=4, queue="a", runs_for=9 * HOUR))
    world.submit(app("large", gpu=8, queue="b"), app("next", gpu=4, queue="a"))
    world.wait(DAY + 9 * HOUR)
    assert not world.live("next")
    world.wait(2 * HOUR)
    assert world.live("next")


def test_a_queue_fills_the_cluster_in_its_turn_before_another_s_gang_reserves_it():
    world = World(racks(n=4), queues=TWO)
    world.submit(*(gang(f"g{n}", 4, queue="a", runs_for=HOUR) for n in range(20)))
    world.submit(app("long", gpu=8, count=20, queue="b", runs_for=12 * HOUR))
    world.wait(3 * HOUR)
    assert len(world.live("long")) == 4
