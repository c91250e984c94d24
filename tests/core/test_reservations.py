import pytest

from tests.support.world import World, app, nodes

ZONE = {"zone": "a"}


def test_the_bigger_node_wins_beside_better_nodes_that_fail_a_rule(exclusive):
    """For 50 asked and 10 free, a node of 100 scores 0.4 and one of 200 scores 0.2."""
    good = {"labels": ZONE, "ports": "31000-31001"}
    world = World(
        nodes("n100", cpu=100, **good),
        nodes("n200", cpu=200, **good),
        nodes("cordoned", cpu=1000, schedulable=False, **good),
        nodes("tainted", cpu=1000, taints=[{"key": "x"}], **good),
        nodes("mislabelled", cpu=1000, labels={"zone": "b"}, ports="31000"),
        nodes("too-small", cpu=49, **good),
        nodes("port-taken", cpu=1000, **good),
        nodes("reserved", cpu=2000, **good),
        exclusive=exclusive,
        reservations={"max_fraction": 1},
    )
    for name, machine in world.cluster.machines.items():
        if name != "too-small":
            ports = {"p": 31000} if name == "port-taken" else {}
            world.fill(name, cpu=machine.node.resources["cpu"] // 1000 - 10, ports=ports)
    world.submit(app("earlier", cpu=1500))
    world.submit(app("ask", cpu=50, node_selector=ZONE, ports={"p": 31000}))
    world.wait(10)
    assert world.reserved() == {"reserved": "earlier", "n200": "ask"}
    assert [r.score for r in world.history.reservations.values()][-1] == pytest.approx(0.2)

    world.cluster.put_node(*nodes("n200", cpu=200, schedulable=False, **good))
    world.wait(10)
    assert world.reserved() == {"reserved": "earlier", "n100": "ask"}
    assert [r.score for r in world.history.reservations.values()][-1] == pytest.approx(0.4)


def test_a_node_barred_by_max_per_node_is_not_reserved(exclusive):
    world = World(nodes("barred", cpu=1000), nodes("n200", cpu=200), exclusive=exclusive)
    world.fill("barred", cpu=940)
    world.fill("n200", cpu=190)
    world.submit(app("ask", cpu=50, count=2, max_per_node=1))
    world.wait(10)
    assert (world.where("ask"), world.reserved()) == (["barred"], {"n200": "ask"})


def test_it_begins_after_the_delay():
    world = World(nodes("n", cpu=4), reservations={"delay": "30s"})
    world.submit(app("a", cpu=1), app("big", cpu=4))
    world.settle()
    assert [record.start for record in world.history.reservations.values()] == [30]


def test_a_partly_placed_ask_still_reserves_on_time():
    world = World(nodes("n", cpu=5), reservations={"delay": "30s"})
    world.submit(app("a", cpu=2), app("b", cpu=2, runs_for=10), app("big", cpu=2, count=2))
    world.settle()
    assert [record.start for record in world.history.reservations.values()] == [30]


@pytest.mark.parametrize(("enabled", "start"), [(True, 107), (False, 507)])
def test_a_large_ask_starts_under_a_stream_of_small_ones(exclusive, enabled, start):
    world = World(nodes("n", gpu=8), exclusive=exclusive, reservations={"enabled": enabled})
    for n in range(8):
        world.submit(app(f"first-{n}", gpu=1, runs_for=100))
        world.wait(1)
    world.submit(app("big", gpu=8, runs_for=10), app("stream", gpu=1, count=32, runs_for=100))
    world.settle()
    assert world.starts("big") == [start]


def test_it_holds_the_asked_quantity_and_not_the_node(exclusive):
    world = World(nodes("n", cpu=16, gpu=8), exclusive=exclusive)
    world.submit(app("a", gpu=1), app("big", cpu=10, gpu=8))
    world.wait(10)
    world.submit(app("cpus", cpu=2, count=4), app("gpu", gpu=1))
    world.wait(10)
    assert (len(world.live("cpus")), world.live("gpu")) == (3, [])
    assert "1 reserved for another ask" in world.why("gpu")


def test_it_holds_its_ports():
    world = World(nodes("n", cpu=8, gpu=1, ports="31000-31002"))
    world.submit(app("a", gpu=1), app("big", gpu=1, ports={"fixed": 31000, "any": 0}))
    world.wait(10)
    world.submit(
        app("fixed", cpu=1, ports={"p": 31000}), app("any", cpu=1, count=2, ports={"p": 0})
    )
    assert world.live("fixed") == []
    assert [attempt.ports for attempt in world.live("any")] == [(("p", 31002),)]


def test_shares_cannot_keep_every_device_of_a_reserved_node_touched():
    world = World(nodes("n", gpu=4))
    world.submit(app("a", gpu=0.6, count=4, runs_for=100), app("whole", gpu=1))
    world.wait(10)
    world.submit(app("share", gpu=0.1))
    world.settle()
    assert (world.starts("whole"), world.starts("share")) == ([100], [100])


def test_it_ends_when_the_ask_starts_elsewhere(exclusive):
    world = World(nodes("n", count=2, cpu=4), exclusive=exclusive)
    world.fill("n-0", cpu=1)
    world.fill("n-1", cpu=3, runs_for=100)
    world.submit(app("big", cpu=4))
    world.wait(10)
    assert world.reserved() == {"n-0": "big"}
    world.submit(app("small", cpu=3))
    world.settle()
    assert (world.where("big"), world.where("small"), world.reserved()) == (["n-1"], ["n-0"], {})


def test_it_ends_when_the_ask_is_withdrawn(exclusive):
    world = World(nodes("n", cpu=4), exclusive=exclusive)
    world.submit(app("a", cpu=1), app("big", cpu=4))
    world.wait(10)
    world.submit(app("small", cpu=1))
    assert world.where("small") == []
    world.kill("big")
    assert (world.where("small"), world.reserved()) == (["n"], {})


def test_a_timeout_opens_a_node_that_is_not_emptying():
    world = World(nodes("n", cpu=4), reservations={"timeout": "100s"})
    world.submit(app("for-ever", cpu=1), app("big", cpu=4))
    world.wait(10)
    world.submit(app("small", cpu=1))
    world.wait(100)
    assert world.starts("small") == [102]
    assert [(r.start, r.end) for r in world.history.reservations.values()] == [
        (2, 102),
        (104, None),
    ]


def test_a_timeout_keeps_the_room_of_a_node_that_is_emptying():
    world = World(nodes("n", cpu=4), reservations={"timeout": "100s"})
    world.submit(app("a", cpu=2, runs_for=50), app("b", cpu=2, runs_for=150), app("big", cpu=4))
    world.wait(10)
    world.submit(app("small", cpu=1))
    world.settle()
    assert (world.starts("big"), world.starts("small")) == ([150], [])


@pytest.mark.parametrize(("fraction", "reserved"), [(0, 1), (0.1, 1), (0.29, 2), (0.3, 3), (1, 10)])
def test_at_most_a_fraction_of_the_nodes_is_reserved(fraction, reserved):
    world = World(nodes("n", count=10, cpu=4), reservations={"max_fraction": fraction})
    world.submit(app("a", cpu=3, count=10), *(app(f"big-{n}", cpu=4) for n in range(12)))
    world.settle()
    assert sorted(world.reserved().values()) == sorted(f"big-{n}" for n in range(reserved))


def test_an_ask_that_can_never_fit_holds_nothing():
    world = World(nodes("n", cpu=4))
    world.submit(app("a", cpu=1), app("huge", cpu=5), app("elsewhere", cpu=4, node_selector=ZONE))
    world.settle()
    assert world.history.reservations == {}


def test_a_higher_priority_may_take_the_held_room(exclusive):
    world = World(nodes("n", cpu=4), exclusive=exclusive)
    world.submit(app("a", cpu=1), app("big", cpu=4))
    world.wait(10)
    world.submit(app("equal", cpu=1), app("urgent", cpu=1, priority=1))
    assert (world.where("equal"), world.where("urgent")) == ([], ["n"])


def test_a_large_ask_takes_the_last_slot_from_a_small_one_but_not_from_its_equal():
    world = World(nodes("n", count=2, cpu=8))
    world.submit(app("a", cpu=7, count=2), app("small", cpu=2))
    world.wait(10)
    assert list(world.reserved().values()) == ["small"]
    for name in ("large", "later"):
        world.submit(app(name, cpu=8))
        world.wait(10)
        assert list(world.reserved().values()) == ["large"]
