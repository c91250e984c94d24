import random

import pytest

from offerkit.model.commands import Accept
from offerkit.model.runs import ExecutorState
from offerkit_fake import Faults
from tests.support.world import World, app, group, nodes

ALL_NODES = {"reservations": {"max_fraction": 1}}


def gang(name, size, **fields):
    return app(name, count=size, min=size, **fields)


def crash(world, name, place=0):
    world.cluster.end(world.live(name)[place].id, ExecutorState.FAILED, 1)
    world.wait(0)


def test_all_minimums_start_together_and_the_rest_as_they_fit(exclusive):
    world = World(nodes("n", count=2, cpu=4), exclusive=exclusive)
    world.submit(app("blocker", cpu=3, runs_for=100))
    world.submit(
        app(
            "g",
            group("ps", cpu=2, min=1),
            group("w", cpu=2, count=5, min=2),
            group("extra", cpu=0.1),
        )
    )
    assert "its gang of 3 does not fit at once" in world.why("g")
    world.settle()
    assert world.starts("g") == [100] * 4


def test_a_gang_that_fits_in_total_but_on_no_set_of_nodes_says_so_and_holds_nothing(exclusive):
    world = World(nodes("n", count=10, cpu=6), exclusive=exclusive, **ALL_NODES)
    world.submit(gang("g", 12, cpu=4))
    world.wait(60)
    world.submit(app("behind", cpu=6, count=10))
    assert "can never fit" in world.why("g")
    assert (world.attempts("g"), len(world.live("behind")), world.history.reservations) == (
        [],
        10,
        {},
    )


def test_a_gang_past_its_queues_max_says_so():
    world = World(nodes("n", cpu=8), queues=[{"name": "default", "max": {"cpu": 3}}])
    world.submit(gang("g", 4, cpu=1))
    assert (world.live("g"), world.why("g")) == (
        [],
        "it can never fit in queue default's max of 3 cpu",
    )


def test_an_order_is_found_where_the_first_would_fail():
    world = World(nodes("a", cpu=4, labels={"x": "y"}), nodes("b", cpu=5))
    world.submit(
        app("g", group("big", cpu=4, min=1), group("picky", cpu=2, min=1, node_selector={"x": "y"}))
    )
    assert world.where("g") == ["a", "b"]


def test_a_gang_reserves_several_nodes_and_starts_under_a_stream(exclusive):
    world = World(nodes("n", count=3, gpu=4), exclusive=exclusive, **ALL_NODES)
    for n in range(12):
        world.submit(app(f"first-{n}", gpu=1, runs_for=100))
        world.wait(2)
    world.submit(gang("g", 2, gpu=4, runs_for=10), app("stream", gpu=1, count=200, runs_for=100))
    world.wait(5)
    # Their tenants are the youngest. The last of them began at 22.
    assert [node for node, name in sorted(world.reserved().items()) if name == "g"] == [
        "n-1",
        "n-2",
    ]
    world.wait(200)
    assert world.starts("g") == [122, 122]


@pytest.mark.parametrize("fraction", [0.25, 0.5, 1])
def test_two_gangs_never_deadlock(exclusive, fraction):
    world = World(
        nodes("n", count=4, gpu=4), exclusive=exclusive, reservations={"max_fraction": fraction}
    )
    world.submit(*(app(f"b{n}", gpu=4, runs_for=10 * n + 10) for n in range(4)))
    world.submit(gang("g", 3, gpu=4, runs_for=100), gang("h", 3, gpu=4, runs_for=100))
    world.wait(5)
    assert set(world.reserved().values()) == {"g"}
    world.settle()
    assert (world.starts("g"), world.starts("h")) == ([30] * 3, [130] * 3)


def test_a_gang_gets_refused_offers_together():
    world = World(nodes("n", count=3, cpu=4), exclusive=True, reservations={"enabled": False})
    world.submit(*(app(f"b{n}", cpu=4, runs_for=20 + n) for n in range(3)), gang("g", 3, cpu=4))
    world.settle()
    assert world.starts("g") == [22] * 3


def test_a_gang_that_launches_in_part_is_rolled_back(exclusive):
    world = World(
        nodes("n", count=3, cpu=1), exclusive=exclusive, faults=Faults(seed=1, refuse=0.4)
    )
    world.submit(gang("g", 3, cpu=1, retries=0, on_failure="restart-executor"))
    world.settle()
    assert {"lost", "killed"} <= {attempt.state for attempt in world.attempts("g")}
    assert len({attempt.start for attempt in world.live("g")}) == 1 < len(world.live("g"))


