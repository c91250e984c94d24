"""Whom an ask may evict, and what `explain` says when that is nobody."""

from itertools import pairwise

import pytest

from offerkit.model.events import BudgetChanged
from offerkit.model.outside import SYSTEM_CRITICAL
from tests.support.pods import near, pod
from tests.support.supervised import Supervised
from tests.support.world import World, app, group, nodes


def said(world, name):
    return world.explain(name).waiting[0].preemption


def two_queues(a, b, exclusive=False, **room):
    queues = [{"name": "a", **a}, {"name": "b", **b}]
    return World(nodes("n", **(room or {"gpu": 8})), exclusive=exclusive, queues=queues)


@pytest.mark.parametrize(
    ("allowed", "theirs", "left"),
    [
        (True, {}, 6),
        (False, {}, 8),
        (True, {"priority": 5}, 8),
        (True, {"preemptible": False}, 8),
    ],
)
def test_preempts_borrowers_takes_lower_priorities_down_to_their_guarantee(
    exclusive, allowed, theirs, left
):
    world = two_queues({"preempts_borrowers": allowed}, {"guaranteed": {"gpu": 6}}, exclusive)
    world.submit(app("borrower", queue="b", gpu=1, count=8, **theirs))
    world.submit(app("urgent", queue="a", gpu=1, count=4, priority=5))
    world.wait(1000)
    assert (len(world.live("borrower")), len(world.live("urgent"))) == (left, 8 - left)


def test_a_queue_far_over_its_cpus_reclaims_gpus_unless_it_is_short_of_cpus_too():
    for cpu, starts in ((1, [30]), (40, [])):
        world = two_queues({"guaranteed": {"gpu": 8, "cpu": 16}}, {}, cpu=140, gpu=8)
        world.submit(app("own", queue="a", cpu=100), app("borrower", queue="b", gpu=8, cpu=8))
        world.submit(app("claim", queue="a", gpu=8, cpu=cpu))
        world.wait(100)
        assert world.starts("claim") == starts
    assert said(world, "claim") == ["none, as it would take queue a past its guarantee of cpu"]


def test_guarantees_of_different_resources_do_not_evict_each_other_in_turn():
    world = two_queues({"guaranteed": {"gpu": 8}}, {"guaranteed": {"cpu": 8}}, cpu=8, gpu=8)
    world.submit(app("one", queue="a", gpu=8, cpu=8))
    world.submit(app("other", queue="b", gpu=8, cpu=8))
    world.wait(10_000)
    assert (world.starts("one"), world.starts("other")) == ([0], [])


@pytest.mark.parametrize(("priority", "spared"), [(SYSTEM_CRITICAL, True), (10**9, False)])
def test_a_system_critical_pod_is_never_evicted(priority, spared):
    world = two_queues({"guaranteed": {"cpu": 1}}, {}, cpu=1)
    world.cluster.create(pod("dns", queue="b", priority=priority))
    world.wait(0)
    world.submit(app("claim", queue="a", cpu=1))
    world.wait(100)
    assert (world.cluster.node_of("dns") == "n") == spared
    if spared:
        assert said(world, "claim") == ["none, as a system-critical pod is in the way"]


@pytest.mark.parametrize("restart", [False, True])
def test_each_eviction_doubles_the_protection_of_the_next_start(restart, tmp_path):
    world = World(nodes("n", gpu=1), preemption={"delay": 0})
    core = Supervised(world, tmp_path)
    world.submit(app("low", gpu=1))
    for turn in range(6):
        world.wait(1)
        world.submit(app(f"high-{turn}", gpu=1, priority=1, runs_for=10))
        if restart:
            core.restart()
        if turn == 1:
            assert said(world, "high-1") == [
                "none, as low was evicted lately, and is protected for another 59s"
            ]
        while len(world.starts("low")) < turn + 2:
            world.wait(1)
    lives = [after - before - 10 for before, after in pairwise(world.starts("low")[1:])]
    assert lives == [60, 120, 240, 480, 480]


