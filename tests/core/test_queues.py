import pytest

from offerkit import InputError
from offerkit.files.validation import validate
from offerkit.model.requests import Reload
from offerkit.model.settings import Settings
from tests.support.world import World, app, nodes

NO_EVICTION = {"preemption": {"enabled": False}}


def counts(world, *names):
    return [len(world.live(name)) for name in names]


def test_dominant_resource_fairness():
    """The example of Ghodsi et al.: each ends with two thirds of what it needs most."""
    world = World(nodes("n", cpu=9, memory="18Gi"), queues=[{"name": "a"}, {"name": "b"}])
    world.submit(
        app("a", queue="a", cpu=1, memory="4Gi", count=9),
        app("b", queue="b", cpu=3, memory="1Gi", count=9),
    )
    assert counts(world, "a", "b") == [3, 2]


@pytest.mark.parametrize("size", [3, 300])
def test_weights_divide_the_cluster_at_each_level(exclusive, size):
    inner = [{"name": "x"}, {"name": "y", "weight": 3}]
    queues = [{"name": "a", "weight": 2, "queues": inner}, {"name": "b"}]
    world = World(nodes("n", count=size, gpu=8), exclusive=exclusive, queues=queues)
    world.submit(
        *(app(path[-1], queue=path, gpu=1, count=8 * size) for path in ("a.x", "a.y", "b"))
    )
    assert counts(world, "x", "y", "b") == [size * 4 // 3, size * 4, size * 8 // 3]


def test_idle_capacity_is_lent_and_goes_back_as_work_ends():
    world = World(nodes("n", gpu=8), queues=[{"name": "a"}, {"name": "b"}], **NO_EVICTION)
    world.submit(app("a", queue="a", gpu=1, count=100, runs_for=100))
    world.submit(app("b", queue="b", gpu=1, count=100, runs_for=100))
    assert counts(world, "a", "b") == [8, 0]
    world.wait(100)
    assert counts(world, "a", "b") == [4, 4]


def test_a_guarantee_goes_before_any_weight():
    world = World(
        nodes("n", gpu=8),
        queues=[{"name": "a", "weight": 100}, {"name": "b", "guaranteed": {"gpu": 6}}],
    )
    world.submit(app("a", queue="a", gpu=1, count=8), app("b", queue="b", gpu=1, count=8))
    assert counts(world, "a", "b") == [2, 6]


@pytest.mark.parametrize(("order", "expected"), [("fifo", [8, 0, 0]), ("fair", [3, 3, 2])])
def test_order_inside_a_queue(order, expected):
    world = World(nodes("n", gpu=8), queues=[{"name": "default", "order": order}])
    world.submit(*(app(name, gpu=1, count=8) for name in "abc"))
    assert counts(world, *"abc") == expected


def test_a_max_holds_for_all_the_queues_in_it_and_reserves_nothing(exclusive):
    queues = [{"name": "a", "max": {"gpu": 3}, "queues": [{"name": "x"}, {"name": "y"}]}]
    world = World(nodes("n", count=2, gpu=2), exclusive=exclusive, queues=queues)
    world.submit(app("x", queue="a.x", gpu=2, runs_for=100), app("y", queue="a.y", gpu=2))
    world.wait(50)
    [wait] = world.waits()
    assert (wait.summary, wait.needs_node) == ("it would pass queue a's max of 3 gpu", False)
    world.settle()
    assert (world.starts("y"), world.history.reservations) == ([100], {})


def test_a_max_per_gpu_model():
    queues = [{"name": "default", "max_per_gpu_model": {"H100": 3}}]
    world = World(
        nodes("h", gpu=4, gpu_model="H100"), nodes("t", gpu=8, gpu_model="T4"), queues=queues
    )
    world.submit(app("a", gpu=1, count=5, runs_for=10), app("b", gpu=1, gpu_models=["H100"]))
    assert (world.where("a"), world.live("b")) == (list("hhhtt"), [])
    world.settle()
    assert world.starts("b") == [10]


def test_a_limit_on_running_applications():
    world = World(nodes("n", cpu=8), queues=[{"name": "default", "max_applications": 1}])
    world.submit(app("a", cpu=1, count=2, runs_for=10), app("b", cpu=1))
    assert "limit of 1 running" in world.why("b")
    world.scale("a", 3)
    world.settle()
    assert (world.starts("a"), world.starts("b")) == ([0, 0, 0], [10])


def test_a_reload_changes_limits_and_keeps_what_runs(exclusive):
    def reload(*queues):
        world.request(Reload(validate(Settings, {"queues": list(queues)})))
        world.wait(10)

    world = World(nodes("n", cpu=8), exclusive=exclusive, queues=[{"name": "a", "max": {"cpu": 2}}])
    world.submit(app("a", queue="a", cpu=1, count=6))
    reload({"name": "b"})
    assert (counts(world, "a"), world.why("a")) == ([2], "no queue is named 'a'")
    reload({"name": "a", "max": {"cpu": 5}})
    assert counts(world, "a") == [5]
    reload({"name": "a", "max": {"cpu": 1}})
    assert counts(world, "a") == [5]


def test_a_parent_queue_and_too_high_a_priority_are_refused():
    world = World(
        nodes("n", cpu=1), queues=[{"name": "a", "max_priority": 5, "queues": [{"name": "x"}]}]
    )
    with pytest.raises(InputError, match="only holds other queues"):
        world.submit(app("j", queue="a", cpu=1))
    with pytest.raises(InputError, match="at most 5"):
        world.submit(app("j", queue="a.x", priority=6, cpu=1))


@pytest.mark.parametrize(
    ("queues", "message"),
    [
        ([{"name": "a"}, {"name": "a"}], r"queues\[1\].name: the name 'a' is repeated"),
        ([{"name": "a.b"}], "not a queue's name"),
        ([{"name": "a", "max": {"gpus": 1}}], r"queues\[0\].max.gpus: .* did you mean 'gpu'"),
        ([{"name": "a", "guaranteed": {"gpu": 2}, "max": {"gpu": 1}}], "more gpu than its max"),
        (
            [{"name": "a", "max": {"gpu": 1}, "queues": [{"name": "x", "guaranteed": {"gpu": 2}}]}],
            "has only 1",
        ),
        ([{"name": "a", "queues": [{"name": "x", "wieght": 1}]}], "did you mean 'weight'"),
        ([{"name": "a", "weight": 0}], "greater than 0"),
    ],
)
def test_bad_queues_are_refused(queues, message):
    with pytest.raises(InputError, match=message):
        validate(Settings, {"queues": queues})
