import pytest

from offerkit.model.capabilities import Capabilities
from offerkit.model.commands import Kill
from offerkit_fake import Faults
from tests.support.world import World, app, group, nodes

GUARANTEES = [{"name": "a", "guaranteed": {"gpu": 4}}, {"name": "b", "guaranteed": {"gpu": 4}}]


def evicted(world):
    placements = world.history.placements.values()
    return sorted(p.run.application.name for p in placements if p.attempt.state == "preempted")


def test_a_higher_priority_evicts_after_the_delay_and_the_victim_uses_no_retry(exclusive):
    world = World(nodes("n", gpu=1), exclusive=exclusive)
    world.submit(app("low", gpu=1, retries=0, grace_period=7))
    world.submit(app("high", gpu=1, priority=1, runs_for=100))
    world.settle()
    assert (world.starts("high"), world.starts("low")) == ([30], [0, 130])
    assert [kill.grace_period for _, kill in world.sent(Kill)] == [7]
    assert world.attempts("low")[0].reason == "preempted for high"


def test_nobody_is_evicted_for_an_equal_priority_or_if_unwilling_or_when_it_is_off():
    for low, settings in (
        ({"priority": 1}, {}),
        ({"preemptible": False}, {}),
        ({}, {"preemption": {"enabled": False}}),
    ):
        world = World(nodes("n", gpu=1), **settings)
        world.submit(app("low", gpu=1, **low))
        world.submit(app("high", gpu=1, priority=1))
        world.settle()
        assert evicted(world) == []


def test_room_that_is_spread_over_nodes_is_not_freed_for_nothing():
    world = World(nodes("n", count=4, gpu=8))
    world.submit(app("fixed", gpu=6, count=4, priority=9), app("low", gpu=2, count=4))
    world.submit(app("high", gpu=8, priority=5))
    world.settle()
    assert evicted(world) == []


def test_the_fewest_victims_and_among_them_the_least_work():
    world = World(nodes("a", gpu=8), nodes("b", gpu=8))
    world.fill("a", "old", gpu=4)
    world.wait(1000)
    world.fill("a", "small", gpu=1, count=4)
    world.fill("b", "tiny", gpu=1, count=4)
    world.fill("b", "young", gpu=4)
    world.submit(app("high", gpu=4, priority=1))
    world.settle()
    assert evicted(world) == ["young"]


def test_the_lowest_priority_goes_first():
    world = World(nodes("n", gpu=2))
    world.submit(app("lowest", gpu=1, priority=-1))
    world.wait(100)
    world.submit(app("low", gpu=1))
    world.submit(app("high", gpu=1, priority=1))
    world.settle()
    assert evicted(world) == ["lowest"]


def test_freed_room_is_held_while_victims_leave_at_different_times(exclusive):
    world = World(
        nodes("n", gpu=4),
        exclusive=exclusive,
        faults=Faults(seed=4, update_delay=20),
        queues=[GUARANTEES[0], {"name": "b"}],
    )
    world.submit(app("low", queue="b", gpu=1, count=8))
    world.submit(app("owed", queue="a", gpu=4))
    world.wait(200)
    assert len({attempt.end for attempt in world.attempts("low")}) == 4
    assert (evicted(world), len(world.attempts("low")), world.where("owed")) == (
        ["low"] * 4,
        4,
        ["n"],
    )


def test_a_guarantee_is_won_back_and_no_more(exclusive):
    world = World(nodes("n", count=2, gpu=4), exclusive=exclusive, queues=GUARANTEES)
    world.submit(app("a", queue="a", gpu=1, count=8, priority=100))
    world.submit(app("b", queue="b", gpu=1, count=8))
    world.wait(1000)
    assert (evicted(world), len(world.live("a")), len(world.live("b"))) == (["a"] * 4, 4, 4)


def test_a_borrower_cannot_hide_behind_one_large_executor():
    world = World(nodes("n", gpu=8), queues=GUARANTEES)
    world.submit(app("a", queue="a", gpu=6))
    world.submit(app("b", queue="b", gpu=4))
    world.settle()
    assert (evicted(world), world.starts("b"), world.live("a")) == (["a"], [30], [])


