"""What a large cluster bounds or puts off, on small ones for which the thresholds are lowered."""

from collections import Counter

import pytest
from msgspec.structs import replace

from offerkit.core.engine import pace
from offerkit.core.explain.forecast import Projection
from offerkit.core.preempt import preemption, search, work
from offerkit.core.reserve import slots
from offerkit.model.commands import Kill
from offerkit.model.reservations import Reservation
from tests.support.racks import REQUIRED, evicted, gang, racks
from tests.support.world import World, app, nodes


@pytest.fixture
def crowd(monkeypatch):
    monkeypatch.setattr(search, "CROWD", 0)


def steps_of(world):
    """A list that gets each later step, with its time."""
    steps, check = [], world.driver.on_step
    world.driver.on_step = lambda step: (steps.append((world.now, step)), check(step))
    return steps


def kills_in(step):
    return [command.attempt for command in step.commands if isinstance(command, Kill)]


def preemptors():
    """The first two are hopeless, and each of the other three evicts one."""
    world = World(nodes("n", count=4, gpu=8), reservations={"enabled": False})
    world.submit(app("kept", gpu=2, count=4, max_per_node=1, priority=9))
    world.submit(*(app(f"low-{n}", gpu=6) for n in range(4)))
    world.submit(*(app(f"high-{gpu}", gpu=gpu, priority=1) for gpu in (8, 7, 6, 5, 4)))
    world.wait(29)
    return world


def test_a_search_that_is_cut_short_goes_on_at_once_and_evicts_the_same(crowd, monkeypatch):
    whole = preemptors()
    whole.wait(1)
    monkeypatch.setattr(preemption, "_WORK_A_STEP", 0)
    find, searches = search.Round.find, Counter()

    def counted(self, ask, steps):
        searches[ask.run.record.application.name] += 1
        return find(self, ask, steps)

    monkeypatch.setattr(search.Round, "find", counted)
    world = preemptors()
    steps = steps_of(world)
    world.wait(1)
    assert [(at, len(kills_in(step))) for at, step in steps if kills_in(step)] == [(30, 1)] * 3
    assert world.sent(Kill) == whole.sent(Kill)
    assert searches["high-8"] == searches["high-7"] == 1


def test_a_restored_core_goes_on_with_an_unfinished_search(crowd, monkeypatch):
    monkeypatch.setattr(preemption, "_WORK_A_STEP", 0)
    world = preemptors()
    world.driver.now = 30
    assert not kills_in(world.driver.step()) and not kills_in(world.driver.step())
    copy = Projection(world.state(), world.settings, world.cluster.capabilities)
    copy.step()
    assert list(copy.wiring.cluster.accounts.stopping) == kills_in(world.driver.step()) != []


def mixed_racks():
    """Each node has one job that a gang of priority 1 may evict, and CPU jobs that it need not."""
    world = World(racks(a=3, b=3), reservations={"enabled": False})
    for rack in "ab":
        world.submit(gang(f"low-{rack}", 3, topology=REQUIRED))
        world.wait(5)
    world.submit(app("cpu", cpu=1, count=60, max_per_node=10))
    world.submit(gang("high", 2, priority=1, topology=REQUIRED))
    world.wait(31)
    return world


def test_a_crowd_loses_the_same_victims_to_a_plain_preemptor(monkeypatch):
    plain = mixed_racks()
    monkeypatch.setattr(search, "CROWD", 0)
    world = mixed_racks()
    assert evicted(world) == evicted(plain) == ["low-b"] * 3
    assert world.where("high") == plain.where("high") != []


def claim_by_shedding():
    """Queue `a` has a claim on the large node only once its own small job is gone."""
    queues = [{"name": "a", "guaranteed": {"gpu": 8}}, {"name": "b"}]
    world = World(nodes("small", gpu=2), nodes("large", gpu=8), queues=queues)
    world.submit(app("theirs", queue="b", gpu=8), app("own", queue="a", gpu=2))
    world.submit(app("high", queue="a", gpu=8, priority=1))
    world.wait(31)
    return world


def test_a_crowd_is_still_searched_for_a_claim_that_evictions_would_give(crowd):
    assert evicted(claim_by_shedding()) == ["own", "theirs"]


def test_a_search_that_runs_out_of_work_says_so_and_evicts_nobody(crowd, monkeypatch):
    monkeypatch.setattr(work, "_FOR_A_SEARCH", 1)
    monkeypatch.setattr(work, "_FOR_AN_EXECUTOR", 0)
    world = claim_by_shedding()
    assert evicted(world) == []
    assert "the search for victims gave up" in world.explain("high").text


def test_a_search_with_no_work_to_spare_takes_the_first_node(crowd, monkeypatch):
    monkeypatch.setattr(work, "_FOR_A_SEARCH", 0)
    world = World(nodes("n", count=60, gpu=8), reservations={"enabled": False})
    world.submit(app("low", gpu=2, count=240))
    world.submit(app("high", gpu=8, priority=1))
    world.wait(31)
    assert evicted(world) == ["low"] * 4 and world.where("high")


def reservers():
    world = World(nodes("n", count=6, gpu=8), reservations={"max_fraction": 0.5})
    world.submit(app("blocker", gpu=8, count=6))
    world.submit(*(app(f"a{n}", gpu=8) for n in range(5)))
    steps = steps_of(world)
    world.wait(3)
    begun = [(at, sum(isinstance(r, Reservation) for r in step.records)) for at, step in steps]
    return world.reserved(), [each for each in begun if each[1]]


def test_slots_that_one_step_leaves_are_given_at_once_and_alike(monkeypatch):
    reserved, begun = reservers()
    assert begun == [(2, 3)]
    monkeypatch.setattr(slots, "_WORK_A_STEP", 1)
    assert reservers() == (reserved, [(2, 1)] * 3)


def test_a_busy_step_leaves_preempting_and_reserving_to_the_next_however_busy(monkeypatch):
    [node] = nodes("n", gpu=8)
    world = World([node], nodes("m", gpu=8), reservations={"delay": 30})
    world.submit(app("low", gpu=8, count=2))
    world.submit(app("high", gpu=8, priority=1), app("other", gpu=8))
    world.wait(29)
    monkeypatch.setattr(pace, "_MUCH", 0)
    world.driver.now = 30
    world.cluster.put_node(replace(node, labels={"turn": "1"}))
    first = world.driver.step()
    assert not kills_in(first) and not world.reserved() and first.wake_at == 30
    world.cluster.put_node(replace(node, labels={"turn": "2"}))
    assert kills_in(world.driver.step()) and list(world.reserved().values()) == ["other"]