def test_a_restart_gives_every_member_the_new_addresses_and_counts_one_retry():
    world = World(nodes("n", count=3, cpu=1, ports="31000-31009"))
    world.submit(
        app("g", group("ps", cpu=1, min=1, ports={"rpc-0": 0}), group("w", cpu=1, min=1, retries=1))
    )
    world.cluster.lose_node("n-0")
    world.wait(0)
    crash(world, "g", 1)
    world.wait(5)
    launches = [
        launch.environment() for _, accept in world.sent(Accept) for launch in accept.launches
    ]
    assert [env["OFFERKIT_PS_HOST"] for env in launches] == ["n-0"] * 2 + ["n-1"] * 4
    assert (launches[-1]["OFFERKIT_PS_PORT_RPC_0"], launches[-1]["OFFERKIT_W_HOST"]) == (
        "31000",
        "n-2",
    )
    crash(world, "g", 1)
    assert (world.run("g").state, world.live("g")) == ("failed", [])


def test_a_restarting_gang_keeps_its_place_in_line():
    world = World(nodes("n", count=2, cpu=1), faults=Faults())
    world.submit(gang("g", 2, cpu=1), gang("later", 2, cpu=1))
    world.cluster.end(world.live("g")[0].id, ExecutorState.PREEMPTED)
    world.settle()
    assert (len(world.live("g")), world.attempts("later")) == (2, [])


def test_a_failure_above_the_minimum_restarts_only_that_executor():
    world = World(nodes("n", cpu=4))
    world.submit(app("g", cpu=1, count=3, min=2))
    crash(world, "g")
    world.settle()
    assert [attempt.state for attempt in world.attempts("g")] == [
        "failed",
        "running",
        "running",
        "running",
    ]


def test_restart_executor_leaves_the_others_running():
    world = World(nodes("n", cpu=4))
    world.submit(gang("g", 2, cpu=1, on_failure="restart-executor"))
    crash(world, "g")
    world.settle()
    assert [attempt.state for attempt in world.attempts("g")] == ["failed", "running", "running"]


def test_members_that_finish_do_not_break_the_gang():
    world = World(nodes("n", cpu=4))
    world.submit(
        app("g", group("a", cpu=1, min=1, runs_for=5), group("b", cpu=1, min=1, runs_for=50))
    )
    world.settle()
    assert ([attempt.end for attempt in world.attempts("g")], world.run("g").state) == (
        [5, 50],
        "finished",
    )


def test_a_gang_that_fits_only_with_its_second_group_first_starts(exclusive):
    """Each node takes one of each. Two workers on one node would leave a server without room."""
    world = World(nodes("n", count=2, cpu=16, gpu=4), exclusive=exclusive)
    workers = group("w", cpu=7, gpu=1, count=2, min=2)
    world.submit(app("a", workers, group("s", cpu=7, count=2, min=2, max_per_node=1)))
    assert world.where("a") == ["n-0", "n-0", "n-1", "n-1"]


def test_a_search_that_gave_up_says_so_and_is_repeated_with_no_news():
    """Its 24 shapes are eight full nodes, each cut in three."""
    dice, sizes = random.Random(0), []
    for _ in range(8):
        one, other = dice.randint(260, 370), dice.randint(260, 370)
        sizes += [one, other, 1000 - one - other]
    dice.shuffle(sizes)
    world = World(nodes("n", count=8, cpu=1000))
    world.submit(app("g", *(group(f"g{n}", cpu=cpu, min=1) for n, cpu in enumerate(sizes))))
    assert "gave up, and will be repeated" in world.why("g")
    assert not any(each.start.never for each in world.explain("g").waiting)
    world.settle()
    assert world.starts("g") == [1] * 24


def test_a_gang_restarts_in_the_room_that_a_spare_member_has_reserved(exclusive):
    world = World(nodes("big", gpu=4), nodes("small", cpu=2), exclusive=exclusive)
    worker = group("worker", gpu=4, count=2, min=1, runs_for=100, fake={"exit_code": 1})
    world.submit(app("g", worker, group("ps", cpu=1, min=1)))
    world.wait(50)
    assert world.reserved() == {"big": "g"}
    world.wait(70)
    assert world.where("g") == ["big", "small"]