def test_it_says_when_it_will_evict():
    world = World(nodes("n", gpu=2))
    world.submit(app("low", gpu=1, count=2))
    world.submit(app("high", gpu=2, priority=1))
    world.wait(10)
    assert said(world, "high") == ["it may evict 2 executors in 20s, after preemption.delay"]


@pytest.mark.parametrize(
    ("a", "b", "theirs", "reason"),
    [
        ({}, {}, {"queue": "a", "priority": 1}, "in queue a has a priority of 1 or more"),
        ({}, {}, {"queue": "a", "preemptible": False}, "is not preemptible"),
        ({}, {}, {"queue": "b"}, "queue a has no guarantee of gpu"),
        ({"guaranteed": {"gpu": 2}}, {}, {"queue": "b"}, "take queue a past its guarantee of gpu"),
        (
            {"guaranteed": {"gpu": 4}},
            {"guaranteed": {"gpu": 6}},
            {"queue": "b"},
            "queue b has too little gpu beyond its guarantee",
        ),
    ],
)
def test_it_names_the_priority_or_the_guarantee(a, b, theirs, reason):
    world = two_queues(a, b)
    world.submit(app("there", gpu=1, count=8, **theirs))
    world.submit(app("waits", queue="a", gpu=4, priority=1))
    world.wait(100)
    [line] = said(world, "waits")
    assert reason in line
    assert line in world.explain("waits").text


def test_it_names_the_budget():
    world = World(nodes("n", cpu=1))
    world.cluster.report(
        BudgetChanged("keep", near("", app="web").selector.seen_from("default"), 0)
    )
    world.cluster.create(pod("web", labels={"app": "web"}))
    world.wait(0)
    world.submit(app("urgent", cpu=1, priority=1))
    assert said(world, "urgent") == [
        "none, as the disruption budget 'keep' allows too few evictions"
    ]


def test_it_names_every_limit_in_the_way():
    inner = {"name": "a", "max": {"cpu": 4}, "max_applications": 1}
    outer = {"name": "team", "max": {"gpu": 3}, "max_per_gpu_model": {"T4": 2}, "queues": [inner]}
    world = World(nodes("n", cpu=16, gpu=8, gpu_model="T4"), queues=[outer])
    for name in ("first", "second"):
        world.submit(app(name, queue="team.a", cpu=3, gpu=2))
    text = world.explain("second").text
    for limit in (
        "team's max of 3 gpu",
        "team's max of 2 gpu of the model 'T4'",
        "team.a's max of 4 cpu",
        "team.a is at its limit of 1 ",
    ):
        assert limit in text


def test_it_names_a_reservation_that_closes_the_node():
    world = two_queues({}, {"guaranteed": {"gpu": 8}})
    world.submit(app("low", queue="a", gpu=8, priority=1))
    world.submit(app("owed", queue="b", gpu=8))
    world.wait(5)
    world.submit(app("high", queue="a", gpu=1, priority=2))
    assert said(world, "high") == ["none, as n is reserved for owed"]


@pytest.mark.parametrize("kind", ["groups", "pods"])
def test_a_gang_starts_in_the_room_that_it_freed_on_nodes_that_others_have_reserved(kind):
    queues = [{"name": "a"}, {"name": "b"}]
    room = nodes("n", count=2, cpu=8, gpu=2)
    world = World(room, queues=queues, reservations={"max_fraction": 1})
    world.submit(app("low", queue="a", gpu=2, count=2))
    world.submit(*(app(f"waiter-{n}", queue="b", gpu=2, cpu=8) for n in range(2)))
    world.wait(10)
    if kind == "pods":
        members = {"gang": "g", "gang_min": 2, "queue": "a", "priority": 1, "gpu": 2}
        world.cluster.create(*(pod(f"p{n}", "gang", **members) for n in range(2)))
    else:
        shapes = (group(f"g{cpu}", gpu=2, cpu=cpu, min=1) for cpu in (1, 2))
        world.submit(app("gang", *shapes, queue="a", priority=1))
    world.wait(100)
    assert world.starts("gang") == [40, 40]
