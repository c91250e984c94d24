from tests.support.racks import gang, held_by, racks, timed
from tests.support.supervised import Supervised
from tests.support.world import World, app

HOUR = 3600
SHORT_FIRST = {"queues": [{"name": "default", "order": "short-first"}]}


def in_order(world, *names):
    return sorted(names, key=world.starts)


def test_the_highest_ratio_goes_first_after_priority(exclusive, tmp_path):
    """At 1000 the ratios are 1060/7200, 160/600 and 160/3600. With no limit it is nearly 0."""
    world = World(racks(n=1), exclusive=exclusive, preemption={"enabled": False}, **SHORT_FIRST)
    core = Supervised(world, tmp_path)
    world.submit(app("old", gpu=8, **timed(1000)))
    world.submit(
        app("endless", gpu=8, runs_for=1), app("aged", gpu=8, max_runtime=7200, runs_for=1)
    )
    world.wait(900)
    world.submit(app("hour", gpu=8, max_runtime=HOUR, runs_for=1))
    world.submit(app("brief", gpu=8, max_runtime=600, runs_for=1))
    world.submit(app("urgent", gpu=8, priority=1, runs_for=1))
    core.restart()
    assert world.explain("aged").waiting[0].place == 2
    world.settle()
    names = ["urgent", "brief", "aged", "hour", "endless"]
    assert in_order(world, *sorted(names)) == names


def test_a_long_job_ages_in_under_a_stream_of_short_ones():
    """Each short one has waited 50 s, for a ratio of 1.1. The long one passes that at 1040."""
    world = World(racks(n=1), **SHORT_FIRST)
    world.submit(app("short-0", gpu=8, **timed(100)), app("long", gpu=8, **timed(1000)))
    world.driver.expect(
        app(f"short-{n}", gpu=8, submit_at=100 * n - 50, **timed(100)) for n in range(1, 30)
    )
    world.settle()
    assert world.starts("long") == [1100]


def test_an_ask_takes_reserved_room_as_soon_as_it_overtakes_the_holder():
    """(t - 1000 + 60) / 2000 passes (t + 60) / 20,000 at 1051.1."""
    world = World(racks(n=2), **SHORT_FIRST)
    world.submit(app("old", gpu=8, **timed(1500)), gang("g", 2, **timed(20_000)))
    world.wait(1000)
    world.submit(app("short", gpu=8, **timed(2000)))
    world.settle()
    assert ([round(at, 1) for at in world.starts("short")], len(world.starts("g"))) == ([1051.1], 2)


def test_a_gang_that_overtakes_the_first_takes_its_place():
    world = World(racks(n=4), **SHORT_FIRST)
    world.submit(app("old", gpu=8, count=4, **timed(5000)), gang("long", 3, **timed(100 * HOUR)))
    world.wait(1000)
    world.submit(gang("short", 3, **timed(HOUR)))
    world.wait(5)
    assert (len(held_by(world, "short")), held_by(world, "long")) == (3, [])
