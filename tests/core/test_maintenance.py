from msgspec.structs import replace

from offerkit.model.nodes import Cordon
from tests.support.racks import REQUIRED, by_index, gang, held_by, racks, timed
from tests.support.world import World, app, nodes


def test_a_cordon_keeps_what_runs_and_a_drain_moves_it_without_charge(exclusive):
    world = World(nodes("n", count=2, cpu=4), exclusive=exclusive)
    world.submit(app("a", cpu=1, retries=0, tolerations=[{"operator": "Exists"}]))
    world.request(Cordon("n-0"))
    world.submit(app("b", cpu=1))
    world.wait(5)
    assert (world.where("a"), world.where("b")) == (["n-0"], ["n-1"])
    world.request(Cordon("n-0", drain=True))
    world.wait(5)
    assert [(a.node, a.state, a.reason) for a in world.attempts("a")] == [
        ("n-0", "preempted", "drained"),
        ("n-1", "running", None),
    ]
    world.submit(app("c", cpu=4))
    world.request(Cordon("n-0", closed=False))
    world.wait(5)
    assert world.where("c") == ["n-0"]


def test_a_node_closes_before_its_window_is_cleared_for_it_and_opens_after_it():
    [node] = nodes("n", cpu=4)
    world = World([replace(node, maintenance=(10_000, 20_000))])
    world.submit(app("early", cpu=1))
    world.wait(7000)
    world.submit(app("late", cpu=1))
    world.settle()
    assert [(a.start, a.end) for a in world.attempts("early")] == [(0, 9940), (20_000, None)]
    assert world.starts("late") == [20_000]


def test_work_keeps_off_a_node_whose_window_its_limit_reaches_while_others_have_room(exclusive):
    [soon] = nodes("a", cpu=4)
    world = World(
        [replace(soon, maintenance=(10_000, 20_000))], nodes("b", cpu=8), exclusive=exclusive
    )
    world.submit(app("elsewhere", cpu=99))  # Its wait has the offers refused.
    for name, limit in (("short", 5000), ("long", 10_000), ("endless", None)):
        world.submit(app(name, cpu=1, max_runtime=limit))
        world.wait(3)
    assert [world.where(name) for name in ("short", "long", "endless")] == [["a"], ["b"], ["a"]]
    world.submit(app("many", cpu=2, count=4, max_runtime=10_000))
    world.wait(5)
    assert world.where("many") == ["a", "b", "b", "b"]


def test_a_gang_takes_and_reserves_the_rack_without_a_window(exclusive):
    listed = racks(a=2, b=3)
    listed[0] = replace(listed[0], maintenance=(10_000, 20_000))
    world = World(listed, exclusive=exclusive)
    world.submit(gang("g", 2, topology=REQUIRED, max_runtime=20_000))
    world.wait(2)
    assert by_index(world, "g") == "bb"
    world.kill("g")
    world.submit(app("old", gpu=8, count=5, **timed(100)))
    world.wait(40)
    world.submit(gang("h", 2, topology=REQUIRED, max_runtime=20_000))
    world.wait(5)
    assert held_by(world, "h") == ["b-0", "b-1"]
