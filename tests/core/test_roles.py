"""Queues that name their Mesos role."""

import random
from collections import Counter

import pytest

from offerkit.core.scheduler import Core
from offerkit.files.validation import validate
from offerkit.model.requests import Reload
from offerkit.model.settings import Settings
from tests.core.roles import world_of
from tests.support.world import World, app, nodes

PLAIN = {"n": {"*": 4}}
TWO = {"m": {"*": 4}, "n": {"*": 4}}
DIVIDED = {"n": {"a": 2, "b": 2}}
NO_RESERVATIONS = {"reservations": {"enabled": False}}


def reload(world, *queues):
    world.settings = validate(Settings, {"queues": list(queues)})
    world.request(Reload(world.settings))


def test_without_pools_the_setting_does_nothing(exclusive):
    queues = [{"name": "default", "mesos_role": "a"}]
    world = World(nodes("n", cpu=1), exclusive=exclusive, queues=queues)
    world.submit(app("x", cpu=1, count=2))
    assert (world.where("x"), "role" in world.why("x")) == (["n"], False)


def test_the_last_of_many_roles_gets_its_turn_while_the_others_keep_reviving():
    busy = list("abcdefg")
    world = world_of({"n": {"*": 4}, "big": {"*": 8}}, [*busy, "z"], **NO_RESERVATIONS)
    world.submit(app("blocker", queue="a", cpu=7))
    world.wait(2)
    for second in range(20):  # Each new kind of ask calls for a revive.
        world.submit(*(app(f"{q}{second}", queue=q, cpu=5 + second / 100) for q in busy))
        if second == 3:
            world.submit(app("last", queue="z", cpu=1))
        world.wait(1)
    assert world.cluster.charged == {"blocker": {"a"}, "last": {"z"}}


def test_two_gangs_that_are_each_offered_half_both_run():
    world = world_of(TWO, ["a", "b"], **NO_RESERVATIONS)
    world.cluster.order["n"] = ["b", "a"]
    world.submit(*(app(q, queue=q, cpu=4, count=2, min=2, runs_for=5) for q in "ab"))
    world.wait(2)
    assert world.where("a") == ["m", "n"]  # The second gave way, and nobody waited for a timeout.
    world.wait(30)
    assert [world.run(q).state for q in "ab"] == ["finished"] * 2
    assert world.cluster.charged == {"a": {"a"}, "b": {"b"}}


def test_a_gang_at_its_roles_quota_lets_another_gather():
    world = world_of(TWO, ["a", "b"], **NO_RESERVATIONS)
    world.cluster.barred.add(("a", "n"))
    world.submit(*(app(q, queue=q, cpu=4, count=2, min=2) for q in "ab"))
    world.wait(40)
    assert world.cluster.charged == {"b": {"b"}}
    assert world.why("a").endswith("; it needs an offer of the role a")


def test_a_gang_takes_its_offers_whichever_came_first_on_each_node():
    world = world_of({"m": {"a": 2, "b": 2}, "n": {"a": 2, "b": 2}}, ["a", "b"])
    world.cluster.order["n"] = ["b", "a"]
    world.submit(*(app(q, queue=q, cpu=2, count=2, min=2) for q in "ab"))
    assert world.starts("a") == world.starts("b") == [10, 10]


def test_a_reservation_gathers_its_own_role_under_a_stream_of_another():
    world = world_of(PLAIN, ["a", "b"])
    world.submit(*(app(f"s{n}", queue="a", cpu=1, count=50, runs_for=7 + n) for n in range(4)))
    world.wait(3)
    world.submit(app("big", queue="b", cpu=4))
    world.wait(world.settings.reservations.delay + 25)
    assert (world.where("big"), world.cluster.charged["big"]) == (["n"], {"b"})


def test_a_reservation_leaves_another_roles_own_room_alone():
    world = world_of(DIVIDED, ["a", "b"], reservations={"delay": 0})
    world.submit(app("full", queue="a", cpu=1))
    world.submit(app("waits", queue="a", cpu=2))
    world.wait(5)
    world.submit(app("other", queue="b", cpu=2))
    world.wait(5)
    assert (world.reserved(), world.where("other")) == ({"n": "waits"}, ["n"])


def test_preemption_does_not_count_on_another_roles_free_room():
    world = world_of(DIVIDED, ["a", "b"], preemption={"delay": 5})
    world.submit(app("low", queue="a", cpu=2))
    world.submit(app("idle", queue="b", cpu=3))  # So that b's room keeps being offered.
    world.wait(3)
    world.submit(app("high", queue="a", cpu=2, priority=1))
    world.wait(15)
    assert (world.where("high"), world.where("low")) == (["n"], [])


@pytest.mark.parametrize(("cpus", "evicted"), [({"a": 2, "b": 2}, False), ({"*": 2, "a": 2}, True)])
def test_another_roles_work_is_evicted_only_for_room_that_both_can_use(cpus, evicted):
    queues = {"a": {"guaranteed": {"cpu": 4}}}
    world = world_of({"n": cpus}, ["b", "a"], queues, preemption={"delay": 0})
    world.submit(app("theirs", queue="b", cpu=2), app("ours", queue="a", cpu=2))
    world.wait(3)
    world.submit(app("more", queue="a", cpu=2))
    world.wait(30)
    assert [each.state for each in world.attempts("theirs")] == [
        "preempted" if evicted else "running"
    ]
    assert bool(world.where("more")) == evicted


