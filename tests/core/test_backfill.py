from tests.support.world import World, app, nodes


def timed(name, seconds, **fields):
    return app(name, runs_for=seconds, max_runtime=seconds, **{"grace_period": 0} | fields)


def reserved_node(exclusive=False, **blocker):
    world = World(nodes("n", gpu=8), exclusive=exclusive)
    world.submit(app("blocker", gpu=1, runs_for=1000, **blocker), app("big", gpu=8, runs_for=10))
    world.wait(100)
    return world


def test_reserved_room_is_lent_only_to_work_that_ends_in_time(exclusive):
    world = reserved_node(exclusive, max_runtime=1000, grace_period=0)
    late_by_its_grace = timed("graceful", 890, gpu=1, grace_period=30)
    world.submit(
        app("unbounded", gpu=1),
        timed("long", 901, gpu=1),
        late_by_its_grace,
        timed("short", 900, gpu=1),
    )
    world.settle()
    starts = [world.starts(name) for name in ("short", "big", "unbounded", "long", "graceful")]
    assert starts == [[100], [1000], [1010], [1010], [1010]]


def test_nothing_is_lent_while_the_start_is_unknown():
    world = reserved_node()
    world.submit(timed("short", 1, gpu=1))
    assert world.starts("short") == []


def test_a_gangs_room_is_lent_until_its_last_node_is_free():
    world = World(nodes("n", count=2, gpu=8), reservations={"max_fraction": 1})
    world.submit(
        timed("early", 100, gpu=8), timed("late", 1000, gpu=8), app("g", gpu=8, count=2, min=2)
    )
    world.wait(10)
    world.submit(timed("filler", 400, gpu=8, count=3))
    world.settle()
    assert (world.starts("filler"), world.starts("g")) == ([100, 500], [1000, 1000])


def test_a_large_ask_reserves_the_node_that_is_known_to_be_free_first():
    world = World(nodes("n", count=2, gpu=8))
    world.fill("n-0", gpu=1, max_runtime=1000)
    world.fill("n-1", gpu=7, max_runtime=100)
    world.submit(app("big", gpu=8))
    world.wait(5)
    assert world.reserved() == {"n-1": "big"}


def test_a_gang_in_one_rack_backfills_several_nodes_of_one_reservation(exclusive):
    world = World(nodes("n", count=3, gpu=8, labels={"rack": "a"}), exclusive=exclusive)
    world.submit(timed("blocker", 1000, gpu=8), app("big", gpu=8, count=3, min=3))
    world.wait(100)
    world.submit(timed("short", 800, gpu=8, count=2, min=2, topology={"required": "rack"}))
    world.wait(1000)
    assert world.starts("short") == [100] * 2 and world.starts("big") == [1000] * 3
