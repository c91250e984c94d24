"""Gangs of pods that need more in all than their first members take, as with `minResources`."""

import pytest

from offerkit.model.runs import ExecutorState
from tests.core.test_pods import create, delete
from tests.support.pods import declared, pod
from tests.support.supervised import Supervised
from tests.support.world import World, app, nodes


def member(gang, name, cpu, total=5, **fields):
    total = (("cpu", total * 1000),)
    return pod(name, gang, gang=gang, gang_min=1, min_resources=total, cpu=cpu, **fields)


def placed(world):
    return sorted(world.cluster.bound)


@pytest.mark.parametrize("restart", [False, True])
def test_the_rest_is_kept_until_the_later_pods_have_taken_it(tmp_path, restart):
    world = World(nodes("n", cpu=8))
    server = Supervised(world, tmp_path)
    create(world, member("a", "a0", 1), member("b", "b0", 1), pod("stranger", cpu=4))
    world.wait(10)
    assert placed(world) == ["a0"]
    assert world.why("b").startswith("its gang of 1, with 5 CPUs in all, does not fit at once")
    if restart:
        server.restart()
    create(world, member("a", "a1", 2))
    create(world, member("a", "a2", 2))
    assert placed(world) == ["a0", "a1", "a2"]
    assert world.core.view.queues()[0].used["cpu"] == 5000
    delete(world, "a2")
    assert placed(world) == ["a0", "a1", "b0"]


@pytest.mark.parametrize("end", ["timeout", "deleted", "finished"])
def test_the_rest_is_let_go_when_nothing_will_take_it(end):
    world = World(nodes("n", cpu=5), gangs={"timeout": 60})
    create(world, member("a", "a0", 1), pod("stranger", cpu=4))
    world.wait(59)
    assert placed(world) == ["a0"]
    if end == "finished":
        world.cluster.end(world.cluster.bound["a0"], ExecutorState.FINISHED)
    elif end == "deleted":
        delete(world, "a0")
    world.wait(2 if end == "timeout" else 0)
    assert "stranger" in placed(world)


def test_a_total_counts_against_the_queue_and_preempts_what_it_needs():
    queues = [{"name": "default", "max": {"cpu": 6}}]
    world = World(nodes("n", cpu=16), queues=queues, preemption={"delay": 1})
    world.submit(app("low", cpu=1, count=6, grace_period=0))
    create(world, member("never", "n0", 1, 7, priority=1), member("a", "a0", 1, 4, priority=1))
    world.wait(10)
    assert (placed(world), len(world.live("low"))) == (["a0"], 2)
    assert "can never fit in queue default's max" in world.why("never")


def test_a_total_takes_no_pod_slots_and_starts_through_a_reservation():
    world = World(nodes("n", cpu=8, pods=9))
    world.submit(app("stream", cpu=1, count=1, runs_for=30))
    world.wait(5)
    world.submit(app("more", cpu=1, count=500, runs_for=20))
    create(world, member("a", "a0", 1, 8))
    world.wait(26)
    assert placed(world) == ["a0"]


def test_the_rest_may_be_on_dedicated_nodes_and_not_on_closed_ones():
    def tainted(key):
        return nodes(key[:4], cpu=4, taints=[{"key": key, "effect": "NoSchedule"}])

    closed = (nodes("off", cpu=4, schedulable=False), tainted("node-role.kubernetes.io/master"))
    world = World(nodes("n", cpu=1), *closed, tainted("dedicated"))
    create(world, member("big", "b0", 1, 6), member("a", "a0", 1, 5))
    assert placed(world) == ["a0"]
    assert "could take its gang of 1, with 6 CPUs in all, even" in world.why("big")


@pytest.mark.parametrize("declares", [False, True])
def test_a_place_under_the_limit_does_not_take_what_is_kept_for_later_pods(declares):
    def later(name, cpu):
        groups = (declared("first", 1), declared("pod", 2, cpu=2))
        declaring = pod(name, "a", "pod" if cpu == 2 else "first", cpu=cpu, declares=groups)
        return declaring if declares else member("a", name, cpu)

    world = World(nodes("n", cpu=16), queues=[{"name": "default", "max": {"cpu": 5}}])
    create(world, later("a0", 1), pod("stranger"))
    world.wait(10)
    create(world, later("a1", 2), later("a2", 2))
    assert placed(world) == ["a0", "a1", "a2"]


def test_a_reservation_for_a_total_outlasts_a_restart_whichever_run_leads(tmp_path):
    world = World(nodes("n", cpu=8))
    server = Supervised(world, tmp_path)
    create(world, pod("tenant", cpu=6), pod("early", "second", cpu=0))
    total = {"gang": "g", "gang_min": 2, "min_resources": (("cpu", 8000),)}
    create(world, pod("a", "first", **total), pod("b", "second", **total))
    world.wait(10)
    server.restart()
    assert list(world.reserved()) == ["n"]
    delete(world, "tenant")
    assert placed(world) == ["a", "b", "early"]