def test_preemption_allows_for_other_frameworks_on_a_divided_node():
    world = world_of({"n": {"*": 2, "a": 2}}, ["a", "b"], preemption={"delay": 5})
    world.cluster.offered["to another framework"] = ("n", "*", Counter({"*": 1000}))
    world.submit(app("low", queue="a", cpu=1, count=2))
    world.submit(app("high", queue="a", cpu=3, priority=1))
    world.wait(10)
    assert (world.where("high"), world.where("low")) == (["n"], [])


def test_a_preferred_rack_that_its_role_is_never_offered_is_given_up():
    world = world_of(TWO | {"big": {"*": 8}}, ["b", "a"], **NO_RESERVATIONS)
    world.cluster.barred.add(("a", "big"))
    world.submit(app("never", queue="b", cpu=9))
    wish = {"preferred": "kubernetes.io/hostname"}
    world.submit(app("g", queue="a", cpu=4, count=2, min=2, topology=wish))
    world.wait(3)
    assert world.where("g") == []
    world.wait(25)
    assert world.where("g") == ["m", "n"]


def test_soft_rules_do_not_move_a_gang_onto_another_roles_offer():
    world = world_of(TWO, ["b", "a"])
    world.cluster.order["m"] = ["a", "b"]
    term = {"labelSelector": {"matchLabels": {"k": "v"}}, "topologyKey": "kubernetes.io/hostname"}
    rules = [{"weight": 100, "podAffinityTerm": term}]
    apart = {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": rules}}
    gang = app("g", queue="a", cpu=1, count=2, min=2, labels={"k": "v"}, affinity=apart)
    world.submit(gang, app("never", queue="b", cpu=9))
    assert (world.where("g"), world.cluster.charged) == (["m", "m"], {"g": {"a"}})


def test_what_a_role_could_never_hold_is_told_so_and_reserves_nothing():
    world = world_of({"n": {"a": 2, "b": 8}}, ["a", "b"], reservations={"delay": 0})
    mixed = [{"name": n, "resources": {"cpu": c}, "min": 1} for n, c in (("x", 1), ("y", 2))]
    world.submit(app("one", queue="a", cpu=3), app("gang", queue="a", cpu=1, count=3, min=3))
    world.submit(app("mixed", *mixed, queue="a"))
    world.wait(10)
    assert world.why("one") == "no node has enough for it in the role a"
    assert [world.explain(n).waiting[0].start.never for n in ("one", "gang", "mixed")] == [True] * 3
    assert world.reserved() == {}


def test_a_reload_moves_waiting_work_to_its_new_role():
    world = world_of(PLAIN, ["a", "b"])
    named = [{"name": "a", "mesos_role": "a"}, {"name": "b", "mesos_role": "b"}]
    reload(world, *named, {"name": "default"}, {"name": "c", "mesos_role": "c"})
    world.submit(app("plain", cpu=1), app("stray", queue="c", cpu=1))
    world.wait(20)
    assert "other queues name all those in mesos.roles" in world.why("plain")
    assert world.why("stray") == "the role 'c' of its queue is not in mesos.roles"
    reload(world, {"name": "default"}, {"name": "c", "mesos_role": "a"})
    world.wait(5)
    assert world.cluster.charged == {"plain": {"b"}, "stray": {"a"}}
    reload(world, {"name": "default"})
    world.submit(app("any", cpu=1))
    world.wait(2)
    assert world.where("any") == ["n"]


@pytest.mark.parametrize("seed", range(8))
def test_all_work_finishes_under_its_own_role(seed):
    dice, roles = random.Random(seed), ["*", "a", "b"]
    agents = {f"n{n}": {"*": 4} | dice.choice([{}, {"a": 2}, {"a": 2, "b": 3}]) for n in range(3)}
    world = world_of(
        agents,
        roles,
        {"a": {"guaranteed": {"cpu": 4}}},
        preemption={"delay": 5},
        reservations={"delay": 5, "enabled": seed % 4 > 0, "lend": seed % 2 > 0},
    )
    wanted = {}
    for n in range(14):
        world.cluster.order = {name: dice.sample(roles, 3) for name in agents}
        role, size = dice.choice(roles), dice.randint(1, 3)
        sizes = {"cpu": dice.randint(1, 4), "count": size, "min": dice.choice([0, size])}
        queue, priority = "default" if role == "*" else role, dice.randint(0, 1)
        world.submit(app(f"x{n}", queue=queue, priority=priority, runs_for=8, **sizes))
        wanted[f"x{n}"] = {role}
        world.wait(dice.randint(0, 4))
        if n == 7:
            state, world.driver.core = (
                world.state(),
                Core(world.settings, world.cluster.capabilities),
            )
            world.core.restore(state)
            world.cluster.connect()
    world.wait(400)
    assert world.cluster.charged == wanted
    assert {world.run(name).state for name in wanted} == {"finished"}
