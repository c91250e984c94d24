"""An ask that only its queue's limit blocks keeps its place under that limit."""

import pytest

from tests.support.supervised import Supervised
from tests.support.world import World, app, nodes

LIMITS = {
    "max": {"max": {"gpu": 4}},
    "by model": {"max_per_gpu_model": {"A100": 4}},
}


def limited(limit=LIMITS["max"], exclusive=False, **settings):
    """Plenty of room, of which the queues `team.a` and `team.b` may use four GPUs."""
    queues = [{"name": "team", **limit, "queues": [{"name": "a"}, {"name": "b"}]}]
    room = nodes("n", count=2, cpu=16, gpu=8, gpu_model="A100")
    return World(room, exclusive=exclusive, **{"queues": queues} | settings)


def fill(world, known=False):
    """Four GPUs are in use, and come free at 100, 200, 300 and 400 seconds."""
    for end in (100, 200, 300, 400):
        times = {"runs_for": end} | ({"max_runtime": end, "grace_period": 0} if known else {})
        world.submit(app(f"until-{end}", queue="team.a", gpu=1, **times))


def small(name, queue="team.a", **fields):
    return app(name, queue=queue, gpu=1, **{"runs_for": 1000} | fields)


def big(**fields):
    return app("big", queue="team.a", **(fields or {"gpu": 4}), runs_for=10)


@pytest.mark.parametrize("limit", LIMITS)
@pytest.mark.parametrize("shape", [{"gpu": 4}, {"gpu": 2, "count": 2, "min": 2}])
@pytest.mark.parametrize("rival", ["team.a", "team.b"])
def test_small_work_does_not_take_what_comes_free_across_a_restart(
    exclusive, limit, shape, rival, tmp_path
):
    world = limited(LIMITS[limit], exclusive)
    core = Supervised(world, tmp_path)
    fill(world)
    world.submit(big(**shape))
    world.wait(10)
    world.submit(small("rival", rival))
    world.wait(240)
    core.restart()
    assert world.explain("big").waiting[0].reserved_under == ["team"]
    world.wait(200)
    assert world.starts("big")[0] == pytest.approx(400, abs=6 * exclusive)
    assert world.starts("rival")[0] >= world.starts("big")[0] + 10


def test_without_reservations_the_small_work_goes_first():
    world = limited(reservations={"enabled": False})
    fill(world)
    world.submit(big(), small("rival"))
    world.settle()
    assert (world.starts("rival"), world.starts("big")) == ([100], [1100])


def test_the_place_is_lent_only_to_work_that_ends_in_time():
    world = limited()
    fill(world, known=True)
    world.submit(big())
    for name, time in (("long", 301), ("short", 300)):
        world.submit(small(name, runs_for=time, max_runtime=time, grace_period=0))
    world.settle()
    assert [world.starts(name) for name in ("short", "big", "long")] == [[100], [400], [410]]


def test_a_higher_priority_of_the_queue_takes_the_place_and_a_siblings_does_not():
    world = limited(preemption={"enabled": False})
    fill(world)
    world.submit(big())
    world.wait(250)
    world.submit(small("own", priority=1, runs_for=10), small("sibling", "team.b", priority=1))
    world.settle()
    assert [world.starts(name) for name in ("own", "big", "sibling")] == [[250], [400], [410]]


@pytest.mark.parametrize(("gpus", "starts"), [(3, [250]), (4, [250, 250])])
def test_it_yields_to_what_a_siblings_guarantee_would_let_go_first(gpus, starts):
    """A holder of all four needs the guaranteed GPU, which the second executor would take."""
    inner = [{"name": "a"}, {"name": "b", "guaranteed": {"gpu": 1, "cpu": 10}}]
    world = limited(queues=[{"name": "team", "max": {"gpu": 4}, "queues": inner}])
    fill(world)
    world.submit(big(gpu=gpus))
    world.wait(250)
    world.submit(small("owed", "team.b", count=2, cpu=1))
    world.wait(10)
    assert world.starts("owed") == starts


def test_an_ask_that_its_own_application_keeps_out_has_no_place():
    world = limited()
    world.submit(app("twice", queue="team.a", gpu=3, count=2, runs_for=100))
    world.wait(10)
    world.submit(small("rival"))
    world.settle()
    assert (world.starts("rival"), world.starts("twice")) == ([10], [0, 100])


def test_it_ends_with_the_ask():
    world = limited()
    fill(world)
    world.submit(big(), small("rival"))
    world.wait(150)
    world.kill("big")
    assert (world.starts("rival"), world.state().under_limits) == ([150], {})


def test_a_timeout_opens_a_queue_that_is_not_emptying_and_the_place_is_sought_again():
    world = limited(reservations={"timeout": 1000})
    world.submit(app("for-ever", queue="team.a", gpu=3))
    world.submit(big())
    world.wait(10)
    world.submit(small("rival", runs_for=50))
    world.wait(1100)
    assert world.starts("rival") == [1002]
    assert world.state().under_limits["team"].since == 1004


def test_a_gang_that_the_limit_can_never_admit_keeps_no_place():
    world = limited()
    fill(world)
    world.submit(big(gpu=3, count=2, min=2), small("rival"))
    world.wait(150)
    assert (world.starts("rival"), world.reserved()) == ([100], {})
    assert world.explain("big").waiting[0].start.never
