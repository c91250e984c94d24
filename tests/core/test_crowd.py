"""Preemption among more than 2,000 executors, where a search cannot weigh every node."""

import pytest

from tests.support.racks import evicted
from tests.support.world import World, app, nodes

NODES = 300  # Of 8 GPUs, each with an executor.


def cluster(*queues):
    racks = (nodes(f"r{r:02}", count=10, gpu=8, labels={"rack": f"r{r}"}) for r in range(30))
    return World(*racks, queues=list(queues))


@pytest.mark.parametrize("limited", [False, True])
@pytest.mark.parametrize("members", [1, 4])
def test_a_queue_sheds_its_own_work_to_claim_its_guarantee(limited, members):
    gpus = 8 * members
    own = {"name": "a", "guaranteed": {"gpu": gpus}} | ({"max": {"gpu": gpus}} if limited else {})
    world = cluster(own, {"name": "b"})
    world.submit(app("own", queue="a", count=gpus, gpu=1, max_per_node=1))
    world.submit(app("theirs", queue="b", count=8 * NODES - gpus, gpu=1))
    gang = {"min": members, "topology": {"required": "rack"}} if members > 1 else {}
    world.submit(app("high", queue="a", priority=1, count=members, gpu=8, **gang))
    world.wait(31)
    assert world.starts("high") == [30] * members
    assert evicted(world) == ["own"] * gpus + ["theirs"] * 7 * members


@pytest.mark.parametrize("place", [0, 1, 2])
def test_the_one_node_that_may_be_cleared_is_found_among_many_that_may_not(place):
    """Queues `x` and `y` are 7 GPUs beyond their guarantees, which is one too few."""
    sizes = {"x": 8 * 150, "y": 8 * 149}
    nearly = [{"name": name, "guaranteed": {"gpu": gpus - 7}} for name, gpus in sizes.items()]
    world = cluster({"name": "a", "guaranteed": {"gpu": 8}}, {"name": "b"}, *nearly)
    work = [app(name, queue=name, count=gpus, gpu=1) for name, gpus in sizes.items()]
    work.insert(place, app("borrower", queue="b", count=8, gpu=1))
    for each in work:
        world.submit(each)
    world.submit(app("owed", queue="a", gpu=8))
    world.wait(31)
    assert world.starts("owed") == [30]
    assert evicted(world) == ["borrower"] * 8


def test_the_one_rack_that_may_be_cleared_is_found_among_many_that_may_not():
    theirs = {"name": "x", "guaranteed": {"gpu": 8 * (NODES - 4) - 7}}
    world = cluster({"name": "a", "guaranteed": {"gpu": 32}}, {"name": "b"}, theirs)
    world.submit(app("x", queue="x", count=8 * (NODES - 4), gpu=1))
    world.submit(app("borrower", queue="b", count=32, gpu=1))
    world.submit(app("owed", queue="a", count=4, min=4, gpu=8, topology={"required": "rack"}))
    world.wait(31)
    assert world.starts("owed") == [30] * 4
    assert evicted(world) == ["borrower"] * 32


def test_a_node_that_was_found_is_not_lost_in_looking_for_a_cheaper_one():
    """No two of the other nodes are alike, and none of them may be cleared."""
    names = [f"q{n}" for n in range(NODES - 1)]
    nearly = [{"name": name, "guaranteed": {"gpu": 1}} for name in names]
    world = cluster({"name": "a", "guaranteed": {"gpu": 8}}, {"name": "b"}, *nearly)
    for name in ("b", *names):
        world.submit(app(name, queue=name, count=8, gpu=1))
    world.submit(app("owed", queue="a", gpu=8))
    world.wait(31)
    assert evicted(world) == ["b"] * 8
