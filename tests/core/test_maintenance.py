from msgspec.structs import replace

from offerkit.model.nodes import Cordon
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