def test_priority_alone_reaches_into_no_other_queue():
    world = World(nodes("n", gpu=8), queues=[{"name": "a"}, {"name": "b"}])
    world.submit(app("a", queue="a", gpu=8))
    world.submit(app("b", queue="b", gpu=1, priority=100))
    world.settle()
    assert evicted(world) == []


def test_being_unwilling_protects_only_within_the_guarantee_and_goes_last():
    world = World(nodes("n", gpu=8), queues=GUARANTEES)
    world.submit(app("willing", queue="a", gpu=1, count=2, priority=5))
    world.submit(app("unwilling", queue="a", gpu=1, count=6, preemptible=False))
    world.submit(app("b", queue="b", gpu=1, count=3))
    world.settle()
    assert evicted(world) == ["unwilling", "willing", "willing"]


def test_a_gang_gives_up_its_spare_members_first_and_otherwise_goes_whole():
    world = World(nodes("n", count=3, gpu=1))
    world.submit(app("g", gpu=1, count=3, min=2))
    world.submit(app("first", gpu=1, priority=1))
    world.settle()
    assert len(world.live("g")) == 2
    world.submit(app("second", gpu=1, priority=1))
    world.settle()
    assert (evicted(world), world.live("g"), world.run("g").state) == (["g"] * 3, [], "running")


def test_a_leader_costs_its_whole_application():
    world = World(nodes("a", gpu=2), nodes("b", gpu=2), nodes("c", cpu=8))
    world.submit(app("led", group("leader", gpu=2, leader=True), group("w", cpu=1, count=3)))
    world.submit(app("plain", gpu=1, count=2))
    world.submit(app("first", gpu=2, priority=1))
    world.settle()
    assert evicted(world) == ["plain"] * 2
    world.submit(app("second", gpu=2, priority=1))
    world.settle()
    assert evicted(world) == ["led"] * 4 + ["plain"] * 2


def test_a_gang_evicts_for_all_its_members_or_for_none(exclusive):
    world = World(nodes("n", count=3, gpu=1), exclusive=exclusive)
    world.submit(app("fixed", gpu=1, priority=9), app("low", gpu=1, count=2))
    world.submit(app("too-big", gpu=1, count=3, min=3, priority=5))
    world.wait(100)
    assert evicted(world) == []
    world.submit(app("g", gpu=1, count=2, min=2, priority=5))
    world.wait(100)
    assert (evicted(world), world.starts("g")) == (["low"] * 2, [130, 130])


def test_a_queue_at_its_max_makes_way_for_a_higher_priority():
    world = World(nodes("n", count=2, gpu=8), queues=[{"name": "default", "max": {"gpu": 4}}])
    world.submit(app("low", gpu=1, count=4))
    world.submit(app("high", gpu=2, priority=1))
    world.settle()
    assert (evicted(world), len(world.live("low")), world.starts("high")) == (["low"] * 2, 2, [30])


def test_a_preemptor_takes_a_node_that_a_lower_priority_has_reserved():
    world = World(nodes("n", gpu=8))
    world.submit(app("low", gpu=4), app("waiting", gpu=8))
    world.wait(10)
    world.submit(app("high", gpu=6, priority=1))
    world.settle()
    assert world.starts("high") == [40]


@pytest.mark.parametrize(
    ("tells_finishes", "ends"), [(True, ["finished"]), (False, ["preempted", "finished"])]
)
def test_a_victim_that_had_finished_unseen_runs_again_only_if_the_backend_cannot_tell(
    tells_finishes, ends
):
    world = World(nodes("n", cpu=1), preemption={"delay": 0})
    world.inside.cluster.capabilities = Capabilities(tells_finishes=tells_finishes)
    world.submit(app("low", cpu=1, runs_for=100))
    world.wait(99)
    world.cluster.faults = Faults(update_delay=20)
    world.wait(1)
    world.cluster.faults = Faults()
    world.submit(app("urgent", cpu=1, priority=1, runs_for=5))
    assert [at for at, _ in world.sent(Kill)] == [100]
    world.settle()
    assert [attempt.state.value for attempt in world.attempts("low")] == ends
