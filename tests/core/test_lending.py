import pytest

from offerkit.model.events import BudgetChanged
from offerkit.model.neighbours import Selector
from tests.support.racks import REQUIRED, by_index, evicted, gang, held_by, racks
from tests.support.supervised import Supervised
from tests.support.world import World, app, group, nodes

LEND = {"reservations": {"lend": True}}


def held(exclusive=False, **settings):
    """A gang holds both nodes, and one is empty. The other frees at 1000."""
    world = World(racks(n=2), exclusive=exclusive, **(LEND | settings))
    world.submit(app("old", gpu=8, runs_for=1000), gang("g", 2, runs_for=100))
    world.wait(5)
    return world


@pytest.mark.parametrize("preemption", [True, False])
def test_lent_room_is_recalled_at_once_and_without_a_retry(exclusive, preemption):
    world = held(exclusive, preemption={"enabled": preemption})
    world.submit(app("long", gpu=4, retries=0, priority=0), app("short", gpu=4, runs_for=50))
    world.wait(5)
    assert (world.where("long"), world.where("short")) == (["n-1"], ["n-1"])
    world.settle()
    assert (evicted(world), world.starts("g")) == (["long"], [1000, 1000])
    assert [attempt.state for attempt in world.attempts("long")] == ["preempted", "running"]


def test_nothing_is_lent_by_default():
    world = held(reservations={})
    world.submit(app("small", gpu=1))
    world.settle()
    assert world.starts("small") == [1100]


@pytest.mark.parametrize(
    "application",
    [
        app("x", gpu=1, preemptible=False),
        app("x", gpu=1, count=2, min=2),
        app("x", group("driver", gpu=1, leader=True), group("w", gpu=64)),
    ],
    ids=["not preemptible", "a gang", "a leader"],
)
def test_what_cannot_be_evicted_alone_does_not_borrow(application):
    world = held()
    world.submit(application)
    world.wait(100)
    assert world.live("x") == []


def test_what_a_budget_covers_does_not_borrow():
    world = held()
    world.cluster.report(BudgetChanged("default/all", Selector((), ("default",)), 5))
    world.submit(app("x", gpu=1))
    assert world.live("x") == []


def test_a_borrower_does_not_take_the_holder_s_port():
    world = World(nodes("n", gpu=8, ports="31000"), **LEND)
    world.submit(app("old", gpu=1, runs_for=100), app("big", gpu=8, ports={"p": 31000}))
    world.wait(5)
    world.submit(app("port", gpu=1, ports={"p": 0}), app("plain", gpu=1))
    world.wait(200)
    assert (world.starts("big"), world.starts("port"), evicted(world)) == ([100], [], ["plain"])


def test_free_room_is_taken_before_lent_room():
    world = World(racks(n=3), **LEND)
    world.submit(app("old", gpu=7, runs_for=1000), app("older", gpu=2, count=1, runs_for=1000))
    world.submit(gang("g", 2))
    world.wait(5)
    [free] = {"n-0", "n-1", "n-2"} - set(held_by(world, "g"))
    world.submit(app("small", gpu=1))
    assert world.where("small") == [free]


def test_a_recalled_executor_does_not_borrow_again():
    world = held()
    world.submit(app("long", gpu=8), app("second-old", gpu=8, priority=1, runs_for=5000))
    world.submit(gang("h", 2, runs_for=100))
    world.wait(20_000)
    assert evicted(world).count("long") <= 1 and len(world.live("long")) == 1


def test_a_borrower_stays_if_the_holder_is_withdrawn_and_the_next_cannot_recall_it():
    world = held()
    world.submit(app("small", gpu=1))
    world.kill("g")
    world.submit(gang("h", 2))
    world.wait(2000)
    assert (evicted(world), world.live("h")) == ([], [])


@pytest.mark.parametrize("restart_at", [100, 995])
def test_a_rack_is_lent_to_another_queue_and_recalled_across_a_restart(
    exclusive, tmp_path, restart_at
):
    queues = [{"name": "a", "max": {"gpu": 24}}, {"name": "b", "guaranteed": {"cpu": 1}}]
    world = World(racks(r=2, s=1), exclusive=exclusive, queues=queues, **LEND)
    core = Supervised(world, tmp_path)
    world.fill("r-0", gpu=8, queue="a", runs_for=1000)
    world.submit(gang("g", 2, queue="a", topology=REQUIRED))
    world.wait(5)
    world.submit(app("guest", gpu=4, count=4, queue="b", priority=9))
    world.wait(restart_at - world.now)
    assert sorted(world.where("guest")) == ["r-1", "r-1", "s-0", "s-0"]
    core.restart()
    world.wait(1010 - world.now)
    assert (by_index(world, "g"), evicted(world)) == ("rr", ["guest"] * 2)


def test_a_borrower_under_the_holder_s_own_limit_is_recalled_too():
    world = held(queues=[{"name": "default", "max": {"gpu": 16}}])
    world.submit(app("small", gpu=1))
    world.wait(1100)
    assert (world.starts("g"), evicted(world)) in (([1000] * 2, []), ([1000] * 2, ["small"]))
