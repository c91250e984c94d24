import pytest

from offerkit.model.errors import InputError
from offerkit_fake import Faults
from tests.support.world import World, app, nodes


def indexes(world):
    return sorted(int(attempt.id.split(".")[2]) for attempt in world.live("a"))


def test_scaling_down_drops_pending_executors_first_and_then_the_highest():
    world = World(nodes("n", cpu=3))
    world.submit(app("a", cpu=1, count=5))
    world.scale("a", 3)
    assert (indexes(world), world.waits()) == ([0, 1, 2], [])
    world.scale("a", 1)
    assert indexes(world) == [0]


def test_named_executors_are_removed_and_their_indexes_are_filled_first():
    world = World(nodes("n", cpu=8))
    world.submit(app("a", cpu=1, count=3))
    world.scale("a", 2, remove=[0])
    assert indexes(world) == [1, 2]
    world.scale("a", 4)
    assert indexes(world) == [0, 1, 2, 3]


def test_an_application_scaled_to_nothing_stays_live():
    world = World(nodes("n", cpu=8))
    world.submit(app("a", cpu=1, count=2, runs_for=100))
    world.scale("a", 0)
    world.settle()
    assert (indexes(world), world.run("a").ended) == ([], None)
    world.scale("a", 1)
    world.settle()
    assert world.run("a").state == "finished"


def test_scaling_up_while_an_executor_is_stopping_runs_it_again_afterwards():
    world = World(nodes("n", cpu=8), faults=Faults(update_delay=5))
    world.submit(app("a", cpu=1))
    world.wait(10)
    world.scale("a", 0)
    world.scale("a", 1)
    world.settle()
    first, second = world.attempts("a")
    assert (first.state, second.state, second.start) == ("killed", "running", first.end)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"count": 1}, "below the group's min of 2"),
        ({"count": 2, "remove": [7]}, "no executor 7"),
        ({"count": 2, "group": "ww"}, "did you mean 'w'"),
        ({"count": 10**6}, "at most 100,000"),
    ],
)
def test_a_refused_scale_changes_nothing(arguments, message):
    world = World(nodes("n", cpu=8))
    world.submit(app("a", cpu=1, count=3, min=2))
    with pytest.raises(InputError, match=message):
        world.scale("a", **arguments)
    assert indexes(world) == [0, 1, 2]


def test_a_wait_counts_from_when_its_executor_was_asked_for():
    world, waits = World(nodes("n", cpu=2)), []
    world.driver.on_step = lambda step: waits.extend(step.waits)
    world.submit(app("a", cpu=1, runs_for=86500))
    world.wait(86400)
    world.scale("a", 3)
    world.wait(30)
    world.scale("a", 4)
    world.wait(86470)
    assert waits == [0, 0, 100, 86470]


def test_replacing_executors_by_name_cannot_grow_a_run_for_ever(monkeypatch):
    monkeypatch.setattr("offerkit.core.lifecycle.scaling.MAX_INDEXES", 5)
    world = World(nodes("n", cpu=9))
    world.submit(app("a", cpu=1, count=3))
    with pytest.raises(InputError, match="at most 5 indexes"):
        world.scale("a", 3, remove=[0, 1, 2])
    world.scale("a", 3, remove=[0, 1])
    assert indexes(world) == [2, 3, 4]
